// Which rows each fold of a cross-validation fits and scores. The rows are cut into parts that
// every fold treats alike, so that one pass gives the sums of all folds.
#pragma once

#include <gramfit/options.hpp>

#include "design/design.hpp"
#include "runtime/runtime.hpp"
#include "scan/gathering.hpp"

namespace gramfit::detail {

struct Partition {
  /// Parts, each as often as it counts.
  struct Fold {
    Indices train;
    Indices test;
  };

  Index parts = 0;
  Indices first_rows;                 // If the parts are runs: where each starts, and the end.
  std::vector<std::int32_t> part_of;  // Otherwise: for each row of the keys.
  /// Empty if each part in turn is scored, and all the others are fitted.
  std::vector<Fold> folds;

  /// Calls visit(the rows of each part), for one window of the rows after another.
  void for_each_window(const Design& design, Runtime& runtime,
                       const std::function<void(const std::vector<Rows>&)>& visit,
                       Gatherings gathered) const;
};

/// One partition of the rows; or several, if the caller's splits overlap in too many ways.
std::vector<Partition> partitions_of(const Search& search, const Design& design, Runtime& runtime);

}  // namespace gramfit::detail
