// What is to be solved, and the sums that have been taken for it so far.
#pragma once

#include <gramfit/options.hpp>

#include "design/design.hpp"
#include "equations/coordinates.hpp"
#include "penalty/penalty.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {

/// A value. The penalty is in the solver's coordinates.
struct Problem {
  Features features;
  const Design* rows;  // Null if only sums are left.
  Index targets;
  bool intercept;
  Precision precision;
  Coordinates coordinates;
  Penalty penalty;
  VecD raw_penalty;   // The diagonal that the contract refers to. Empty if the coordinates are raw.
  MatD implied_null;  // Dependence that the terms state, among a block's columns.

  [[nodiscard]] Index m() const { return features.count(); }
  [[nodiscard]] bool may_revisit() const {
    return rows != nullptr && precision != Precision::standard;
  }
  /// ‖w‖² of the raw coefficients, which settles what neither the data nor the penalty does.
  [[nodiscard]] Penalty raw_norm() const;

  /// The terms whose columns sum to 1, where that makes them dependent. As doubles they do so only
  /// up to rounding, which a weak penalty would amplify. So the column with the greatest mean in
  /// each is taken to be 1 less the others. This gives each term's columns, and that one.
  [[nodiscard]] std::vector<std::pair<Span, Index>> partitions_of_unity(const VecDd& mean) const;

  /// From the centred sums of a block's columns to those of the solver's.
  template <class T>
  void convert(Sums<T>& sums) const;
  /// The same, and on to what the solver reads: about 0 if there is no intercept, and with the
  /// sensitivities and all errors filled in.
  template <class T>
  void prepare(Sums<T>& sums) const;
};

/// Beyond this many, targets that share a λ are solved by matrix products.
constexpr Index kFewTargets = 8;

/// Whether a problem can afford to refine until each coefficient has its digits.
inline bool is_small(const Design& design) {
  return design.k() <= kFewTargets && cells(design.all().count, design.m()) <= 10'000;
}

/// Prepared sums in each precision, each taken when it is first asked for.
class SumsCache {
 public:
  /// Both must outlive this object.
  SumsCache(const Problem& problem, Runtime& runtime) : problem_(problem), runtime_(runtime) {}

  /// Hands over centred sums of all rows, which saves a pass.
  template <class T>
  void adopt(Sums<T> sums);
  void adopt_prepared(Sums<Dd> sums) { extended_ = std::move(sums); }

  /// Null unless float32 products would pay, and no better sums are at hand.
  const Sums<double>* single();
  const Sums<double>& rounded();
  /// If the rows may not be revisited, these are the rounded sums with their error.
  const Sums<Dd>& extended();
  /// See confirmed_null_vectors().
  const MatD& null_vectors();

  [[nodiscard]] bool starts_extended() const;
  /// Of the best sums so far: "single", "double" or "extended".
  [[nodiscard]] const char* precision() const;
  /// Without an intercept: the sums as they would be with one.
  [[nodiscard]] const std::optional<Sums<double>>& centred() const { return centred_; }

 private:
  const Problem& problem_;
  Runtime& runtime_;
  bool tried_single_ = false;
  std::optional<Sums<double>> single_;
  std::optional<Sums<double>> rounded_;
  std::optional<Sums<Dd>> extended_;
  std::optional<Sums<double>> centred_;
  std::optional<MatD> null_vectors_;
};

/// All that an estimator is handed.
struct Job {
  /// The design and the runtime must outlive this object. The penalty is on the raw features.
  Job(const Design& design, Penalty penalty, bool intercept, Precision precision, Runtime& threads);
  /// For centred sums whose rows are gone.
  Job(const Sums<Dd>& given, const Features& features, Penalty penalty, bool intercept,
      Runtime& threads);
  Job(Problem posed, Runtime& threads)
      : problem(std::move(posed)), runtime(threads), sums(problem, threads) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  Problem problem;
  Runtime& runtime;
  SumsCache sums;
};

}  // namespace gramfit::detail
