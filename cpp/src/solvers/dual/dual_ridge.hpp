// The first rungs for ridge on more columns than rows. With Z the centred, weighted design times
// P^(−1/2), they solve (Z·Zᵀ + λI)·α = t and map back to w = P^(−1/2)·Zᵀα.
#pragma once

#include <gramfit/fits.hpp>

#include "equations/sample.hpp"
#include "equations/solution.hpp"

namespace gramfit::detail {

/// For a wide sample and a diagonal penalty. Gives nothing unless the data and the penalty are
/// ordinary and the answer is within the contract; solve_dual() takes all the rest, bad input
/// included.
std::optional<Solution> dual_ridge(const Sample& sample, const Penalty& penalty, double lam);

}  // namespace gramfit::detail
