// Finds the λs of a mixed model at which the evidence is greatest.
#pragma once

#include "mixed/reml.hpp"

namespace gramfit::detail {

struct RemlChoice {
  VecD lams;
  bool converged = true;
  bool perfect = false;  // The unpenalised columns leave no residual.
  RemlPoint point;       // With its derivatives, unless there is nothing to estimate.
};

/// The first target's criterion where the search starts. `fixed` has each λ in its unit, or NaN for
/// one that is to be chosen.
RemlPoint typical_point(const MixedModel& model, const VecD& fixed, Runtime& runtime);

/// Ties take λ = ∞. `typical` is the target's own such point, or null.
RemlChoice maximise_reml(const MixedModel& model, Index target, const VecD& fixed,
                         const RemlPoint* typical, Runtime& runtime);

/// Penalties, and unpenalised axes, of which the evidence cannot tell one from the others.
struct Confusion {
  Indices penalties;
  Indices axes;
  bool with_noise = false;  // It varies every residual alike, as the noise does.
};

/// They do not depend on the target. Only the penalties whose λ is to be chosen count.
std::vector<Confusion> confusions(const MixedModel& model, const VecD& fixed,
                                  const RemlPoint& typical);

}  // namespace gramfit::detail
