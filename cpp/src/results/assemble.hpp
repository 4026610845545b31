// From a solution to the parts of a fit.
#pragma once

#include "equations/solution.hpp"

namespace gramfit::detail {

/// Fills in the coefficients, the predictor, the report, and the covariance if there is one. Takes
/// the storage of those. Throws if a result overflows.
void present(Solution& solution, Fit& fit);

}  // namespace gramfit::detail
