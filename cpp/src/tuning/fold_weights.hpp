// Folds as row weights, for the routes that go through the rows and keep no Gram matrix.
#pragma once

#include "design/design.hpp"
#include "tuning/partition.hpp"

namespace gramfit::detail {

/// As partitions_of(), with every fold written out.
std::vector<Partition> listed_partitions(const Search& search, Index n, Runtime& runtime);

/// The design's weights, each times how often its row's part is listed.
VecD fold_weights(const Design& design, const Partition& partition, const Indices& parts);

}  // namespace gramfit::detail
