// Whether double-double can hold a matrix penalty on the raw powers of inputs far from 0.
#pragma once

#include "equations/problem.hpp"

namespace gramfit::detail {

/// No cheap bound is sharp here. So the problem is posed again with other roundings, and refused if
/// that moves its answers. It must be about to be diagonalised with these norms, and the sums are
/// its block's.
void require_stable(const Problem& problem, const VecD& norms, const Sums<Dd>& sums,
                    Runtime& runtime);

}  // namespace gramfit::detail
