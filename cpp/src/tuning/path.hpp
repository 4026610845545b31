// The coefficients for each candidate λ. They may be far larger than the rest of a fit, so a fit
// holds a recipe for them that needs no rows.
#pragma once

#include "equations/solution.hpp"
#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

PathRecipe path_recipe(NormalEquations& equations, Spectrum spectrum,
                       const std::vector<double>& lams);

/// Where a target's λ is the chosen one, makes the path show the fit itself.
void show_chosen(const Fit& fit, const std::vector<double>& chosen, const std::vector<double>& lams,
                 Path& path);

/// Unset unless it is much smaller than the path, as for many targets. The spectrum must be one of
/// raw coordinates in double.
std::optional<SpectralPath> spectral_path(const Spectrum& spectrum,
                                          const std::vector<double>& lams);

}  // namespace gramfit::detail
