// The middle of a sandwich: the covariance of the sum of the rows' scores, which are their whitened
// features times their residuals. Each takes one pass, and gives a matrix for each target.
#pragma once

#include "inference/whitened_rows.hpp"

namespace gramfit::detail {

using Meat = std::vector<MatD>;

/// For independent rows, each over (1 − leverage)^power. Rows of leverage 1 are counted and left
/// out.
Meat independent_meat(const WhitenedRows& rows, const Design& design, int power,
                      Index& unit_leverages, Runtime& runtime);
/// With Bartlett's weights, in the order of the rows that are present.
Meat serial_meat(const WhitenedRows& rows, const Design& design, Index lags, Runtime& runtime);
/// For one clustering, or for two the sum of theirs less that of their intersection.
Meat clustered_meat(const WhitenedRows& rows, const Design& design,
                    const std::vector<Codes>& clusters, Runtime& runtime);

}  // namespace gramfit::detail
