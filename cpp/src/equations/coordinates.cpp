#include "equations/coordinates.hpp"

#include <algorithm>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "algebra/pivoted_qr.hpp"
#include "runtime/random.hpp"

namespace gramfit::detail {
namespace {

// The raw coefficients can lose the square of the map's largest entry to cancellation. Up to here
// that leaves a covariance in double its digits.
constexpr double kLargestHarmlessEntry = 1e3;
constexpr double kLeftOver = 1e-13;

// A combination of the features that is 1 in every row of the data, such as the caller's own ones
// or dummies. It leaves out the columns that an origin has moved. Empty if there is none.
VecDd constant_in_data(const Sums<Dd>& sums, const VecDd& at_zero, Runtime& runtime) {
  Indices kept;
  for (Index j = 0; j < sums.m(); ++j) {
    if (at_zero[j].hi == 0) kept.push_back(j);
  }
  VecD size(kept.size());
  for (Index j = 0; j < size.size(); ++j) size[j] = sums.size(kept[j]);
  const VecD scale = size.unaryExpr(&nearest_power).cwiseInverse();
  const MatDd gram = scale_rows(scale, scale_rows(scale, sums.full_xx()(kept, kept)).transpose());
  const MatDd null =
      pivoted_cholesky(gram, {size.cwiseProduct(scale), {}, sums.error}, {}, runtime).null;
  for (Index c = 0; c < null.cols(); ++c) {
    VecDd v = VecDd::Zero(sums.m());
    Dd level;
    for (Index j = 0; j < size.size(); ++j) {
      v[kept[j]] = scaled(null(j, c), scale[j] / sums.unit[kept[j]]);
      level += v[kept[j]] * sums.mean[kept[j]];
    }
    const bool cancels =
        std::abs(level.hi) * std::sqrt(sums.weight.hi) < 1e-3 * null.col(c).cast<double>().norm();
    if (!cancels) return v * (Dd(1.0) / level);
  }
  return {};
}

// matrix + column·rowᵀ
SparseDd plus_outer(const SparseDd& matrix, const VecDd& column, const VecDd& row) {
  std::vector<Entry> entries;
  for_each_entry(matrix, [&](Index i, Index j, Dd value) { entries.emplace_back(i, j, value); });
  for (Index i = 0; i < column.size(); ++i) {
    for (Index j = 0; j < row.size() && column[i].hi != 0; ++j) {
      if (row[j].hi != 0) entries.emplace_back(i, j, column[i] * row[j]);
    }
  }
  return sparse_of(matrix.rows(), matrix.cols(), entries);
}

}  // namespace

Coordinates::Coordinates(const Features& features, bool intercept,
                         const std::function<const Sums<Dd>&()>& sums, Runtime& runtime) {
  if (features.raw()) return;
  const Features raw_features = features.about({});
  const AffineMap raw = features.map_to(raw_features);
  const AffineMap working = raw_features.map_to(features);
  if (intercept) {
    to_raw_ = working.matrix;
    from_raw_ = raw.matrix;
    at_zero_ = working.constant;
    raw_at_origin_ = raw.constant;
  } else if (working.constant.cast<double>().isZero(0)) {
    to_raw_ = working.matrix;
    from_raw_ = raw.matrix;
  } else if (const MatD stated = features.constant_combinations(); stated.cols() > 0) {
    absorb_constant(raw, working, stated.col(0).cast<Dd>());
  } else if (const VecDd found = constant_in_data(sums(), working.constant, runtime);
             found.size() > 0) {
    absorb_constant(raw, working, found);
  } else {
    vanish_at_zero(raw, working, sums());
  }
}

// Each column's constant is written as that multiple of the block's columns times `ones`.
void Coordinates::absorb_constant(const AffineMap& raw, const AffineMap& working,
                                  const VecDd& ones) {
  to_raw_ = plus_outer(working.matrix, times(working.matrix, ones), working.constant);
  from_raw_ = plus_outer(raw.matrix, ones, raw.constant);
}

void Coordinates::vanish_at_zero(const AffineMap& raw, const AffineMap& working,
                                 const Sums<Dd>& sums) {
  const Index m = sums.m();
  const VecDd& at_zero = working.constant;
  const auto largeness = [&](Index j) {
    // A column that is constant in the data is no use as the pivot, unless all are.
    return std::pair(at_zero[j].hi != 0 && sums.size(j) > 0,
                     std::abs(at_zero[j].hi) / std::max(sums.size(j) * sums.unit[j], 1e-150));
  };
  const Index p = std::ranges::max(first_indices(m), {}, largeness);
  VecDd others = VecDd::Ones(m);
  others[p] = 0.0;
  const SparseDd without_p = sparse_diagonal(others);
  VecDd multiples = at_zero;
  multiples[p] = 1.0;
  for (Index j = 0; j < m; ++j) multiples[j] = -multiples[j] / at_zero[p];
  const VecDd pivot = VecDd::Unit(m, p);
  from_block_ = {plus_outer(without_p, pivot, multiples), pivot};
  to_raw_ = times(working.matrix, from_block_->matrix);
  from_raw_ = plus_outer(times(without_p, raw.matrix), pivot, raw.constant);
}

double Coordinates::log_volume_of(const Indices& free, Runtime& runtime) const {
  if (free.empty() || raw()) return 0;
  if (log_free_volume_) return *log_free_volume_;
  MatDd axes = MatDd::Zero(to_raw().cols(), std::ssize(free));
  for (Index c = 0; c < axes.cols(); ++c) axes(free[c], c) = 1.0;
  return log_volume(times(to_raw_, axes), runtime);
}

bool Coordinates::far_from_zero() const {
  double largest = 0;
  for_each_entry(to_raw_,
                 [&](Index, Index, Dd value) { largest = std::max(largest, std::abs(value.hi)); });
  return largest > kLargestHarmlessEntry;
}

void Coordinates::round_otherwise() {
  const RandomStream stream(0);
  std::vector<Entry> entries;
  for_each_entry(to_raw_, [&](Index i, Index j, Dd value) {
    const double change = (stream.uniform(entries.size()) - 0.5) * kExtendedNoise / 4;
    entries.emplace_back(i, j, value + value.hi * change);
  });
  to_raw_ = sparse_of(to_raw().rows(), to_raw().cols(), entries);
}

// Every matrix here is graded over many more orders of magnitude than there are digits. Each step
// is therefore a pivoted factorisation or a product with one of its factors, which keep small
// entries accurate, and never a product whose terms cancel.
VecD Coordinates::diagonalise(const MatDd& root, const VecD& norms, Runtime& runtime) {
  const Index m = norms.size();
  const VecD scale = norms.unaryExpr(&nearest_power).cwiseInverse();
  const MatDd to_raw = times(to_raw_, MatDd(scale.cast<Dd>().asDiagonal()));
  // A root that is triangular from the largest raw coefficient down, so that none hides a smaller
  // one. A coefficient's size is how far it can move while the larger ones stay as they are.
  const PivotedQr graded = pivoted_qr(to_raw.transpose(), {}, runtime);
  VecD size = VecD::Ones(m);
  for (Index k = 0; k < graded.lengths.size(); ++k)
    size[graded.order[k]] = nearest_power(graded.lengths[k].hi);
  const PivotedQr outer = pivoted_qr(scale_rows(size, root.transpose()).transpose(), {}, runtime);
  const Index rank = outer.lengths.size();
  const MatDd triangular =
      outer.lengths.asDiagonal() *
      scale_rows(size.cwiseInverse(), outer.inverse_basis.topRows(rank).transpose()).transpose();
  PivotedQr inner =
      pivoted_qr(product(triangular, to_raw, runtime), {}, runtime, MatDd::Identity(rank, rank));
  const Index penalised = inner.lengths.size();
  // The volume of the free coordinates follows from the determinants. Their own raw entries may
  // have lost it, since they can be parallel to more digits than are kept.
  const auto log_product = [](const auto& values) {
    return values.template cast<double>().array().log().sum();
  };
  log_free_volume_ = log_volume(scale_rows(size, outer.basis.rightCols(m - rank)), runtime) +
                     2 * (log_product(graded.lengths) - log_product(size) +
                          log_product(outer.lengths) - log_product(inner.lengths));
  // The penalty is kept in double, so its lengths become powers of two.
  for (Index k = 0; k < penalised; ++k) {
    const double length = nearest_power(inner.lengths[k].hi);
    inner.basis.col(k) *= Dd(length) / inner.lengths[k];
    inner.inverse_basis.row(k) *= inner.lengths[k] / length;
    inner.lengths[k] = length;
  }

  // The raw coefficients follow from the root's values and from those that it leaves free.
  const Indices free(outer.order.begin() + rank, outer.order.end());
  MatDd known = MatDd::Zero(m, m);
  known.topLeftCorner(rank, penalised) = inner.carried.transpose() * inner.lengths.asDiagonal();
  for (Index k = 0; k < rank; ++k) known.row(k) *= Dd(1.0) / outer.lengths[k];
  const auto all = Eigen::seqN(0, m);
  known.bottomRows(m - rank) =
      product(MatDd(scale_rows(size.cwiseInverse(), to_raw)(free, all)), inner.basis, runtime);
  const MatDd new_to_raw = scale_rows(size, product(outer.basis, known, runtime));

  const Indices kept(inner.order.begin() + penalised, inner.order.end());
  MatDd new_from_raw(m, m);
  new_from_raw.topRows(penalised) = product(inner.carried, triangular, runtime);
  for (Index k = 0; k < penalised; ++k) new_from_raw.row(k) *= Dd(1.0) / inner.lengths[k];
  new_from_raw.bottomRows(m - penalised) =
      scale_rows(scale.cwiseInverse(), times(from_raw_, MatDd(MatDd::Identity(m, m))))(kept, all);

  const SparseDd step = sparse_of(scale_rows(scale, inner.basis));
  if (from_block_) {
    from_block_ = {times(from_block_->matrix, step), transposed_times(step, from_block_->constant)};
  } else {
    from_block_ = {step, VecDd::Zero(m)};
  }
  block_norms_ = norms;
  to_raw_ = sparse_of(new_to_raw);
  from_raw_ = sparse_of(new_from_raw);
  if (at_zero_.size() > 0) {
    at_zero_ = -transposed_times(to_raw_, raw_at_origin_);
    to_block_point_ =
        sparse_of(scale_rows(scale.cwiseInverse(), inner.inverse_basis.transpose()).transpose());
  }
  VecD diagonal = VecD::Zero(m);
  diagonal.head(penalised) = inner.lengths.cast<double>().cwiseMin(1e150).cwiseAbs2();
  return diagonal;
}

VecDd Coordinates::intercepts(const MatDd& x, VecDd values, const VecDd& mean) const {
  for (Index j = 0; j < x.rows(); ++j) {
    const Dd distance = at_zero(j) - mean[j];
    for (Index c = 0; c < x.cols() && distance.hi != 0; ++c) values[c] += x(j, c) * distance;
  }
  return values;
}

VecDd Coordinates::block_point(VecDd mean) const {
  if (!to_block_point_.empty())
    mean.head(to_raw().cols()) = transposed_times(to_block_point_, mean.head(to_raw().cols()));
  return mean;
}

std::pair<VecD, VecD> Coordinates::block_direction(const VecDd& direction,
                                                   const VecD& norms) const {
  if (block_norms_.size() == 0) return {direction.cast<double>(), norms};
  const VecD v = times(from_block_->matrix, direction).cast<double>();
  const VecD terms = v.cwiseAbs().cwiseProduct(block_norms_.unaryExpr(&nearest_power));
  return {(terms.array() < kLeftOver * terms.maxCoeff()).select(0.0, v), block_norms_};
}

}  // namespace gramfit::detail
