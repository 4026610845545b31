// Robust covariances.
#pragma once

#include "results/predict.hpp"

namespace gramfit::detail {

/// Replaces the fit's classical covariance. The design is the one that was fitted.
void set_robust_covariance(const Design& design, const Inference& inference,
                           const std::vector<Source>& clusters, LeastSquaresFit& fit,
                           Runtime& runtime);

}  // namespace gramfit::detail
