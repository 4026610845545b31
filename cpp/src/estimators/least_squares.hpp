// The statistics of maximum likelihood.
#pragma once

#include "equations/solution.hpp"

namespace gramfit::detail {

/// The solution must be one with Wanted::covariance. This takes its storage.
LeastSquaresFit least_squares_of(Solution& solution, const Factors* factors = nullptr);

}  // namespace gramfit::detail
