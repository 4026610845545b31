#include "tuning/leverage_table.hpp"

#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kLargestTable = 4e6;  // 32 MB

Index pairs_of(Index width) { return width * (width + 1) / 2; }

}  // namespace

bool LeverageTable::pays(const Design& design, Index rank, Index count) {
  const Index pairs = pairs_of(design.row_width() + 1);
  return design.band_count() == 1 && pairs < rank &&
         cells(design.band(0).span.count * pairs, count + kPad) < kLargestTable;
}

LeverageTable::LeverageTable(const Design& design, const MatD& directions, const MatD& factors,
                             Runtime& runtime)
    : width_(design.row_width() + 1),
      cols_(factors.cols() + 1),
      offsets_(first_indices(pairs_of(width_))) {
  const BoundTerm& band = design.band(0);
  const Index count = std::ssize(offsets_);
  const Index cell_count = band.span.count - band.stencil.back();
  Indices features = band.stencil;
  for (const Design::DenseRun& run : design.dense_runs()) {
    for (Index j = 0; j < run.features.count; ++j) features.push_back(run.features.first + j);
  }
  features.push_back(design.m());
  const MatD turned = directions.transpose();
  table_.setZero(cell_count * count, round_up(cols_, kPad));
  runtime.for_each(
      cell_count, runtime.threads_for(cell_count, cells(table_.size(), turned.rows()) / 4),
      [&](Index cell, int) {
        const auto direction = [&](Index a) {
          return turned.col(features[a] +
                            (a < std::ssize(band.stencil) ? band.span.first + cell : 0));
        };
        auto own = table_.middleRows(cell * count, count);
        MatD products(turned.rows(), count);
        for (Index a = 0, pair = 0; a < width_; ++a) {
          own(pair, cols_ - 1) = static_cast<double>(width_) * direction(a).squaredNorm();
          for (Index b = a; b < width_; ++b)
            products.col(pair++) = (a == b ? 1.0 : 2.0) * direction(a).cwiseProduct(direction(b));
        }
        own.leftCols(cols_ - 1) = product(products.transpose(), factors, runtime);
      });
}

Columns LeverageTable::operator()(const Block& block, Scratch& scratch) const {
  const BandedRows& band = block.bands[0];
  const Index count = std::ssize(offsets_);
  double* pairs = scratch.pairs.reserve(band.rows * count + width_);
  double* row = pairs + band.rows * count;
  double* next = pairs;
  for (Index i = 0; i < band.rows; ++i) {
    for (Index r = 0; r < band.count; ++r) row[r] = band.hi[i * band.stride + r];
    for (Index j = 0; j < block.dense; ++j) row[band.count + j] = columns(block.z, j).hi[i];
    row[width_ - 1] = block.root_weights().hi[i];
    for (Index a = 0; a < width_; ++a) {
      const double value = row[a];
      for (Index b = a; b < width_; ++b) *next++ = value * row[b];
    }
  }
  double* rows = scratch.rows.reserve(band.rows * table_.cols());
  kernels().bands.times_table(
      {band.first, pairs, nullptr, count, band.rows, count, offsets_.data()}, count, table_.data(),
      table_.cols(), rows);
  const Columns out = lay_out(scratch.result, block.z, cols_, false);
  rows_to_columns(rows, table_.cols(), out);
  return out;
}

}  // namespace gramfit::detail
