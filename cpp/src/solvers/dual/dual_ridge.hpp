// The first rungs for ridge on more columns than rows. With Z the centred, weighted design times
// P^(−1/2), they solve (Z·Zᵀ + λI)·α = t and map back to w = P^(−1/2)·Zᵀα.
#pragma once

#include <gramfit/fits.hpp>

#include "design/design.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

/// Gives nothing unless the design is wide, the data and penalty are ordinary and the answer is
/// within the contract; the other routes take all the rest, bad input included.
std::optional<RidgeFit> dual_ridge(const Design& design, const Penalty& penalty, double lam,
                                   bool intercept, Precision precision, Runtime& runtime);

}  // namespace gramfit::detail
