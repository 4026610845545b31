// The estimators on sparse rows that are too many, in too many columns, for a dense matrix.
#pragma once

#include <gramfit/fits.hpp>

#include "design/design.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

struct SparseJob {
  const Design& design;
  const Penalty& penalty;
  bool intercept;
  Runtime& runtime;
};

// These give nothing where the direct route is there to take, and is better. They throw, before any
// work, where neither route can be taken.

std::optional<RidgeFit> iterate_ridge(const SparseJob& job, std::span<const double> lams);
std::optional<RidgeCVFit> iterate_ridge_cv(const SparseJob& job, const Search& search);

/// For a result that only the direct route gives.
void require_direct(const Design& design, const char* result);

}  // namespace gramfit::detail
