// Whether a chunk of a stream needs double-double. Its rows will be gone when a fit finds out.
#pragma once

#include "design/design.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

/// Whether least squares on these sums alone would keep the contract, with room to spare. Merging
/// such chunks leaves the sums no worse conditioned, but for the distance between their means.
bool is_enough(const Sums<double>& sums, const Design& design, Runtime& runtime);

}  // namespace gramfit::detail
