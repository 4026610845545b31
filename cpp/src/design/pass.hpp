// The driver of the passes over the rows. It cuts them into slabs of blocks by shape alone, and
// merges the slabs' results in order, so the threads never change a bit. A scan gives it
// the rows a window at a time.
#pragma once

#include <algorithm>
#include <functional>

#include "design/design.hpp"
#include "runtime/refuse.hpp"
#include "scan/gathering.hpp"

namespace gramfit::detail {

/// Adds vectors in groups, then groups of groups, so that rounding grows with the log of their
/// number.
template <class T>
class TreeSum {
 public:
  /// May take the storage of `part`.
  void add(Vec<T>& part, std::size_t level = 0) {
    if (level == levels_.size()) levels_.emplace_back();
    Level& at = levels_[level];
    if (at.count++ == 0) {
      at.sum.swap(part);
    } else {
      at.sum += part;
    }
    if (at.count < blocking::kTreeFanIn) return;
    at.count = 0;
    Vec<T> full = std::move(at.sum);
    add(full, level + 1);
  }

  Vec<T> total(Index size) && {
    Vec<T> sum;
    for (Level& level : levels_) {
      if (level.count == 0) continue;
      if (sum.size() > 0) level.sum += sum;
      sum.swap(level.sum);
    }
    if (sum.size() == 0) sum.setZero(size);
    return sum;
  }

 private:
  struct Level {
    Vec<T> sum;
    int count = 0;
  };
  std::vector<Level> levels_;
};

template <class T>
T dot(const Columns& a, const Columns& b) {
  const Pair sum = kernels().vectors.dot(a, b);
  return static_cast<T>(Dd(sum.hi, sum.lo));
}

struct Visit {
  Rows rows;
  Rows next;  // What this thread will visit next, if that is known.
  int worker;
  Block& block;  // This thread's, for the visitor to pack.
};

class Pass {
 public:
  using Visitor = std::function<void(const Visit&)>;

  /// `scratch` is the doubles of sums and working space that each thread needs beside its block.
  Pass(const Design& design, Rows rows, double cycles_per_row, Runtime& runtime,
       double scratch = 0);
  /// One that visits the blocks in order, on the calling thread.
  static Pass in_order(const Design& design, Rows rows, Runtime& runtime);
  /// One for scatter(), whose rows have `width` values.
  static Pass scattering(const Design& design, Index width, Runtime& runtime);

  [[nodiscard]] int threads() const { return threads_; }

  /// Declares something that the visitor gathers, beside the sums that the pass returns.
  Pass& gathers(Gathering gathering) {
    if (scan_ != nullptr) gathered_.push_back(std::move(gathering));
    return *this;
  }

  /// Visits each block. Of several exceptions, which one comes out depends on timing.
  void run(const Visitor& visit);
  /// Visits each block with `size` sums to add to, and returns their totals.
  template <class T>
  Vec<T> sum(Index size, const std::function<void(const Visit&, T*)>& visit);
  /// For sums that are too many for each thread to have its own, such as those of each level.
  /// visit(at, sums, out) adds to `size` sums as above, and writes the block's values row by row.
  /// `merge` then gets those of several blocks, in order and one call at a time.
  VecD scatter(Index size, const std::function<void(const Visit&, double*, double*)>& visit,
               const std::function<void(Rows, const double*)>& merge);

 private:
  Pass(const Design& design, Rows rows, Index slab_blocks, Runtime& runtime, double cycles,
       double scratch, Index width);
  /// Calls the job with `rows_` and `slabs_` set to each window in turn. In memory there is one.
  void for_each_window(const std::function<void()>& job);
  void run_slab(Index slab, int worker, const Visitor& visit);

  Scan* scan_;
  Gatherings gathered_;
  Rows rows_;
  Index block_rows_;
  Index slab_rows_;
  Index slabs_;
  Index width_;
  int threads_;
  std::vector<Block> blocks_;
  Runtime& runtime_;
  Runtime::Stage stage_;
};

/// Adds row i of the values to row codes[i] of the sums, unless that is negative.
void add_by_code(const std::int32_t* codes, Index rows, const double* values, RowMajor& sums);

/// Goes through all the rows to throw for the first bad weight, or value that is not finite.
void require_valid_rows(const Design& design, Runtime& runtime);

}  // namespace gramfit::detail
