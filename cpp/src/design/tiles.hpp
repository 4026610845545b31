// Sums of outer products that are too large for each thread to have its own. The threads pack a
// batch of blocks together, and then take tiles of one matrix.
#pragma once

#include "design/pass.hpp"

namespace gramfit::detail {

/// The rows and columns of each tile that reaches the diagonal or lies above it.
inline std::vector<std::pair<Span, Span>> upper_tiles(Index rows, Index cols) {
  std::vector<std::pair<Span, Span>> tiles;
  for (Index i = 0; i < rows; i += blocking::kTile) {
    for (Index j = i; j < cols; j += blocking::kTile) {
      tiles.push_back(
          {{i, std::min(blocking::kTile, rows - i)}, {j, std::min(blocking::kTile, cols - j)}});
    }
  }
  return tiles;
}

/// The number of blocks in a batch, for blocks whose rows have this many bytes.
inline Index shared_batch(Index row_bytes) {
  const Index fitting = blocking::kSharedBytes / (blocking::kRows * row_bytes);
  return std::clamp<Index>(fitting, 2, blocking::kMostSlabBlocks / 2) / 2 * 2;
}

/// Calls add(first block, count, sums) for each batch, and returns the total of `size` sums.
template <class Scalar, class T, class Add>
Vec<T> sum_batches(Index size, Index blocks, Index batch, Add add) {
  TreeSum<T> tree;
  Vec<T> sums;
  for (Index first = 0, in_order = 0; first < blocks; first += batch) {
    if (in_order == 0) {
      sums.resize(size);
      prefer_large_pages(sums.data(), size * sizeof(T));
      sums.setZero();
    }
    add(first, std::min(batch, blocks - first), sums);
    // Only plain double needs the tree: the others' sums are far more precise than their terms.
    in_order += batch;
    if ((std::is_same_v<Scalar, double> && in_order >= blocking::kMostSlabBlocks) ||
        first + batch >= blocks) {
      tree.add(sums);
      in_order = 0;
    }
  }
  return std::move(tree).total(size);
}

}  // namespace gramfit::detail
