// Separation: a direction that costs no penalty, moves some rows towards a perfect fit without end,
// and moves no other row. The likelihood then has its supremum at infinity, where those rows tell
// nothing more.
//
// Newton's method settles the question. The residuals of a step are orthogonal to every such
// direction. So if the step moves no row by 1 in that way, they keep the signs of y − μ, and by
// Stiemke's lemma there is none. Otherwise the steps tend to one, which is confirmed here.
#pragma once

#include "glm/step_solver.hpp"

namespace gramfit::detail {

/// Leaves out the rows of each absorbed level whose targets all lie on one edge of their range.
void leave_out_pure_levels(GlmRows& rows);

/// Looks for such a direction near the `guess`, which moves the rows in question by about 1 or
/// more. If there is one, it leaves out the rows that that separates, and returns it. Throws if
/// that leaves none.
std::optional<Fit> leave_out_separated(GlmRows& rows, const StepSolver& solver, const Link& guess);

}  // namespace gramfit::detail
