// Robust covariances: A⁻¹(meat + σ²S)A⁻¹, where A = ΦᵀWΦ + S and S is any penalty.
#pragma once

#include "equations/sample.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

/// What a sandwich needs to know of a fit beside its parts.
struct Fitted {
  double count;                 // Rows of positive weight.
  VecD parameters;              // K: the degrees of freedom that were spent, absorbed effects too.
  bool small_residuals;         // See has_small_residuals().
  std::vector<MatD> shrinkage;  // For each target, rootᵀ·S·root. Empty if there is no penalty.
};

/// Replaces the fit's classical covariance. The sample is the one that was fitted.
void set_robust_covariance(Sample& sample, const Inference& inference,
                           const std::vector<Source>& clusters, const Fitted& fitted,
                           GaussianFit& fit);

}  // namespace gramfit::detail
