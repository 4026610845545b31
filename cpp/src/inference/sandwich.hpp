// Robust covariances: A⁻¹(meat + σ²S)A⁻¹, where A = ΦᵀWΦ + S and S is any penalty.
#pragma once

#include "inference/jackknife.hpp"

namespace gramfit::detail {

/// What a sandwich needs to know of a fit beside its parts.
struct Fitted {
  double count;                 // Rows of positive weight, but for singletons.
  VecD df_resid;                // K
  VecD total_norm;              // K: of the centred targets.
  std::vector<MatD> shrinkage;  // For each target, rootᵀ·S·root. Empty if there is no penalty.
  FitAgain refit;               // For the jackknife.
  const Embedding* embedding = nullptr;  // Null if the fit has the sample's own columns.
  bool linear = true;                    // Whether its weights are free of the targets.
};

/// The columns that the errors read.
struct ErrorKeys {
  std::vector<Source> clusters;
  std::optional<Source> time;
  std::optional<Source> by;
};

/// Replaces the fit's classical covariance. The sample is the one that was fitted. If its precision
/// is extended, the fit must have kept all low parts. Returns false if the result needs that.
bool set_robust_covariance(Sample& sample, const Inference& inference, const ErrorKeys& keys,
                           const Fitted& fitted, GaussianFit& fit);

}  // namespace gramfit::detail
