// The coefficients for each candidate λ. They may be far larger than the rest of a fit, so a fit
// holds a recipe for them that needs no rows.
#pragma once

#include <gramfit/fits.hpp>

#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

PathRecipe path_recipe(Job& job, Spectrum spectrum, Index count);

/// Writes the coefficients and intercepts of one candidate.
void set_path_row(const Fit& point, Index l, Path& path);

}  // namespace gramfit::detail
