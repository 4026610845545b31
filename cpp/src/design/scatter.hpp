// A pass that adds each row to the sums of its level. Those may be too many for each thread to have
// its own, so the threads prepare the rows, and they are then added in order.
#pragma once

#include "design/design.hpp"

namespace gramfit::detail {

class Scatterer {
 public:
  /// Each row has `width` values. The design and the runtime must outlive this object.
  Scatterer(const Design& design, Index width, Runtime& runtime);

  [[nodiscard]] int threads() const { return threads_; }
  /// prepare(rows, block, worker, out) writes the values of a block, row by row. `add` then gets
  /// those of several blocks, one call at a time.
  void run(const std::function<void(Rows, Block&, int, double*)>& prepare,
           const std::function<void(Rows, const double*)>& add);

 private:
  Rows all_;
  Index width_;
  Index block_rows_;
  Index slab_rows_;
  int threads_;
  Runtime& runtime_;
};

/// Adds row i of the values to row codes[i] of the sums, unless that is negative.
void add_by_code(const std::int32_t* codes, Index rows, const double* values, RowMajor& sums);

}  // namespace gramfit::detail
