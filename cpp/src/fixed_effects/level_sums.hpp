// The sums of a term that has one value in each row, such as a category. Its own Gram matrix is
// diagonal, so they grow with its levels and not with their square.
#pragma once

#include "design/design.hpp"

namespace gramfit::detail {

/// For L levels with the value z, and the columns c of the other features and the targets.
struct LevelSums {
  VecDd squares;  // L: Σ w·z²
  VecDd totals;   // L: Σ w·z
  MatDd cross;    // L × (M − L + K): Σ w·z·(c − centre)
};

/// One pass in double-double. The design must store that term as a band, and the other columns must
/// be known to be finite. `centre` has M − L + K values.
LevelSums sum_levels(const Design& design, Index term, const VecDd& centre, Runtime& runtime);

}  // namespace gramfit::detail
