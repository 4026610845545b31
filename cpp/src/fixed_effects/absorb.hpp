// Finds what some categories explain of each column.
#pragma once

#include "design/design.hpp"

namespace gramfit::detail {

/// The design must have no effects absorbed yet. Throws for a bad value in it.
Absorbed absorb(const Design& design, const std::vector<Source>& factors, Runtime& runtime);

}  // namespace gramfit::detail
