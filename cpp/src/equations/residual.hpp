// The residuals r = t − Φw of some coefficients, boiled down to what a Newton step needs.
#pragma once

#include "design/design.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

/// One column or entry for each target, in the units of the sums.
struct Residual {
  MatDd gradient;  // Φᵀr, centred.
  VecDd rss;
  VecDd sum;       // Of √w·r, from the data only.
  VecD term_size;  // The size of the terms that r is the difference of.
};

/// From the sums alone. `weights` is M × targets, or empty for zeros.
template <class T>
Residual residual_of(const Sums<T>& sums, const Indices& targets, const MatDd& weights,
                     Runtime& runtime);

/// From the data: r = √w·(t − shift − (φ − shift)ᵀweights − level). It is in the block's terms, and
/// `sum` holds Σ√w·r. With `extended`, every step is in double-double.
Residual measure_residual(const Design& design, const Standardisation& standard,
                          const MatDd& weights, const VecDd& level, bool extended,
                          Runtime& runtime);

}  // namespace gramfit::detail
