// Z·Zᵀ for a wide matrix Z that is read a strip of columns at a time.
#pragma once

#include <functional>

#include "algebra/dense.hpp"
#include "kernels/kernels.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

/// Writes Z's columns from `first` on, with zeros below them. Several threads may call it at once.
using StripReader = std::function<void(Index first, const Columns& out)>;

/// The upper triangle. `Scalar` is what the entries are multiplied in: float, double or Dd.
template <class Scalar, class T = std::conditional_t<kExtended<Scalar>, Dd, double>>
Mat<T> row_gram(Index rows, Index cols, const StripReader& read, Runtime& runtime);

}  // namespace gramfit::detail
