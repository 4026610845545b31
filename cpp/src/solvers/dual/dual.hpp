// More features than rows: any method runs on the reduced problem, and its solution maps back.
#pragma once

#include "equations/normal_equations.hpp"
#include "equations/solution.hpp"

namespace gramfit::detail {

/// What an estimator does with equations that can be factored.
using Method = std::function<Solution(NormalEquations&)>;

/// For a diagonal penalty. The method may run twice, in rising precision. Gives nothing where the
/// M × M equations are safer and affordable.
std::optional<Solution> solve_dual(Sample& sample, const Penalty& penalty, const Method& method);

}  // namespace gramfit::detail
