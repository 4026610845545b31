#include "gram/sparse_products.hpp"

#include "design/pass.hpp"

namespace gramfit::detail {

// For each feature: its products with the targets and the roots, and with the features up to it.
class TriangleOfSums {
 public:
  TriangleOfSums(Index m, Index k) : side_(k + 1), sums_(start(m), 2) {}

  [[nodiscard]] Index side() const { return side_; }
  Dd* column(Index j) { return reinterpret_cast<Dd*>(sums_.data()) + start(j); }

 private:
  [[nodiscard]] Index start(Index j) const { return j * (j + 1) / 2 + j * side_; }

  Index side_;
  Matrix sums_;
};

namespace {

constexpr Index kSampledRows = 1024;

// Nothing bounds how many terms fall on one sum, so even in double its roundings are gathered.
void add_product(Dd& sum, double a, double b) {
  const double term = a * b;
  const double next = sum.hi + term;
  sum = {next, sum.lo + ((sum.hi - next) + term)};
}
void add_product(Dd& sum, Dd a, Dd b) { sum += a * b; }

template <class T>
void add_block(const Block& block, Index first, Index end, TriangleOfSums& table) {
  const SparseRows& rows = block.sparse;
  const std::int32_t* index = rows.index;
  const auto value = [](const double* hi, const double* lo, Index at) {
    if constexpr (kExtended<T>) {
      return Dd(hi[at], lo[at]);
    } else {
      return hi[at];
    }
  };
  for (Index i = 0; i < rows.rows(); ++i) {
    const Index start = rows.starts[i];
    for (Index b = start; b < rows.starts[i + 1] && index[b] < end; ++b) {
      if (index[b] < first) continue;
      const T own = value(rows.hi, rows.lo, b);
      Dd* sums = table.column(index[b]);
      for (Index t = 0; t < table.side(); ++t)
        add_product(*sums++, own, value(block.z.hi, block.z.lo, t * block.z.stride + i));
      for (Index a = start; a <= b; ++a)
        add_product(sums[index[a]], own, value(rows.hi, rows.lo, a));
    }
  }
}

// Where each thread's columns start, and the end, so that a sample of rows gives each the same
// work.
Indices share_columns(const Design& design, Rows rows, int threads) {
  if (threads == 1) return {0, design.m()};
  const Indices sample = sample_rows(rows, kSampledRows);
  SparseRows stored;
  design.x().sparse()->load({0, std::ssize(sample), sample.data()}, false, stored);
  Indices work(design.m());
  for (Index i = 0; i < stored.rows(); ++i) {
    for (Index e = stored.starts[i]; e < stored.starts[i + 1]; ++e)
      work[stored.index[e]] += e - stored.starts[i] + design.k() + 2;
  }
  std::partial_sum(work.begin(), work.end(), work.begin());
  Indices bounds;
  for (int part = 0; part < threads; ++part)
    bounds.push_back(std::ranges::lower_bound(work, work.back() * part / threads) - work.begin());
  bounds.push_back(design.m());
  return bounds;
}

}  // namespace

template <class T>
Products<T> sum_sparse_products(const Design& design, Rows rows, const Standardisation& standard,
                                Runtime& runtime) {
  const ProductLayout at{design.m(), design.k()};
  TriangleOfSums table(at.m, at.k);
  VecDd tail = VecDd::Zero(at.size() - at.tail());
  const Index width = design.row_width();
  // Each thread reads every row, which only enough arithmetic pays for.
  const int threads =
      runtime.threads_for(width / 2 + 1, 2 * cells(rows.count, width * (width + at.k)));
  const Indices bounds = share_columns(design, rows, threads);
  runtime.for_each(threads, threads, [&](Index part, int) {
    Block block;
    for (Index first = 0; first < rows.count; first += design.block_rows()) {
      runtime.poll();
      const Rows some = rows.slice(first, design.block_rows());
      design.pack(some, standard, kExtended<T>, block);
      add_block<T>(block, bounds[part], bounds[part + 1], table);
      if (part > 0) continue;
      add_tail(block, at.k, tail.data());
      runtime.advance(some.count);
    }
  });
  Products<T> all{at, Vec<T>::Zero(at.size())};
  all.values.tail(tail.size()) = tail.cast<T>();
  const auto total = [](Dd sum) { return static_cast<T>(Dd::sum(sum.hi, sum.lo)); };
  for (Index j = 0; j < at.m; ++j) {
    const Dd* sums = table.column(j);
    for (Index t = 0; t <= at.k; ++t) all.values[at.cross(j, at.m + t)] = total(*sums++);
    for (Index i = 0; i <= j; ++i) all.values[at.cross(i, j)] = total(sums[i]);
  }
  return all;
}

template Products<double> sum_sparse_products(const Design&, Rows, const Standardisation&,
                                              Runtime&);
template Products<Dd> sum_sparse_products(const Design&, Rows, const Standardisation&, Runtime&);

}  // namespace gramfit::detail
