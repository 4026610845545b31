// Cross-validation by folds where there is no Gram matrix, and so no spectrum: each fold is fitted
// at each λ, starting from its fit at the one before.
#pragma once

#include "design/design.hpp"
#include "tuning/search.hpp"

namespace gramfit::detail {

struct IteratedChoice {
  Choice choice;     // Its errors are the scores themselves.
  double error = 0;  // The worst bound of any of those fits.
};

/// The design and the penalty are as for SparseRidge.
IteratedChoice choose_by_iteration(const Design& design, const VecD& penalty, bool intercept,
                                   const Search& search, Runtime& runtime);

}  // namespace gramfit::detail
