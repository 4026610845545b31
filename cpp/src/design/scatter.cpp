#include "design/scatter.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {

Scatterer::Scatterer(const Design& design, Index width, Runtime& runtime)
    : all_(design.all()),
      width_(width),
      block_rows_(design.block_rows()),
      slab_rows_(block_rows_ *
                 std::max<Index>(1, blocking::kScatteredValues / (block_rows_ * width))),
      threads_(
          design.features().thread_safe()
              ? runtime.threads_for(divide_up(all_.count, slab_rows_), cells(all_.count, 4 * width))
              : 1),
      runtime_(runtime) {}

void Scatterer::run(const std::function<void(Rows, Block&, int, double*)>& prepare,
                    const std::function<void(Rows, const double*)>& add) {
  std::vector<Block> blocks(threads_);
  std::vector<Buffer<double>> buffers(Runtime::window(threads_));
  const Runtime::Stage stage(runtime_, all_.count);
  runtime_.in_order(
      divide_up(all_.count, slab_rows_), threads_,
      [&](Index slab, int worker) {
        const Rows rows = all_.slice(slab * slab_rows_, slab_rows_);
        double* out = buffers[slab % std::ssize(buffers)].reserve((slab_rows_ + kPad) * width_);
        for (Index first = 0; first < rows.count; first += block_rows_)
          prepare(rows.slice(first, block_rows_), blocks[worker], worker, out + first * width_);
        runtime_.advance(rows.count);
      },
      [&](Index slab) {
        add(all_.slice(slab * slab_rows_, slab_rows_), buffers[slab % std::ssize(buffers)].data());
      });
}

void add_by_code(const std::int32_t* codes, Index rows, const double* values, RowMajor& sums) {
  constexpr Index kAhead = 8;
  const Index width = sums.cols();
  for (Index i = 0; i < rows; ++i) {
    if (i + kAhead < rows && codes[i + kAhead] >= 0) {
      const double* later = sums.data() + codes[i + kAhead] * width;
      for (Index j = 0; j < width + kPad - 1; j += kPad)
        __builtin_prefetch(later + std::min(j, width - 1), 1);
    }
    if (codes[i] >= 0)
      Eigen::Map<VecD>(sums.data() + codes[i] * width, width) +=
          Eigen::Map<const VecD>(values + i * width, width);
  }
}

}  // namespace gramfit::detail
