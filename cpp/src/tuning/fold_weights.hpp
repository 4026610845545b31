// Folds as row weights, for the solvers that go through the rows and keep no Gram matrix.
#pragma once

#include "design/design.hpp"
#include "tuning/partition.hpp"

namespace gramfit::detail {

/// Calls visit(training weights, test weights) for each fold that has something to score. Throws
/// if there is none, or if one has nothing to fit.
void for_each_fold(const Design& design, const std::vector<Partition>& partitions,
                   const std::function<void(VecD, VecD)>& visit);

/// The weights must outlive the result.
inline Design weighted_by(const Design& design, const VecD& weights) {
  return design.with_weights(Source(view(weights.data(), weights.size()), "weights"));
}

}  // namespace gramfit::detail
