// What the solvers that need a Gram matrix read: a problem, with its prepared sums in each
// precision. Each is taken when it is first asked for.
#pragma once

#include "equations/ladder.hpp"
#include "equations/sample.hpp"

namespace gramfit::detail {

class NormalEquations {
 public:
  /// The sample must outlive this object. The penalty is on the raw features.
  NormalEquations(Sample& sample, const Features& features, Penalty penalty);
  /// For a problem that has its coordinates already. Unless it has rows, sums must be adopted.
  NormalEquations(Problem posed, Runtime& threads) : problem(std::move(posed)), runtime(threads) {}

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

  /// The rungs that are worth trying. The last may have only the factor in double-double.
  [[nodiscard]] Ladder ladder(Rung first = Rung::rounded) const {
    return {starts_extended() ? Rung::extended : first, Rung::extended};
  }
  [[nodiscard]] bool starts_extended() const;
  /// Of the best sums so far: "single", "double" or "extended".
  [[nodiscard]] const char* precision() const;
  /// Without an intercept: the sums as they would be with one.
  [[nodiscard]] const std::optional<Sums<double>>& centred() const { return centred_; }

  Problem problem;
  Runtime& runtime;

 private:
  bool tried_single_ = false;
  std::optional<Sums<double>> single_;
  std::optional<Sums<double>> rounded_;
  std::optional<Sums<Dd>> extended_;
  std::optional<Sums<double>> centred_;
  std::optional<MatD> null_vectors_;
};

}  // namespace gramfit::detail
