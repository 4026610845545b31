// Solves the normal equations by factoring them: from sums in float32 or double, with refinement
// against the data, and then from sums in double-double.
#pragma once

#include "equations/normal_equations.hpp"
#include "equations/solution.hpp"

namespace gramfit::detail {

struct Spectrum;

/// One λ for each target. The covariance is that of least squares, so it needs λ = 0.
/// With the `spectrum` of the same sums, many different λ need no factors of their own.
Solution solve_by_cholesky(NormalEquations& equations, std::span<const double> lams,
                           Wanted wanted = Wanted::coefficients,
                           const Spectrum* spectrum = nullptr);

}  // namespace gramfit::detail
