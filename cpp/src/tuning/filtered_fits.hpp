// The fitted values of a block of rows, for every target and every λ.
#pragma once

#include "algebra/panel_matrix.hpp"

namespace gramfit::detail {

/// With u the rows in the spectrum's directions, target k's are u·diag(loadings[:, k])·filter.
///
/// The filter is a smooth function of λ and of the singular value, so its numerical rank is often
/// far below the number of λ. Many targets are multiplied by that many shapes, which are then
/// mixed.
class FilteredFits {
 public:
  /// One thread's working space.
  struct Scratch {
    Buffer<double> weights;
    Buffer<double> shapes;
    Buffer<double> fitted;
  };

  /// `loadings` is r × K and `filter` r × L. No entry of the filter moves by more than `tolerance`.
  FilteredFits(const MatD& loadings, const MatD& filter, double tolerance);

  /// Rows × L. For each block, the targets must be asked for in order.
  Columns operator()(const Columns& u, Index target, Scratch& scratch) const;

 private:
  bool many_;
  // For few targets, each one's loadings times the filter. For many, all the loadings.
  std::vector<PanelMatrix> weights_;
  MatD shapes_;                        // r × rank
  std::optional<PanelMatrix> mixing_;  // rank × L, unless the shapes are the filter.
};

}  // namespace gramfit::detail
