#include "gram/many_targets.hpp"

#include <utility>

#include "design/pass.hpp"
#include "gram/panels.hpp"

namespace gramfit::detail {
namespace {

// A task takes one slab of rows and one range of targets. Its sums are a table with a row for each
// of those targets, and a column for each feature, for the roots and for the targets' own squares.
// The first range's tasks add the features' products after it.
class TargetTasks {
 public:
  TargetTasks(const Design& design, Rows rows, const Standardisation& standard)
      : inputs_(design.without_targets()),
        y_(design.y().value().native(rows).value()),
        rows_(rows),
        standard_(standard),
        m_(design.m()),
        own_{m_, 0},
        by_column_(y_.col_stride != element_size(y_)) {
    // Enough ranges to give the threads work, and to keep a table in cache.
    const Index longest =
        std::clamp(blocking::kTargetValues / (m_ + 2), blocking::kTile, blocking::kMostTargets);
    const Index wanted =
        std::min(y_.cols / blocking::kTile, divide_up(4 * blocking::kSlabOfTargets, rows.count));
    range_ = round_up(divide_up(y_.cols, std::max(wanted, divide_up(y_.cols, longest))), kPad);
    // A piece is the targets that are read at a time. It is long in the way that y lies in memory.
    depth_ = by_column_
                 ? blocking::kRows
                 : std::clamp(std::max(blocking::kTargetValues / 4 / range_, 2 * m_) / kPad * kPad,
                              2 * kPad, blocking::kRows);
    piece_ = std::min(range_, round_up(blocking::kTargetValues / 2 / depth_, blocking::kTile / 4));
    const Index least = divide_up(blocking::kTargetValues / 4, range_ * depth_);
    slab_ = depth_ * std::clamp(rows.count / (blocking::kFewestSlabs * depth_),
                                std::min(std::max(least, blocking::kRows / depth_),
                                         blocking::kMostSlabBlocks),
                                blocking::kMostSlabBlocks);
  }

  struct Scratch {
    Block block;
    PanelBlock<double> features;
    Buffer<double> targets;
  };

  [[nodiscard]] Index slabs() const { return divide_up(rows_.count, slab_); }
  [[nodiscard]] Index ranges() const { return divide_up(y_.cols, range_); }
  [[nodiscard]] Index size(Index range) const {
    return table_size() + (range == 0 ? own_.size() : 0);
  }

  void add(Index slab, Index range, Scratch& scratch, double* sums) const {
    const Index lanes = kernels().lanes;
    const Span targets = span_of(range);
    for (Index first = slab * slab_; first < std::min(rows_.count, (slab + 1) * slab_);
         first += depth_) {
      const Rows rows = rows_.slice(first, depth_);
      scratch.features.pack(inputs_, rows, standard_, scratch.block);
      const Columns root = scratch.block.root_weights();
      if (range == 0) {
        double* own = sums + table_size();
        scratch.features.multiply({0, m_}, {0, m_ + 1}, own_, own);
        own[own_.sum(m_)] += dot<double>(root, root);
        own[own_.count()] += scratch.block.tally.count;
        own[own_.log_weight()] += scratch.block.tally.log_weight;
      }
      const Index stride = (rows.count | 1) * lanes;
      double* panels = scratch.targets.reserve(divide_up(piece_, lanes) * stride);
      for (Index t = 0; t < targets.count; t += piece_) {
        Strided in = y_;
        in.data += first * in.row_stride + (targets.first + t) * in.col_stride;
        in.rows = rows.count;
        in.cols = std::min(piece_, targets.count - t);
        const double* shift = &standard_.shift[m_ + targets.first + t];
        const Operand<double> packed{panels, lanes, stride};
        if (by_column_) {
          kernels().pack.to_panels(in, shift, inputs_.weights() ? root.hi : nullptr,
                                   {panels, stride});
          kernels().vectors.add_panel_sums(packed, in.cols, in.rows, root.hi,
                                           sums + (m_ + 1) * range_ + t, sums + m_ * range_ + t);
        } else {
          // The next piece of these rows, or else the same piece of the next rows.
          const Index ahead = t + piece_ < targets.count
                                  ? piece_ * in.col_stride
                                  : depth_ * in.row_stride - t * in.col_stride;
          kernels().products.sum_targets({in,
                                          shift,
                                          root.hi,
                                          inputs_.weights().has_value(),
                                          scratch.features.from(0),
                                          m_,
                                          sums + t,
                                          range_,
                                          {panels, stride},
                                          ahead});
          if (m_ <= kFusedFeatures) continue;
        }
        kernels().products.product({.a = packed,
                                    .b = scratch.features.from(0),
                                    .rows = round_up(in.cols, lanes),
                                    .cols = m_,
                                    .depth = in.rows,
                                    .c = sums + t,
                                    .c_stride = range_});
      }
    }
  }

