#include "gram/products.hpp"

#include "design/tiles.hpp"
#include "gram/banded_products.hpp"
#include "gram/many_targets.hpp"
#include "gram/panels.hpp"
#include "gram/sparse_products.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// add_tail() for a block some of whose targets are only in its panels.
template <class Scalar, class T>
void add_tail(const Block& block, const PanelBlock<Scalar>& panels, Index k, T* tail) {
  const Span direct = panels.direct_targets();
  add_tail(block, k, tail, direct);
  if constexpr (std::is_same_v<Scalar, double>) {
    if (direct.count == 0) return;
    const ProductLayout at{0, k};
    kernels().vectors.add_panel_sums(panels.from(block.dense + direct.first), direct.count,
                                     panels.depth(), block.root_weights().hi,
                                     tail + at.square(direct.first), tail + at.sum(direct.first));
  }
}

template <class Scalar>
double cycles_per_row(const Design& design) {
  const double products = cells(design.dense() + 2, design.dense() / 2 + design.k() + 1);
  return products / (kExtended<Scalar> ? 1 : 8) +
         2 * static_cast<double>(design.dense() + design.k());
}

// Whether few_gram can read this design.
bool has_few_columns(const Design& design, Rows rows, const Standardisation& standard) {
  if (design.m() > kernels().lanes || design.k() != 1 || design.weights() || !design.plain() ||
      standard.shift.size() == 0 || standard.scale.size() > 0) {
    return false;
  }
  const std::optional<Strided> x = design.x().native(rows);
  const std::optional<Strided> y = design.y()->native(rows);
  return x && y && y->single == x->single && y->row_stride == element_size(*y) &&
         (x->row_stride == element_size(*x) || x->col_stride == element_size(*x));
}

void add_few(const Design& design, Rows rows, const Standardisation& standard, double* sums) {
  const ProductLayout at{design.m(), 1};
  const Index y = at.m;
  kernels().products.few_gram(
      *design.x().native(rows), design.y()->native(rows)->data, standard.shift.data(),
      {sums, sums + at.cross(0, y), sums + at.sum(0), sums + at.square(y), sums + at.sum(y)});
  sums[at.sum(y + 1)] += static_cast<double>(rows.count);
  sums[at.count()] += static_cast<double>(rows.count);
}

// Threads take slabs of rows, each with sums of its own: the dense columns', then the bands'.
template <class Scalar, class T>
Products<T> by_rows(const Design& design, Rows rows, const Standardisation& standard,
                    Runtime& runtime) {
  const ProductLayout at{design.dense(), design.k()};
  const BandedProducts banded(design);
  constexpr Index kDoubles = kExtended<T> ? 2 : 1;
  const Index first_banded = round_up(at.size(), kPad);
  const Index size = banded.size() > 0 ? first_banded + 2 * banded.size() / kDoubles : at.size();
  require_memory(4 * cells(kDoubles, size), "the products of ", design.m(), " terms");
  const bool narrow = std::is_same_v<Scalar, double> && at.m <= blocking::kNarrowFeatures &&
                      at.m + at.k <= blocking::kNarrowColumns;
  const bool few = narrow && has_few_columns(design, rows, standard);
  Pass pass(design, rows, cycles_per_row<Scalar>(design) / (few ? 2 : 1) + banded.cycles_per_row(),
            runtime, cells(kDoubles, size));
  std::vector<PanelBlock<Scalar>> panels(narrow ? 0 : pass.threads());
  std::vector<BandedProducts::Scratch> scratch(banded.size() > 0 ? pass.threads() : 0);
  const auto add_dense = [&](const Visit& visit, T* sums) {
    Block& block = visit.block;
    if (few && visit.rows.count % kPad == 0)
      return add_few(design, visit.rows, standard, reinterpret_cast<double*>(sums));
    if (narrow) {
      design.pack(visit.rows, standard, false, block);
      if (at.m > 0)
        kernels().products.narrow_gram(block.z, at.m, reinterpret_cast<double*>(sums),
                                       design.ahead(visit.next, block));
      add_tail(block, at.k, sums + at.tail());
    } else {
      PanelBlock<Scalar>& own = panels[visit.worker];
      own.pack(design, visit.rows, standard, block);
      own.multiply({0, at.m}, {0, at.m + at.k + 1}, at, sums, design.ahead(visit.next, block));
      add_tail(block, own, at.k, sums + at.tail());
    }
  };
  // A slab with bands may be too long for plain sums, so the dense ones join it a few blocks at a
  // time. The bands' own are scattered into memory that starts on a cache line.
  struct alignas(kCacheLine) Pending {
    Buffer<double> storage;
    double* scattered = nullptr;
    Vec<T> sums;
    Index blocks = 0;
  };
  std::vector<Pending> pending(scratch.size());
  Products<T> dense{at, pass.sum<T>(size, [&](const Visit& visit, T* sums) {
                      if (banded.size() == 0) return add_dense(visit, sums);
                      Pending& own = pending[visit.worker];
                      if (own.blocks++ == 0) own.sums.setZero(at.size() + 2 * kPad);
                      add_dense(visit, own.sums.data());
                      if (own.scattered == nullptr)
                        std::fill_n(own.scattered = own.storage.reserve(2 * banded.size()),
                                    2 * banded.size(), 0.0);
                      banded.add(visit.block, scratch[visit.worker], own.scattered);
                      if (visit.next.count == 0)
                        std::copy_n(std::exchange(own.scattered, nullptr), 2 * banded.size(),
                                    reinterpret_cast<double*>(sums + first_banded));
                      if (own.blocks < blocking::kMostSlabBlocks && visit.next.count > 0) return;
                      Eigen::Map<Vec<T>>(sums, at.size()) += own.sums.head(at.size());
                      own.blocks = 0;
                    })};
  if (banded.size() == 0) return dense;
  const Vec<T> totals = std::move(dense.values);
  dense.values = totals.head(at.size());
  return banded.expand(dense, reinterpret_cast<const double*>(totals.data() + first_banded));
}

