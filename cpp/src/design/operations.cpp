#include "design/operations.hpp"

#include <algorithm>
#include <utility>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

const Pair* as_pairs(const Dd* values) { return reinterpret_cast<const Pair*>(values); }

void subtract_sparse_product(const SparseRows& rows, const Dd* coef, const Columns& out) {
  for (Index i = 0; i < rows.rows(); ++i) {
    if (rows.lo == nullptr) {
      double sum = 0;
      for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e)
        sum += rows.hi[e] * coef[rows.index[e]].hi;
      out.hi[i] -= sum;
      continue;
    }
    Dd rest(out.hi[i], out.lo[i]);
    for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e)
      rest -= rows.value(e) * coef[rows.index[e]];
    out.hi[i] = rest.hi;
    out.lo[i] = rest.lo;
  }
}

void add_sparse_transposed_product(const SparseRows& rows, const Columns& column, Dd* sums) {
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e) {
      sums[rows.index[e]] += column.lo != nullptr ? rows.value(e) * Dd(column.hi[i], column.lo[i])
                                                  : Dd(rows.hi[e] * column.hi[i]);
    }
  }
}

}  // namespace

void subtract_product(const Design& design, const Block& block, const Dd* coef, const Columns& out,
                      std::optional<Span> support) {
  if (design.sparse()) return subtract_sparse_product(block.sparse, coef, out);
  const Span used = support.value_or(Span{0, design.m()});
  for (const auto& [features, column] : design.dense_runs()) {
    const Index first = std::max(features.first, used.first);
    const Index end = std::min(features.first + features.count, used.first + used.count);
    if (first >= end) continue;
    kernels().vectors.subtract_combination(
        columns(block.z, column + first - features.first, end - first), as_pairs(coef + first),
        out);
  }
  for (Index b = 0; b < design.band_count(); ++b) {
    kernels().bands.subtract_product(block.bands[b], as_pairs(coef + design.band(b).span.first),
                                     out);
  }
}

void add_transposed_product(const Design& design, const Block& block, const Columns& column,
                            Dd* sums) {
  if (design.sparse()) return add_sparse_transposed_product(block.sparse, column, sums);
  for (const Design::DenseRun& run : design.dense_runs()) {
    for (Index j = 0; j < run.features.count; ++j) {
      const Pair sum = kernels().vectors.dot(column, columns(block.z, run.column + j));
      sums[run.features.first + j] += Dd(sum.hi, sum.lo);
    }
  }
  for (Index b = 0; b < design.band_count(); ++b) {
    const BandedRows& band = block.bands[b];
    kernels().bands.scatter(
        {.scalars = {band.hi, column.lo != nullptr ? band.lo : nullptr, band.stride},
         .scalar_step = 1,
         .count = band.count,
         .vectors = {column.hi, column.lo, 1},
         .length = 1,
         .major = band.first,
         .major_step = 1,
         .minor = nullptr,
         .offsets = band.offsets,
         .rows = band.rows,
         .sums = reinterpret_cast<double*>(sums + design.band(b).span.first)});
  }
}

Standardisation standardisation_of(const Design& design, const VecDd& mean, const VecD& unit) {
  Standardisation standard{design.shift_near(mean.cast<double>()), {}};
  if ((unit.array() != 1).any()) {
    standard.scale.setOnes(unit.size() + 1);
    standard.scale.head(unit.size()) = unit.cwiseInverse();
  }
  return standard;
}

VecDd remaining_mean(const Standardisation& standard, const VecDd& mean, const VecD& unit) {
  VecDd rest(mean.size());
  for (Index j = 0; j < rest.size(); ++j)
    rest[j] = scaled(mean[j] - standard.shift[j], 1 / unit[j]);
  return rest;
}

void rows_to_columns(const double* rows, Index length, const Columns& out) {
  kernels().pack.to_columns(
      {reinterpret_cast<const char*>(rows), out.rows, out.cols, 8 * length, 8, false}, nullptr,
      out.hi, out.stride);
}

BlockMultiplier::BlockMultiplier(const Design& design, const MatDd& matrix, const VecDd& offset,
                                 bool extended)
    : design_(design), cols_(matrix.cols()), extended_(extended), negated_offset_(-offset) {
  if (extended || cols_ < kManyColumns) {
    negated_ = -matrix;
  } else {
    const MatD rounded = matrix.cast<double>();
    panels_.emplace(rounded);
    if (design.structured())
      table_.setZero(matrix.rows(), round_up(cols_, kPad)).leftCols(cols_) = rounded;
  }
}

double BlockMultiplier::cycles_per_row() const {
  return cells(design_.row_width() + 2, cols_ + 8) / (extended_ ? 1 : 8) +
         20 * static_cast<double>(design_.band_count());
}

Columns BlockMultiplier::operator()(const Block& block, Scratch& scratch, Ahead ahead) const {
  const Columns out = lay_out(scratch.result, block.z, cols_, extended_);
  const auto add_offset = [&](Index c) {
    if (negated_offset_[c].hi == 0) return;
    kernels().vectors.subtract_combination(block.root_weights(), as_pairs(&negated_offset_[c]),
                                           columns(out, c));
  };
  if (!panels_) {
    clear_low_parts(out);
    for (Index c = 0; c < cols_; ++c) {
      std::fill_n(columns(out, c).hi, out.rows, 0.0);
      subtract_product(design_, block, negated_.data() + c * negated_.rows(), columns(out, c));
      add_offset(c);
    }
    return out;
  }
  const Index length = table_.cols();
  if (design_.structured()) {
    Eigen::Map<VecD> sum(scratch.rows.reserve(out.rows * length), out.rows * length);
    if (design_.sparse()) {
      const SparseRows& rows = block.sparse;
      sum.setZero();
      for (Index i = 0; i < rows.rows(); ++i) {
        for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e)
          sum.segment(i * length, length) += rows.hi[e] * table_.row(rows.index[e]).transpose();
      }
    }
    for (Index b = 0; b < design_.band_count(); ++b) {
      double* part = b == 0 ? sum.data() : scratch.turned.reserve(sum.size());
      kernels().bands.times_table(block.bands[b], 1, &table_(design_.band(b).span.first, 0), length,
                                  part);
      if (b > 0) sum += Eigen::Map<VecD>(part, sum.size());
    }
    rows_to_columns(sum.data(), length, out);
  }
  Update update = design_.structured() ? Update::add : Update::assign;
  for (const Design::DenseRun& run : design_.dense_runs()) {
    if (run.features.count == 0) continue;
    multiply_columns(columns(block.z, run.column, run.features.count),
                     panels_->operand(run.features.first), out, std::exchange(update, Update::add),
                     std::exchange(ahead, {}));
  }
  for (Index c = 0; c < cols_; ++c) add_offset(c);
  return out;
}

}  // namespace gramfit::detail
