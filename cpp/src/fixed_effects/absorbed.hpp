// What some factors explain of each column of [Φ T]. A design takes that off its rows as it packs
// them, so all that follows fits what is left (Frisch, Waugh and Lovell).
#pragma once

#include <gramfit/fits.hpp>

#include "design/design.hpp"
#include "fixed_effects/factors.hpp"
#include "fixed_effects/level_equations.hpp"

namespace gramfit::detail {

/// What the solvers need to know of that. The vectors are empty if nothing is absorbed.
struct Absorption {
  double df = 0;
  /// log det of the Gram matrix of the largest factor's indicators, less that of the intercept.
  double log_det = 0;
  VecD spread;  // M + K: the columns' centred norms before.
  VecD error;   // M + K: the norm of what the effects still have left to explain.
};

class Absorbed : public RowTransform {
 public:
  /// Finds the effects in double, or in double-double where they leave little of a column. Throws
  /// for a bad value. The factors and the runtime must outlive this object.
  Absorbed(const Design& design, const Factors& factors, Runtime& runtime);

  void apply(Rows rows, const Indices& own, const double* scale, const Columns& z) const override;

  /// Refines the effects until they have the digits of double-double.
  void refine();
  [[nodiscard]] bool refined() const { return !low_.empty(); }
  /// The worst error of a column, over what is left of it. One of which nothing is left does not
  /// count.
  [[nodiscard]] double relative_error() const;
  /// The same for a single row's effect, over the column's spread.
  [[nodiscard]] double row_error() const;

  [[nodiscard]] const Design& rest() const { return rest_; }
  [[nodiscard]] const Absorption& summary() const { return summary_; }
  /// Of a row's level of the first factor.
  [[nodiscard]] Dd inverse_level_weight(Index row) const;
  /// The effects on the targets that go with these M × K coefficients of the design's features.
  [[nodiscard]] std::vector<AbsorbedFactor> effects_for(const MatDd& coef) const;

 private:
  void apply_exactly(Rows rows, const Indices& own, const double* scale, const Columns& z) const;
  std::vector<RowMajor> sum_levels(VecD& squares);
  std::vector<RowMajor> sum_levels_exactly(VecD& remaining);
  VecD add_step(const std::vector<RowMajor>& sums, const VecD& norms);

  const Factors& factors_;
  Runtime& runtime_;
  Design rest_;
  VecD shift_;
  std::vector<VecD> level_weights_;
  VecDd exact_weights_;  // The first factor's, once the effects are refined.
  std::optional<LevelEquations> equations_;
  // For each factor, levels × (M + K). Their weighted means are 0, so each column keeps its own.
  std::vector<RowMajor> high_;
  std::vector<RowMajor> low_;
  VecD remaining_;  // M + K: the centred norms that are left.
  Absorption summary_;
};

}  // namespace gramfit::detail
