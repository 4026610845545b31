// The products of few features with many targets. The kernel's vectors run along the targets, and
// threads share out the targets as well as the rows.
#pragma once

#include "gram/products.hpp"

namespace gramfit::detail {

/// Whether this route can read the design, and is the faster one.
bool has_many_targets(const Design& design, Rows rows, const Standardisation& standard);

Products<double> by_targets(const Design& design, Rows rows, const Standardisation& standard,
                            Runtime& runtime);

}  // namespace gramfit::detail
