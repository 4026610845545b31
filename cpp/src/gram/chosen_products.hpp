// Sums for features that are too many for a whole Gram matrix: its diagonal, and chosen entries.
#pragma once

#include "design/design.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

struct ColumnNorms {
  FirstMoments moments;
  VecD norms;  // M + K, centred and in their units.
};

/// Two passes in double-double. Throws for a bad weight or a value that is not finite.
ColumnNorms column_norms(const Design& design, Runtime& runtime);

/// The same for several sets of dense rows, in one pass in double about the mean of the `whole`.
/// Each column of `times` says how often a set has each row. A set whose sums would cancel is
/// unset.
std::vector<std::optional<ColumnNorms>> column_norms(const Design& design,
                                                     const FirstMoments& whole, const MatD& times,
                                                     Runtime& runtime);

/// The products of the `chosen` features with the last `fresh` of them, about the given mean and in
/// its units. One pass.
MatDd chosen_products(const Design& design, const FirstMoments& moments, const Indices& chosen,
                      Index fresh, bool extended, Runtime& runtime);

}  // namespace gramfit::detail
