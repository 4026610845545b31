// The sums that each fold fits and scores. They are merges of the sums of parts, and never
// differences, which would cancel.
#pragma once

#include "design/design.hpp"
#include "gram/sums.hpp"
#include "tuning/partition.hpp"

namespace gramfit::detail {

template <class T>
struct FoldSums {
  std::vector<Sums<T>> training;
  std::vector<Sums<T>> held_out;
  Sums<T> total;
};

/// One pass for each partition. A fold with nothing to score is left out.
template <class T>
FoldSums<T> sum_folds(const Design& design, const std::vector<Partition>& partitions,
                      Runtime& runtime);

}  // namespace gramfit::detail
