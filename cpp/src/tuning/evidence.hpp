// The marginal likelihood of one target, and the variances that maximise it.
#pragma once

#include <optional>

#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

/// Standard deviations, in the data's own units.
struct Hyperparameters {
  double noise;
  double prior;
  double lam;
  double log_evidence;
};

/// Finds the global maximum over whichever variance is not given.
Hyperparameters maximise_evidence(const Problem& problem, const Spectrum& spectrum, Index target,
                                  std::optional<double> noise_var, std::optional<double> prior_var);

}  // namespace gramfit::detail
