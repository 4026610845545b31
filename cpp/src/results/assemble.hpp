// From the solver's results to the fields of a public fit.
#pragma once

#include <gramfit/fits.hpp>

#include "solvers/direct/ladder.hpp"

namespace gramfit::detail {

/// Fills in what every fit has. Throws if a result overflows.
void present(const Problem& problem, Solution& solution, const Runtime& runtime, Fit& fit);

/// The coefficients and intercepts, and what predicts from them. `coef` is in the solver's
/// coordinates, and `level` is the prediction at `mean`.
void set_coefficients(const Coordinates& coordinates, const MatDd& coef, const VecDd& level,
                      const VecDd& mean, bool low_parts, Fit& fit);

/// Where the intercept's uncertainty is independent of the coefficients'.
void set_centre(const VecDd& mean, double total_weight, GaussianFit& fit);

/// The root of the covariance, from the solver's coordinates. Φ makes its first `whitened` columns
/// orthonormal.
void set_root(const Coordinates& coordinates, const MatDd& root, Index whitened, const VecDd& mean,
              bool low_parts, GaussianFit& fit);

/// `counts` says how many of the directions are open for each target.
void set_null(const Coordinates& coordinates, const NullSpace& null, Indices counts,
              const FirstMoments& moments, GaussianFit& fit);

}  // namespace gramfit::detail
