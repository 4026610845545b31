// The log-likelihood of a generalized linear model, with R's conventions.
#pragma once

#include "design/observations.hpp"

namespace gramfit::detail {

/// A weight counts as trials for the binomial, and as copies of its row for the others. The gamma
/// takes the mean deviance for its dispersion. It is NaN for a Tweedie power below 2.
double log_likelihood(const Observations& observations, double deviance, Runtime& runtime);

}  // namespace gramfit::detail