  // Moves one range's totals to their places.
  void enter(Index range, const VecD& totals, Products<double>& products) const {
    const ProductLayout at = products.at;
    const auto [first, count] = span_of(range);
    VecD& values = products.values;
    kernels().pack.to_columns(
        {reinterpret_cast<const char*>(totals.data()), m_, count, 8 * range_, 8, false}, nullptr,
        &values[at.cross(0, m_ + first)], m_);
    values.segment(at.sum(m_ + first), count) = totals.segment(m_ * range_, count);
    values.segment(at.square(m_ + first), count) = totals.segment((m_ + 1) * range_, count);
    if (range > 0) return;
    const auto own = totals.tail(own_.size());
    values.head(m_ * m_) = own.head(m_ * m_);
    values.segment(at.sum(0), m_) = own.segment(own_.sum(0), m_);
    values.tail(3) = own.tail(3);
  }

 private:
  [[nodiscard]] Span span_of(Index range) const {
    return {range * range_, std::min(range_, y_.cols - range * range_)};
  }
  [[nodiscard]] Index table_size() const { return (m_ + 2) * range_; }

  Design inputs_;
  Strided y_;
  Rows rows_;
  const Standardisation& standard_;
  Index m_;
  ProductLayout own_;
  bool by_column_;
  Index range_;
  Index piece_;
  Index depth_;
  Index slab_;
};

}  // namespace

bool has_many_targets(const Design& design, Rows rows, const Standardisation& standard) {
  if (design.k() < std::max(blocking::kFewestManyTargets, design.m() / 2) ||
      design.m() > blocking::kTile || !design.plain() || standard.shift.size() == 0 ||
      standard.scale.size() > 0) {
    return false;
  }
  const std::optional<Strided> y = design.y().value().native(rows);
  return y && (y->row_stride == element_size(*y) || y->col_stride == element_size(*y));
}

Products<double> by_targets(const Design& design, Rows rows, const Standardisation& standard,
                            Runtime& runtime) {
  const TargetTasks tasks(design, rows, standard);
  const Index slabs = tasks.slabs();
  const Index count = slabs * tasks.ranges();
  const double cycles =
      cells(rows.count, design.k() + design.m()) * (2 + static_cast<double>(design.m()) / 8);
  const int threads = runtime.threads_for(count, cycles, 4 * cells(tasks.size(0), 1));
  std::vector<TargetTasks::Scratch> scratch(threads);
  std::vector<VecD> parts(Runtime::window(threads));
  const ProductLayout at{design.m(), design.k()};
  Products<double> products{at, VecD(at.size())};
  TreeSum<double> tree;
  runtime.in_order(
      count, threads,
      [&](Index task, int worker) {
        VecD& part = parts[task % std::ssize(parts)].setZero(tasks.size(task / slabs));
        tasks.add(task % slabs, task / slabs, scratch[worker], part.data());
      },
      [&](Index task) {
        tree.add(parts[task % std::ssize(parts)]);
        if ((task + 1) % slabs == 0)
          tasks.enter(task / slabs, std::exchange(tree, {}).total(0), products);
      });
  return products;
}

}  // namespace gramfit::detail
