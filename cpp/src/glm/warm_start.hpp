// A start for Newton's method on many rows, from which it has only one or two steps left.
//
// A sample of the rows is fitted first. Chord steps follow, which take the gradient of all the rows
// but keep a Hessian: that of the sample, and of a larger one when that pays. Nothing here affects
// the answer, so it gives up at any doubt.
#pragma once

#include "glm/newton.hpp"

namespace gramfit::detail {

/// Returns whether it has moved Newton to a start.
bool warm_start(Newton& newton, const NullFit& null);

}  // namespace gramfit::detail
