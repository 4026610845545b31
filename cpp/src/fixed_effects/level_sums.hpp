// The sums of a term that has one value in each row, such as a category. Its own Gram matrix is
// diagonal, so they grow with its levels and not with their square.
#pragma once

#include "algebra/sparse.hpp"
#include "design/design.hpp"

namespace gramfit::detail {

/// For L levels with the value z, and the columns c of the other features and the targets.
struct LevelSums {
  VecDd squares;  // L: Σ w·z²
  VecDd totals;   // L: Σ w·z
  Indices dense;  // The n other features that are not sparse.
  MatDd cross;    // L × (n + K): Σ w·z·(c − centre)
  /// (M − L) × L: Σ w·z·c for the sparse features, which centring would fill in.
  SparseDd sparse;
  VecDd centre;  // M − L + K
};

/// One pass in double-double. The design must store that term, and the features that are `sparse`,
/// as bands. The other columns must be known to be finite. `centre` has M − L + K values.
LevelSums sum_levels(const Design& design, Index term, const std::vector<bool>& sparse,
                     const VecDd& centre, Runtime& runtime);

}  // namespace gramfit::detail
