// What is to be solved.
#pragma once

#include <gramfit/options.hpp>

#include "design/design.hpp"
#include "equations/coordinates.hpp"
#include "fixed_effects/absorbed.hpp"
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
  Absorption absorbed;
  MatD implied_null;  // Dependence that the terms state, among a block's columns.
  Penalty penalty;
  // NOLINTBEGIN(readability-redundant-member-init)
  Coordinates coordinates{};
  VecD
      raw_penalty{};  // The diagonal that the contract refers to. Empty if the coordinates are raw.
  MatDd prior_mean{};  // M × K, or empty.
  /// Terms that would have worked about an origin. Their raw columns are nearly parallel but exact,
  /// so the rounding of the inputs is no reason to call them dependent.
  std::vector<Span> exact{};
  // NOLINTEND(readability-redundant-member-init)

  [[nodiscard]] Index m() const { return features.count(); }
  [[nodiscard]] bool may_revisit() const {
    return rows != nullptr && precision != Precision::standard;
  }
  /// ‖w‖² of the raw coefficients, which settles what neither the data nor the penalty does.
  [[nodiscard]] Penalty raw_norm() const;
  /// Whether the solver must use that. Where a product has an origin it would make the solver's
  /// coefficients cancel, so there it is applied to the result; see Constraints.
  [[nodiscard]] bool has_raw_norm() const {
    return !coordinates.raw() && !features.has_moved_product();
  }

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
  return design.k() <= kFewTargets && design.scan() == nullptr &&
         cells(design.all().count, design.m()) <= 10'000;
}

}  // namespace gramfit::detail
