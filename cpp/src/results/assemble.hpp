// From a solution to the parts of a fit.
#pragma once

#include "equations/solution.hpp"

namespace gramfit::detail {

/// Fills in the coefficients, the predictor, the report, and the covariance if there is one. Takes
/// the storage of those. Throws if a result overflows.
void present(Solution& solution, Fit& fit);

/// That of normal noise, whose variance is at its best.
class Likelihood {
 public:
  /// `factors` is null unless effects are absorbed.
  Likelihood(const FirstMoments& moments, const Factors* factors);

  [[nodiscard]] double log_at(double residual_norm) const;

  double alone;  // Rows that their own effects fit, and that so do not count.
  double rows;

 private:
  double log_weight_;
  double decay_ratio_;
};

}  // namespace gramfit::detail
