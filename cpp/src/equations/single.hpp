// The rung below double: a Gram matrix in float32, refined in float64.
#pragma once

#include "design/design.hpp"

namespace gramfit::detail {

/// Whether the products would save more than the extra pass costs. That takes many features, few
/// targets, and a corner of X that is well-conditioned. A wrong guess costs time, never accuracy.
bool single_pays(const Design& design, Runtime& runtime);
/// The same for the Gram matrix of the rows of a plain, wide design.
bool single_pays_for_rows(const Design& design, Runtime& runtime);

}  // namespace gramfit::detail
