// One thread's packed rows of √w·[Φ − shift, T − shift, 1].
#pragma once

#include "basis/features.hpp"
#include "data/sparse_source.hpp"
#include "runtime/buffer.hpp"

namespace gramfit::detail {

/// What is done to the columns of [Φ T 1] as they are packed. An empty vector does nothing.
struct Standardisation {
  VecD shift;  // M + K. It must be 0 for a banded feature, which would otherwise fill in.
  VecD scale;  // M + K + 1 powers of two.
};

/// The dense features, the targets and the roots of the weights are the columns of `z`. Each banded
/// term has its BandedRows. Design says which features these are.
struct alignas(kCacheLine) Block {
  Columns z{};
  Index dense = 0;
  std::vector<BandedRows> bands;
  SparseRows sparse;  // All the features, for a sparse design.
  WeightTally tally;

  [[nodiscard]] Columns target(Index t) const { return columns(z, dense + t); }
  [[nodiscard]] Columns root_weights() const { return columns(z, z.cols - 1); }
  [[nodiscard]] auto values() const { return values_of(z); }

  // Working space, kept from block to block.
  Buffer<double> storage;
  Buffer<double> input_storage;
  Buffer<double> term_storage;
  ComputedBlock computed;
  Columns loaded{};  // All that the evaluated terms read.
  std::vector<Columns> inputs;
  std::vector<BandStorage> band_storage;
  std::vector<const char*> lines;
  Index ones = -1;  // The rows for which the last column is ready, without weights.
};

}  // namespace gramfit::detail
