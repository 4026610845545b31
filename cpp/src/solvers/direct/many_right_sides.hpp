// The double rung for many targets: matrix products on strips of them, with nothing in
// double-double.
#pragma once

#include "solvers/direct/cholesky.hpp"
#include "solvers/direct/system.hpp"

namespace gramfit::detail {

/// Enters each of these targets in the solution, and returns those that are not yet accurate. The
/// system must be factored in double, and the coordinates raw. There is no prior mean.
Indices solve_many_right_sides(const Problem& problem, const System& system,
                               const Sums<double>& sums, const Indices& targets, double lam,
                               Solution& solution, Runtime& runtime);

}  // namespace gramfit::detail
