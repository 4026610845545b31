// The middle of a sandwich: the covariance of the sum of the rows' scores, which are their whitened
// features times their residuals. Each takes one pass, and gives a matrix for each target.
#pragma once

#include "inference/whitened_rows.hpp"

namespace gramfit::detail {

struct Meat {
  std::vector<MatD> of_target;
  std::vector<MatD>
      of_way;  // The first target's plain one for each clustering, unless that is the meat.
  Index unit_leverages = 0;          // Rows that were left out.
  double least_complement = 1;       // Of the other rows' leverages, if those were used.
  double noise = 4 * kUnitRoundoff;  // Its error, over its largest eigenvalue.
};

/// The rows that are present as one series, in which each follows so many empty steps.
struct Series {
  /// Lags count the distinct times, and do not reach from one value of `by` to another. Throws if a
  /// time repeats within one.
  Series(const std::optional<Source>& time, const std::optional<Source>& by, const Design& design,
         Index lags, Runtime& runtime);

  Indices order;  // Both are empty for the rows as they lie.
  Indices pauses;
};

/// For independent rows, each over (1 − leverage)^power.
Meat independent_meat(const WhitenedRows& rows, const Design& design, int power, Runtime& runtime);
/// The same with no leverages, for one target and features that are mostly zeros. Whitening would
/// fill those in, so their products are summed first. That squares the condition number, as the fit
/// itself did.
Meat structured_meat(const WhitenedRows& rows, const Design& design, const Fit& fit,
                     Runtime& runtime);
/// With Bartlett's weights.
Meat serial_meat(const WhitenedRows& rows, const Design& design, const Series& series, Index lags,
                 Runtime& runtime);
/// For one clustering. For several it is the sum over their intersections, with alternating signs.
/// With `lags`, the clusters of one are times, whose sums have Bartlett's weights.
Meat clustered_meat(const WhitenedRows& rows, const Design& design,
                    const std::vector<Codes>& clusters, Index lags, Runtime& runtime);

}  // namespace gramfit::detail
