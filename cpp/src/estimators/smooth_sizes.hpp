// How many knots a smooth needs, if it was given no k.
#pragma once

#include "basis/column_statistics.hpp"
#include "equations/sample.hpp"

namespace gramfit::detail {

/// The k to start with, for a placed basis on so many rows.
Index usual_smooth_size(const Basis& basis, Index rows);

/// Doubles the size of each smooth that the fit shows to be too stiff, unless its λ was given.
/// Returns whether there was one.
bool enlarge_smooths(SmoothSizes& sizes, Sample& sample, const Lams& lams, const AdditiveFit& fit);

}  // namespace gramfit::detail
