#include "gram/banded_products.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {

BandedProducts::BandedProducts(const Design& design) : design_(design) {
  if (design.band_count() == 0) return;
  for (const Design::DenseRun& run : design.dense_runs()) {
    for (Index j = 0; j < run.features.count; ++j) dense_columns_.push_back(run.features.first + j);
  }
  for (Index t = 0; t <= design.k(); ++t) dense_columns_.push_back(design.m() + t);
  const auto count = [&](Index b) { return design.band(b).stencil.size(); };
  for (Index b = 0; b < design.band_count(); ++b) {
    add_part(b, b);
    // The side with more values goes along the vectors.
    dense_columns_.size() <= count(b) ? add_part(kDense, b) : add_part(b, kDense);
    for (Index a = 0; a < b; ++a) count(a) <= count(b) ? add_part(a, b) : add_part(b, a);
  }
}

Index BandedProducts::cells_of(Index band) const {
  return design_.band(band).span.count - design_.band(band).stencil.back();
}

// Sums that depend on one band's cell alone are kept by cell. Others are kept by the feature of the
// scalars, and then by the cell of the vectors if those have one.
void BandedProducts::add_part(Index scalars, Index vectors) {
  const Index length = BandStorage::stride_for(std::ssize(columns_of(vectors, 0)));
  Part part{scalars, vectors, length, 0, {}, size_};
  const bool by_cell = scalars == kDense || scalars == vectors;
  const Index row = by_cell || vectors == kDense ? length : length * cells_of(vectors);
  part.offsets =
      by_cell ? first_indices(std::ssize(columns_of(scalars, 0))) : design_.band(scalars).stencil;
  for (Index& offset : part.offsets) offset *= row;
  part.major_step = by_cell ? row * std::ssize(part.offsets) : row;
  size_ += round_up(
      part.major_step * (by_cell ? cells_of(vectors) : design_.band(scalars).span.count), kBandPad);
  parts_.push_back(std::move(part));
}

// The columns of [Φ T 1] that one side's values belong to.
Indices BandedProducts::columns_of(Index side, Index cell) const {
  if (side == kDense) return dense_columns_;
  Indices result = design_.band(side).stencil;
  for (Index& column : result) column += design_.band(side).span.first + cell;
  return result;
}

double BandedProducts::cycles_per_row() const {
  double cycles = 20 * static_cast<double>(design_.band_count());
  for (const Part& part : parts_)
    cycles += 3 * cells(std::ssize(part.offsets), divide_up(part.length, kBandPad));
  return cycles;
}

void BandedProducts::add(const Block& block, Scratch& scratch, double* sums) const {
  const Columns& z = block.z;
  std::optional<Scatter::Values> dense_rows;
  const auto turned = [&](Index length) {
    if (dense_rows) return *dense_rows;
    const Index size = z.rows * length;
    double* out = scratch.rows.reserve(2 * size);
    for (double* plane : {z.hi, z.lo}) {
      if (plane == nullptr) continue;
      double* to = plane == z.hi ? out : out + size;
      if (length > z.cols) std::fill_n(to, size, 0.0);
      kernels().pack.to_columns(
          {reinterpret_cast<const char*>(plane), z.cols, z.rows, 8 * z.stride, 8, false}, nullptr,
          to, length);
    }
    return dense_rows.emplace(Scatter::Values{out, z.lo != nullptr ? out + size : nullptr, length});
  };
  const auto values = [&](Index b) {
    return Scatter::Values{block.bands[b].hi, block.bands[b].lo, block.bands[b].stride};
  };
  for (const Part& part : parts_) {
    const bool dense = part.scalars == kDense;
    const bool two_bands = !dense && part.vectors != kDense && part.vectors != part.scalars;
    kernels().bands.scatter({
        .scalars = dense ? Scatter::Values{z.hi, z.lo, 1} : values(part.scalars),
        .scalar_step = dense ? z.stride : 1,
        .count = std::ssize(part.offsets),
        .vectors = part.vectors == kDense ? turned(part.length) : values(part.vectors),
        .length = part.length,
        .major = block.bands[dense ? part.vectors : part.scalars].first,
        .major_step = part.major_step,
        .minor = two_bands ? block.bands[part.vectors].first : nullptr,
        .offsets = part.offsets.data(),
        .rows = z.rows,
        .sums = sums + 2 * part.first,
    });
  }
}

template <class T>
Products<T> BandedProducts::expand(const Products<T>& dense, const double* sums) const {
  Products<T> all{{design_.m(), design_.k()}, {}};
  all.values.resize(all.at.size());
  prefer_large_pages(all.values.data(), all.values.size() * sizeof(T));
  all.values.setZero();
  const Index tail = all.at.size() - all.at.tail();
  all.values.tail(tail) = dense.values.tail(tail);
  for (Index j = 0; j < std::ssize(dense_columns_); ++j) {
    for (Index i = 0; i < std::min(j + 1, dense.at.m); ++i) {
      all.values[all.at.cross(dense_columns_[i], dense_columns_[j])] = dense.cross(i, j);
    }
  }
  for (const Part& part : parts_) {
    const bool square = part.scalars == part.vectors;
    // Adds the sums from `first` on, which are those of column i with each of `across`.
    const auto add_row = [&](Index i, const Indices& across, Index cell, Index first) {
      const double* pair = sums + 2 * (part.first + first);
      for (std::size_t c = 0; c < across.size(); ++c, pair += 2) {
        const Index j = across[c] + cell;
        if (square && j < i) continue;
        all.values[all.at.cross(std::min(i, j), std::max(i, j))] +=
            static_cast<T>(Dd::sum(pair[0], pair[1]));
      }
    };
    const Indices down = columns_of(part.scalars, 0);
    const Indices across = columns_of(part.vectors, 0);
    const Index count = part.vectors == kDense ? 1 : cells_of(part.vectors);
    if (square || part.scalars == kDense) {
      for (Index cell = 0; cell < count; ++cell) {
        for (std::size_t r = 0; r < down.size(); ++r)
          add_row(down[r] + (square ? cell : 0), across, cell,
                  cell * part.major_step + part.offsets[r]);
      }
      continue;
    }
    const Span span = design_.band(part.scalars).span;
    for (Index i = 0; i < span.count; ++i) {
      for (Index cell = 0; cell < count; ++cell)
        add_row(span.first + i, across, cell, i * part.major_step + cell * part.length);
    }
  }
  return all;
}

template Products<double> BandedProducts::expand(const Products<double>&, const double*) const;
template Products<Dd> BandedProducts::expand(const Products<Dd>&, const double*) const;

}  // namespace gramfit::detail
