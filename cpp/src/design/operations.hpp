// What a pass may do with a block, whatever the storage of its terms: multiply it by a vector or a
// matrix, and multiply its transpose by a vector. Its Gram matrix is in gram/products.hpp.
//
// Coefficients are in the order of the features. The arithmetic is in the block's own precision.
#pragma once

#include "algebra/panel_matrix.hpp"
#include "design/design.hpp"

namespace gramfit::detail {

/// From here a matrix product beats one sweep for each column.
constexpr Index kManyColumns = 3;

/// out −= Φ·coef, for one column `out`. If the coefficients are zero outside `support`, dense
/// columns there are skipped, and so a NaN in one does not show.
void subtract_product(const Design& design, const Block& block, const Dd* coef, const Columns& out,
                      std::optional<Span> support = {});

/// sums += Φᵀ·column, M values. The arithmetic is in double unless the column has low parts.
void add_transposed_product(const Design& design, const Block& block, const Columns& column,
                            Dd* sums);

/// The standardisation that packs blocks in these units, as near to this mean as the design allows.
Standardisation standardisation_of(const Design& design, const VecDd& mean, const VecD& unit);

/// What such a block still holds of the mean, in those units.
VecDd remaining_mean(const Standardisation& standard, const VecDd& mean, const VecD& unit);

/// The map from a block to Φ·matrix + √w·offsetᵀ.
class BlockMultiplier {
 public:
  /// One thread's working space.
  struct alignas(kCacheLine) Scratch {
    Buffer<double> result;
    Buffer<double> rows;
    Buffer<double> turned;
  };

  /// The design must outlive this object. `extended` is the precision of the blocks.
  BlockMultiplier(const Design& design, const MatDd& matrix, const VecDd& offset, bool extended);

  /// The result has the block's height and stride, and lasts until the scratch is used again.
  Columns operator()(const Block& block, Scratch& scratch, Ahead ahead = {}) const;

  [[nodiscard]] bool extended() const { return extended_; }
  [[nodiscard]] double cycles_per_row() const;

 private:
  const Design& design_;
  Index cols_;
  bool extended_;
  VecDd negated_offset_;
  // A few columns, and double-double, take a sweep each. More take a matrix product.
  MatDd negated_;
  std::optional<PanelMatrix> panels_;
  RowMajor table_;  // The same for the band kernels, with padded rows.
};

/// Turns the row-major result of BandKernels::times_table into columns.
void rows_to_columns(const double* rows, Index length, const Columns& out);

}  // namespace gramfit::detail
