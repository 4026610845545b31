// The choice of λ from held-out errors.
#pragma once

#include "tuning/validation.hpp"

namespace gramfit::detail {

struct Choice {
  std::vector<double> lams;  // L
  MatD errors;               // L × K
  Indices best;              // K: the index of each target's λ. Ties take the larger λ.
};

/// L × K errors for L values of λ.
using HeldOutErrors = std::function<MatD(const std::vector<double>& lams)>;

/// What is minimised: each target's own errors, or their sum with these weights if there are any.
struct Objective {
  HeldOutErrors errors;
  VecD weights;
};

Choice choose_among(const Objective& objective, const std::vector<double>& lams);

/// Searches all λ from 0 to infinity, for an error within 1e-3 of the least. The candidates come
/// back in rising order. A target that has its own λ gets the one that it would get alone.
Choice search_all(const Objective& objective, const SingularRange& range);

}  // namespace gramfit::detail
