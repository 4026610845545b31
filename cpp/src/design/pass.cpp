#include "design/pass.hpp"

#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

Index slab_blocks(Index blocks, double cycles_per_block, double sums) {
  const Index fewest =
      cycles_per_block < blocking::kCyclesOfASlab ? blocking::kFewestSlabBlocks : 1;
  const auto paying =
      static_cast<Index>(std::min(1e9, blocking::kCyclesPerSum * sums / cycles_per_block));
  return std::max(std::clamp(blocks / blocking::kFewestSlabs, fewest, blocking::kMostSlabBlocks),
                  std::min(paying, blocks / blocking::kFewestLongSlabs + 1));
}

}  // namespace

Pass::Pass(const Design& design, Rows rows, Index slab_blocks, Runtime& runtime, double cycles,
           double scratch, Index width)
    : scan_(design.scans(rows) ? design.scan() : nullptr),
      rows_(rows),
      block_rows_(design.block_rows()),
      slab_rows_(block_rows_ * slab_blocks),
      slabs_(divide_up(rows.count, slab_rows_)),
      width_(width),
      threads_(design.features().thread_safe() && cycles > 0
                   ? runtime.threads_for(
                         slabs_, cycles,
                         scratch + 2 * cells(block_rows_, design.row_width() + design.k()),
                         3 * scratch)
                   : 1),
      blocks_(threads_),
      runtime_(runtime),
      stage_(runtime, scan_ != nullptr ? scan_->rows() : rows.count) {}

Pass::Pass(const Design& design, Rows rows, double cycles_per_row, Runtime& runtime, double scratch)
    : Pass(design, rows,
           slab_blocks(rows.count / design.block_rows(),
                       cycles_per_row * static_cast<double>(design.block_rows()),
                       design.structured() ? scratch : 0),
           runtime, cycles_per_row * static_cast<double>(rows.count), scratch, 0) {}

Pass Pass::in_order(const Design& design, Rows rows, Runtime& runtime) {
  return {design, rows, 1, runtime, 0, 0, 0};
}

Pass Pass::scattering(const Design& design, Index width, Runtime& runtime) {
  const Index blocks =
      std::max<Index>(1, blocking::kScatteredValues / (design.block_rows() * width));
  return {design, design.all(), blocks, runtime, cells(design.all().count, 4 * width), 0, width};
}

void Pass::for_each_window(const std::function<void()>& job) {
  if (scan_ == nullptr) return job();
  if (gathered_.empty()) throw std::logic_error("a pass over a scan gathers nothing");
  const auto visit = [&](Rows window) {
    rows_ = window;
    slabs_ = divide_up(window.count, slab_rows_);
    job();
  };
  scan_->for_each_window(runtime_, visit, std::exchange(gathered_, {}));
}

void Pass::run_slab(Index slab, int worker, const Visitor& visit) {
  const Rows rows = rows_.slice(slab * slab_rows_, slab_rows_);
  for (Index first = 0; first < rows.count; first += block_rows_) {
    if (first % (blocking::kFewestSlabBlocks * block_rows_) == 0 && first > 0) runtime_.poll();
    visit({rows.slice(first, block_rows_), rows.slice(first + block_rows_, block_rows_), worker,
           blocks_[worker]});
  }
  runtime_.advance(rows.count);
}

void Pass::run(const Visitor& visit) {
  for_each_window([&] {
    runtime_.for_each(slabs_, threads_,
                      [&](Index slab, int worker) { run_slab(slab, worker, visit); });
  });
}

template <class T>
Vec<T> Pass::sum(Index size, const std::function<void(const Visit&, T*)>& visit) {
  const Index padded = size + (threads_ > 1 ? 16 : 0);  // Keeps threads off each other's lines.
  std::vector<Vec<T>> parts(Runtime::window(threads_));
  const auto part_of = [&](Index slab) -> Vec<T>& { return parts[slab % std::ssize(parts)]; };
  TreeSum<T> tree;
  Vec<T> total;
  if (scan_ != nullptr) {
    const auto write = [&] {
      return summed((total = std::move(tree).total(size)).data(), size).write();
    };
    const auto merge = [&](const Value& part) {
      summed(total.setZero(size)).merge(part);
      tree.add(total);
    };
    gathers({write, merge});
  }
  for_each_window([&] {
    runtime_.in_order(
        slabs_, threads_,
        [&](Index slab, int worker) {
          T* sums = part_of(slab).setZero(padded).data();
          run_slab(slab, worker, [&](const Visit& at) { visit(at, sums); });
        },
        [&](Index slab) { tree.add(part_of(slab)); });
  });
  total = std::move(tree).total(size);
  total.conservativeResize(size);
  return total;
}

template VecD Pass::sum(Index, const std::function<void(const Visit&, double*)>&);
template VecDd Pass::sum(Index, const std::function<void(const Visit&, Dd*)>&);

VecD Pass::scatter(Index size, const std::function<void(const Visit&, double*, double*)>& visit,
                   const std::function<void(Rows, const double*)>& merge) {
  const Index padded = round_up(size, kPad);
  std::vector<Buffer<double>> buffers(Runtime::window(threads_));
  VecD total = VecD::Zero(size);
  gathers(summed(total));
  for_each_window([&] {
    runtime_.in_order(
        slabs_, threads_,
        [&](Index slab, int worker) {
          double* sums =
              buffers[slab % std::ssize(buffers)].reserve(padded + (slab_rows_ + kPad) * width_);
          std::fill_n(sums, size, 0.0);
          double* out = sums + padded;
          run_slab(slab, worker, [&](const Visit& at) {
            visit(at, sums, std::exchange(out, out + at.rows.count * width_));
          });
        },
        [&](Index slab) {
          const double* sums = buffers[slab % std::ssize(buffers)].data();
          total += Eigen::Map<const VecD>(sums, size);
          merge(rows_.slice(slab * slab_rows_, slab_rows_), sums + padded);
        });
  });
  return total;
}

void add_by_code(const std::int32_t* codes, Index rows, const double* values, RowMajor& sums) {
  kernels().levels.add_by_code(codes, rows, values, nullptr, sums.data(), sums.cols());
}

void require_valid_rows(const Design& design, Runtime& runtime) {
  Pass::in_order(design, design.all(), runtime).sum<double>(0, [&](const Visit& at, double*) {
    design.pack_valid(at.rows, false, at.block);
  });
}

}  // namespace gramfit::detail
