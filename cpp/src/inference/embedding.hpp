// A fit whose features and targets are combinations of a larger design's columns. So are both
// stages of a fit by instruments, which share one design, its sums and its absorbed effects.
#pragma once

#include "basis/features.hpp"

namespace gramfit::detail {

/// The design has M features and K targets. A function of its rows is laid out as in RowFunctions.
struct Embedding {
  Features whole;  // About the origin that the fit has.
  VecD centre;     // M + K
  Indices own;     // Which of those features each of the fit's is.
  /// For each of the fit's targets: the design's target that it holds, or −1; and beside that, a
  /// function of the features.
  Indices targets;
  MatDd target_parts;
  /// The functions that stand for the fit's last features in its scores: their first stages.
  MatDd instrumented;

  /// Functions of the fit's features about `from`, as functions of the design's.
  [[nodiscard]] MatDd lifted(const MatDd& functions, const std::vector<double>& from,
                             bool for_scores, Runtime& runtime) const;
};

}  // namespace gramfit::detail
