// The products of a sparse design.
#pragma once

#include "gram/products.hpp"

namespace gramfit::detail {

/// There is one table of sums, of which each thread takes some columns through all the rows. Every
/// sum then gets its terms in row order, however many threads there are.
template <class T>
Products<T> sum_sparse_products(const Design& design, Rows rows, const Standardisation& standard,
                                Runtime& runtime);

}  // namespace gramfit::detail
