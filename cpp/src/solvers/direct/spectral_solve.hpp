// Targets that each have their own λ, solved from one spectrum and not by a factor for each.
#pragma once

#include "equations/solution.hpp"
#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

/// Enters in the solution those of the targets that this gets accurate, and returns the others.
Indices solve_by_spectrum(NormalEquations& equations, const Spectrum& spectrum, Indices targets,
                          std::span<const double> lams, Solution& solution);

}  // namespace gramfit::detail
