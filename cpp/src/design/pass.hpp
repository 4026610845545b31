// The driver of every pass over the rows. Accumulating, refining, leverages and prediction are its
// visitors. It cuts the rows into slabs of blocks by shape alone, and adds the slabs in order.
#pragma once

#include <algorithm>
#include <functional>

#include "design/design.hpp"
#include "runtime/refuse.hpp"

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
  /// `scratch` is the doubles of sums and working space that each thread needs beside its block.
  Pass(const Design& design, Rows rows, double cycles_per_row, Runtime& runtime, double scratch = 0)
      : rows_(rows),
        block_rows_(design.block_rows()),
        slab_rows_(block_rows_ * slab_blocks(rows.count / block_rows_,
                                             cycles_per_row * static_cast<double>(block_rows_),
                                             design.structured() ? scratch : 0)),
        slabs_(divide_up(rows.count, slab_rows_)),
        threads_(design.features().thread_safe()
                     ? runtime.threads_for(
                           slabs_, cycles_per_row * static_cast<double>(rows.count),
                           scratch + 2 * cells(block_rows_, design.row_width() + design.k()),
                           3 * scratch)
                     : 1),
        blocks_(threads_),
        runtime_(runtime),
        stage_(runtime, rows.count) {}

  [[nodiscard]] int threads() const { return threads_; }

  /// Visits each block. Of several exceptions, which one comes out depends on timing.
  void run(const std::function<void(const Visit&)>& visit) {
    runtime_.for_each(slabs_, threads_,
                      [&](Index slab, int worker) { run_slab(slab, worker, visit); });
  }

  /// Visits each block with `size` sums to add to, and returns their totals.
  template <class T>
  Vec<T> sum(Index size, const std::function<void(const Visit&, T*)>& visit) {
    const Index padded = size + (threads_ > 1 ? 16 : 0);  // Keeps threads off each other's lines.
    std::vector<Vec<T>> parts(Runtime::window(threads_));
    const auto part_of = [&](Index slab) -> Vec<T>& { return parts[slab % std::ssize(parts)]; };
    TreeSum<T> tree;
    runtime_.in_order(
        slabs_, threads_,
        [&](Index slab, int worker) {
          T* sums = part_of(slab).setZero(padded).data();
          run_slab(slab, worker, [&](const Visit& at) { visit(at, sums); });
        },
        [&](Index slab) { tree.add(part_of(slab)); });
    Vec<T> total = std::move(tree).total(size);
    total.conservativeResize(size);
    return total;
  }

 private:
  static Index slab_blocks(Index blocks, double cycles_per_block, double sums) {
    const Index fewest =
        cycles_per_block < blocking::kCyclesOfASlab ? blocking::kFewestSlabBlocks : 1;
    const auto paying =
        static_cast<Index>(std::min(1e9, blocking::kCyclesPerSum * sums / cycles_per_block));
    return std::max(std::clamp(blocks / blocking::kFewestSlabs, fewest, blocking::kMostSlabBlocks),
                    std::min(paying, blocks / blocking::kFewestLongSlabs + 1));
  }

  template <class Visitor>
  void run_slab(Index slab, int worker, const Visitor& visit) {
    const Rows rows = rows_.slice(slab * slab_rows_, slab_rows_);
    for (Index first = 0; first < rows.count; first += block_rows_) {
      if (first % (blocking::kFewestSlabBlocks * block_rows_) == 0 && first > 0) runtime_.poll();
      visit(Visit{rows.slice(first, block_rows_), rows.slice(first + block_rows_, block_rows_),
                  worker, blocks_[worker]});
    }
    runtime_.advance(rows.count);
  }

  Rows rows_;
  Index block_rows_;
  Index slab_rows_;
  Index slabs_;
  int threads_;
  std::vector<Block> blocks_;
  Runtime& runtime_;
  Runtime::Stage stage_;
};

}  // namespace gramfit::detail
