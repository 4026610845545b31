// A nested random effect, such as rooms within schools, is a product of categories that has rows in
// very few of its cells. The others would only repeat the prior, so they need no columns.
#pragma once

#include "design/design.hpp"

namespace gramfit::detail {

/// The basis, in which each shrunk product that is mostly empty keeps the cells that these rows
/// have. The basis must be placed, and have learnt its levels.
Basis with_seen_cells(const Basis& basis, const Source& x, const std::optional<Source>& weights,
                      Scan* scan, Runtime& runtime);

}  // namespace gramfit::detail
