// The statistics of maximum likelihood.
#pragma once

#include "equations/solution.hpp"

namespace gramfit::detail {

/// The solution must be one with Wanted::covariance. This takes its storage.
LeastSquaresFit least_squares_of(Solution& solution, const Factors* factors = nullptr);

/// With absorbed effects, the solver's R² is that of what they leave. `totals` are the targets'
/// centred norms before.
void count_effects_in_r2(const VecD& totals, LeastSquaresFit& fit);

}  // namespace gramfit::detail
