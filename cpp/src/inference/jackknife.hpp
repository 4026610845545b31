// The cluster jackknife: the squares of the changes in a fit when each cluster is left out. Like
// any meat they are in whitened coordinates, and in the units of the residuals.
#pragma once

#include "equations/sample.hpp"
#include "inference/scores.hpp"

namespace gramfit::detail {

/// Fits the same features, about the same origin, to another sample.
using FitAgain = std::function<Fit(Sample&)>;

/// For a fit that is linear in its targets, and whose absorbed effects are nested in the clusters.
/// A cluster with the whitened rows Q and residuals r then changes it by (I − QᵀQ)⁻¹·Qᵀr.
Meat jackknife_meat(const WhitenedRows& rows, const Design& design, const Codes& clusters,
                    Runtime& runtime);

/// For any other, by fitting it again without each cluster. `features` are the sample's, about the
/// fit's origin. `lost` gains the coefficients that some cluster leaves undetermined.
Meat refitted_meat(const WhitenedRows& rows, const Fit& fit, Sample& sample,
                   const Features& features, const Codes& clusters, const FitAgain& refit,
                   Indices& lost);

}  // namespace gramfit::detail
