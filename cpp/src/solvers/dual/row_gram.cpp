#include "solvers/dual/row_gram.hpp"

#include "algebra/panels.hpp"
#include "design/tiles.hpp"

namespace gramfit::detail {
namespace {

// One strip as the operand of an outer-product kernel.
template <class Scalar>
class alignas(kCacheLine) PackedStrip {
 public:
  // The strip is read in narrow pieces, which stay in cache until they are packed.
  void pack(Index rows, Index first, Index depth, const StripReader& read) {
    const Index width = kernels().lanes * static_cast<Index>(8 / sizeof(Stored));
    const Index stride = (depth | 1) * width;
    const Index size = divide_up(rows, width) * stride;
    Stored* out = panels_.reserve(kExtended<Scalar> ? 2 * size : size);
    operand_ = {out, width, stride, kExtended<Scalar> ? out + size : nullptr};
    depth_ = depth;
    for (Index k = 0; k < depth; k += blocking::kWidePiece) {
      const Columns piece = lay_out(piece_, padded_columns(rows),
                                    std::min(blocking::kWidePiece, depth - k), kExtended<Scalar>);
      read(first + k, piece);
      Strided in{
          reinterpret_cast<const char*>(piece.hi), piece.cols, rows, 8 * piece.stride, 8, false};
      to_panels<Stored>(in, nullptr, nullptr, {out + k * width, stride});
      in.data = reinterpret_cast<const char*>(piece.lo);
      if (kExtended<Scalar>)
        to_panels<Stored>(in, nullptr, nullptr, {out + size + k * width, stride});
    }
  }

  // Adds to these rows and columns of an n × n matrix.
  template <class T>
  void multiply(Span down, Span across, T* sums, Index n) const {
    multiply_panels<Scalar>({.a = operand_from(operand_, down.first),
                             .b = operand_from(operand_, across.first),
                             .rows = down.count,
                             .cols = across.count,
                             .depth = depth_,
                             .c = reinterpret_cast<double*>(sums + across.first * n + down.first),
                             .c_stride = n,
                             .upper = true,
                             .diagonal = across.first - down.first});
  }

 private:
  using Stored = StoredAs<Scalar>;

  Buffer<double> piece_;
  Buffer<Stored> panels_;
  Operand<Stored> operand_{};
  Index depth_ = 0;
};

// Threads take runs of strips, each with a matrix of its own.
template <class Scalar, class T>
Vec<T> strips_apart(Index n, Index cols, const StripReader& read, Runtime& runtime) {
  const Index strip = std::clamp(round_up(cols / 8, kPad), blocking::kWidePiece, blocking::kDepth);
  const Index run = strip * std::clamp<Index>(cols / (strip * 8), 1, blocking::kMostSlabBlocks);
  const Index tasks = divide_up(cols, run);
  const int threads = runtime.threads_for(
      tasks, cells(n * (n + 32), cols) / (kExtended<T> ? 2 : 16), 2 * cells(n, n + 2 * strip));
  std::vector<Vec<T>> parts(Runtime::window(threads));
  std::vector<PackedStrip<Scalar>> packed(threads);
  TreeSum<T> tree;
  runtime.in_order(
      tasks, threads,
      [&](Index task, int worker) {
        T* sums = parts[task % std::ssize(parts)].setZero(n * n).data();
        for (Index first = task * run; first < std::min(cols, (task + 1) * run); first += strip) {
          runtime.poll();
          packed[worker].pack(n, first, std::min(strip, cols - first), read);
          packed[worker].multiply({0, n}, {0, n}, sums, n);
        }
      },
      [&](Index task) { tree.add(parts[task % std::ssize(parts)]); });
  return std::move(tree).total(n * n);
}

// Threads pack a batch of strips together, then take tiles of one shared matrix.
template <class Scalar, class T>
Vec<T> strips_together(Index n, Index cols, const StripReader& read, Runtime& runtime) {
  const std::vector<std::pair<Span, Span>> tiles = upper_tiles(n, n);
  const Index strips = divide_up(cols, blocking::kDepth);
  const Index batch = shared_batch(n * static_cast<Index>(sizeof(Scalar)));
  const int threads = runtime.threads_for(std::ssize(tiles), cells(n * n, blocking::kDepth) / 16);
  std::vector<PackedStrip<Scalar>> packed(batch);
  return sum_batches<Scalar, T>(n * n, strips, batch, [&](Index first, Index count, Vec<T>& sums) {
    runtime.for_each(count, threads, [&](Index b, int) {
      const Index column = (first + b) * blocking::kDepth;
      packed[b].pack(n, column, std::min(blocking::kDepth, cols - column), read);
    });
    runtime.for_each(std::ssize(tiles), threads, [&](Index t, int) {
      for (Index b = 0; b < count; ++b)
        packed[b].multiply(tiles[t].first, tiles[t].second, sums.data(), n);
    });
  });
}

}  // namespace

template <class Scalar, class T>
Mat<T> row_gram(Index rows, Index cols, const StripReader& read, Runtime& runtime) {
  const auto route =
      rows <= blocking::kWideRowsApart ? strips_apart<Scalar, T> : strips_together<Scalar, T>;
  Vec<T> sums = route(rows, cols, read, runtime);
  return Eigen::Map<Mat<T>>(sums.data(), rows, rows);
}

template MatD row_gram<float>(Index, Index, const StripReader&, Runtime&);
template MatD row_gram<double>(Index, Index, const StripReader&, Runtime&);
template MatDd row_gram<Dd>(Index, Index, const StripReader&, Runtime&);

}  // namespace gramfit::detail