// Threads pack a batch of blocks together, then take tiles of one shared matrix of sums.
template <class Scalar, class T>
Products<T> by_tiles(const Design& design, Rows rows, const Standardisation& standard,
                     Runtime& runtime) {
  const Index m = design.m();
  const Index k = design.k();
  const ProductLayout at{m, k};
  const Index size = at.size();
  const Index tail = at.tail();
  const std::vector<std::pair<Span, Span>> tiles = upper_tiles(m, m + k + 1);
  const Index batch = shared_batch((m + k) * static_cast<Index>(sizeof(Scalar)));
  const double cycles = cycles_per_row<Scalar>(design) *
                        static_cast<double>(std::min(rows.count, batch * blocking::kRows));
  const int threads = runtime.threads_for(std::ssize(tiles), cycles);
  const int packers =
      design.features().thread_safe() ? static_cast<int>(std::min<Index>(threads, batch)) : 1;
  std::vector<PanelBlock<Scalar>> panels(batch);
  std::vector<Block> blocks(packers);
  Mat<T> tails(size - tail, batch);
  const auto add = [&](Index first, Index count, Vec<T>& sums) {
    tails.setZero();
    runtime.for_each(count, packers, [&](Index b, int worker) {
      panels[b].pack(design, rows.slice((first + b) * blocking::kRows, blocking::kRows), standard,
                     blocks[worker]);
      add_tail(blocks[worker], panels[b], k, &tails(0, b));
    });
    runtime.for_each(std::ssize(tiles), threads, [&](Index t, int) {
      for (Index b = 0; b < count; ++b)
        panels[b].multiply(tiles[t].first, tiles[t].second, at, sums.data());
    });
    for (Index b = 0; b < count; ++b) sums.tail(size - tail) += tails.col(b);
    runtime.advance(count * blocking::kRows);
  };
  return {at, sum_batches<Scalar, T>(size, divide_up(rows.count, blocking::kRows), batch, add)};
}

}  // namespace

template <class Scalar, class T>
Products<T> sum_products(const Design& design, Rows rows, const Standardisation& standard,
                         Runtime& runtime) {
  const Index m = design.m();
  const Index k = design.k();
  require_memory((kExtended<T> ? 8 : 4) * cells(m, m + k), "the Gram matrix of ", m, " terms");
  const Runtime::Stage stage(runtime, rows.count);
  if (design.sparse()) return sum_sparse_products<T>(design, rows, standard, runtime);
  if constexpr (std::is_same_v<Scalar, double>) {
    if (has_many_targets(design, rows, standard))
      return by_targets(design, rows, standard, runtime);
  }
  // Few rows make too few slabs to share out.
  const bool shared =
      cells(m, m + k) >= cells(blocking::kSharedFeatures, blocking::kSharedFeatures) ||
      (m > blocking::kTile && rows.count < 32 * blocking::kRows);
  if (shared && design.band_count() == 0)
    return by_tiles<Scalar, T>(design, rows, standard, runtime);
  return by_rows<Scalar, T>(design, rows, standard, runtime);
}

template Products<double> sum_products<float>(const Design&, Rows, const Standardisation&,
                                              Runtime&);
template Products<double> sum_products<double>(const Design&, Rows, const Standardisation&,
                                               Runtime&);
template Products<Dd> sum_products<Dd>(const Design&, Rows, const Standardisation&, Runtime&);

}  // namespace gramfit::detail
