// Settling a dependence without sums in double-double. Sums in double cannot tell it from a
// condition number above 1e7, but they show where to look, and one pass of O(NM) then decides.
#pragma once

#include "equations/problem.hpp"

namespace gramfit::detail {

/// All the null vectors of these prepared sums, in the data's units and good to the last bit. The
/// result has no columns if there are none, if the rows do not confirm one, or if sums in
/// double-double would cost less.
MatD confirmed_null_vectors(const Problem& problem, const Sums<double>& sums, Runtime& runtime);

}  // namespace gramfit::detail
