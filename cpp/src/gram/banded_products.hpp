// The products of a block's banded terms: with themselves, with each other and with its dense
// columns. They are summed by cell, a cell being the rows whose non-zeros start at one column, so a
// row costs a few short vectors however many features there are.
#pragma once

#include "gram/products.hpp"

namespace gramfit::detail {

class BandedProducts {
 public:
  /// One thread's copy of the dense columns as rows.
  struct alignas(kCacheLine) Scratch {
    Buffer<double> rows;
  };

  /// The design must outlive this object.
  explicit BandedProducts(const Design& design);

  /// The number of sums, each of which is a pair of doubles.
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] double cycles_per_row() const;

  void add(const Block& block, Scratch& scratch, double* sums) const;

  /// The products of all the features, from those of the dense columns and these sums.
  template <class T>
  [[nodiscard]] Products<T> expand(const Products<T>& dense, const double* sums) const;

 private:
  static constexpr Index kDense = -1;

  // One use of the scatter kernel. Each side is a band's number, or kDense.
  struct Part {
    Index scalars;
    Index vectors;
    Index length;
    Index major_step;
    Indices offsets;
    Index first;  // Of its sums.
  };

  void add_part(Index scalars, Index vectors);
  [[nodiscard]] Index cells_of(Index band) const;
  [[nodiscard]] Indices columns_of(Index side, Index cell) const;

  const Design& design_;
  Indices dense_columns_;  // In [Φ T 1].
  std::vector<Part> parts_;
  Index size_ = 0;
};

}  // namespace gramfit::detail
