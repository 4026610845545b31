// Leverages of rows with few non-zeros. A leverage is a quadratic form in the row, so with p
// non-zeros it takes p·(p + 1)/2 entries of the inverse for each λ, where going through the
// spectrum would take one for each direction. The entries are kept for each cell of the one banded
// term.
#pragma once

#include <optional>

#include "design/operations.hpp"

namespace gramfit::detail {

class LeverageTable {
 public:
  struct alignas(kCacheLine) Scratch {
    Buffer<double> pairs;
    Buffer<double> rows;
    Buffer<double> result;
  };

  /// Whether the table would be quicker, and small.
  static bool pays(const Design& design, Index rank, Index count);

  /// A block's row, with its root last, times `directions` is the row in the spectrum's directions.
  /// `factors` is r × L, and its last column is all ones.
  LeverageTable(const Design& design, const MatD& directions, const MatD& factors,
                Runtime& runtime);

  /// L columns of leverages, and one more that bounds the terms which cancel in them.
  Columns operator()(const Block& block, Scratch& scratch) const;

 private:
  Index width_;  // The band's values, the dense features and the root.
  Index cols_;
  Indices offsets_;
  RowMajor table_;
};

}  // namespace gramfit::detail
