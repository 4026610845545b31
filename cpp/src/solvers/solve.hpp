// From a sample and a penalty to a solution, by whichever solver suits them.
#pragma once

#include "solvers/choose_solver.hpp"
#include "solvers/dual/dual.hpp"

namespace gramfit::detail {

/// One λ for each target. The covariance is that of least squares, so it needs λ = 0.
Solution solve(Sample& sample, const Penalty& penalty, std::span<const double> lams,
               Wanted wanted = Wanted::coefficients);

/// Makes an unpenalised solution the one in which the products give way to their margins. The
/// `absent` columns are 0 in every row.
void constrain_products(const Sample& sample, Solution& solution, const Indices& absent = {});

/// What a standardised penalty multiplies each coefficient by.
VecD standard_scales(Sample& sample);
/// The penalty, with the features' deviations put into it if it standardises. That takes a pass,
/// which the active-set method is spared since it finds them in its own sums.
Penalty in_data_units(Sample& sample, Penalty penalty);

/// Runs the method on the equations that the route factors.
Solution factor(Sample& sample, const Penalty& penalty, const Route& route, const Method& method);

/// Throws unless each value is from 0 to infinity.
void require_not_negative(std::span<const double> values, const char* name);
/// The same, for one value or K. Returns K.
std::vector<double> per_target(std::span<const double> values, Index k, const char* name);

}  // namespace gramfit::detail
