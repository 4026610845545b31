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
  /// for a bad value. The factors and the runtime must outlive this object. An iteration may
  /// leave `slack` times its usual error.
  Absorbed(const Design& design, const Factors& factors, double slack, Runtime& runtime);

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
  /// What the effects add to a row's leverage, over its weight. Unless the factors have
  /// leverages, this is the sum of what each would add alone.
  [[nodiscard]] Dd leverage_per_weight(Index row) const;
  /// Gives the fit the effects on some of the targets, or for −1 on none, less those on the
  /// design's features times these coefficients.
  void add_effects(const MatDd& coef, const Indices& targets, Fit& fit) const;

 private:
  void sum_level_grams();
  /// 1, and then the inputs of the slopes. This and `input` take a row of the keys.
  [[nodiscard]] Dd regressor(Index j, Index row) const {
    return j == 0 ? Dd(1.0)
                  : Dd(factors_.slopes[j - 1]->high[row], factors_.slopes[j - 1]->low[row]);
  }
  // The effects lie in tables: one for each factor, and then one for each input that has slopes.
  [[nodiscard]] std::size_t tables() const {
    return factors_.codes.size() + factors_.slopes.size();
  }
  /// Null for the table of a factor.
  [[nodiscard]] const SlopeColumn* slope(std::size_t f) const {
    return f < factors_.codes.size() ? nullptr : factors_.slopes[f - factors_.codes.size()];
  }
  [[nodiscard]] const Codes& codes(std::size_t f) const {
    return slope(f) != nullptr ? *slope(f)->codes : factors_.codes[f];
  }
  /// What a row's effect in that table is multiplied by.
  [[nodiscard]] Dd input(std::size_t f, Index row) const {
    return slope(f) != nullptr ? Dd(slope(f)->high[row], slope(f)->low[row]) : Dd(1.0);
  }

  void apply_exactly(Rows rows, const Indices& own, const double* scale, const Columns& z) const;
  std::vector<RowMajor> sum_levels(VecD& squares);
  std::vector<RowMajor> sum_levels_exactly(VecD& remaining);
  VecD add_step(const std::vector<RowMajor>& sums, const VecD& norms);

  const Factors& factors_;
  Runtime& runtime_;
  Design rest_;
  std::optional<Source> key_weights_;
  VecD shift_;
  double total_weight_ = 0;
  std::vector<VecD> level_weights_;  // For each table, the weighted sums of its input.
  VecDd exact_weights_;              // The first factor's, once the effects are refined.
  MatDd level_grams_;                // The same for its regressors, with a column for each level.
  std::optional<LevelEquations> equations_;
  // For each table, levels × (M + K). Together they have a weighted mean of 0, so each column keeps
  // its own.
  std::vector<RowMajor> high_;
  std::vector<RowMajor> low_;
  VecD remaining_;  // M + K: the centred norms that are left.
  Absorption summary_;
};

}  // namespace gramfit::detail
