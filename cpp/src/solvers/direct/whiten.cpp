#include "solvers/direct/whiten.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "algebra/pivoted_qr.hpp"

namespace gramfit::detail {
namespace {

// Coordinates in which P is diagonal, with √P = metric.
struct Diagonalised {
  MatDd gram;
  RankTest test;
  VecDd metric;
  MatDd basis;  // Maps them to the scaled coordinates; empty if they are the same.
};

// The root is factored after the columns of Φ have been scaled to unit length, so that the change
// of basis is well-conditioned for the data too. A basis that suited P alone would add columns of
// very different lengths, and the short ones would be lost. Empty columns go first, and so stay
// empty.
Diagonalised diagonalised(const Sums<Dd>& sums, const Penalty& penalty, const Scaling& scaling,
                          Runtime& runtime) {
  const Index m = sums.m();
  Diagonalised result{scaling.gram(sums),
                      {scaling.sensitivity, scaling.scaled_norm, sums.error},
                      VecDd::Zero(m),
                      {}};
  if (penalty.is_diagonal()) {
    for (Index j = 0; j < m; ++j)
      result.metric[j] = scaled(square_root(penalty.diagonal()[j]), scaling.scale[j]);
    return result;
  }
  std::vector<bool> empty(m);
  for (Index j = 0; j < m; ++j) empty[j] = scaling.scaled_norm[j] == 0;
  PivotedQr factor = pivoted_qr(
      scale_rows(scaling.scale, penalty.root(runtime).transpose()).transpose(), empty, runtime);
  result.basis = std::move(factor.basis);
  for (Index j = 0; j < m; ++j) {
    const VecD entries = result.basis.col(j).cast<double>().cwiseAbs();
    const double spread = safe_norm(entries.cwiseProduct(scaling.scaled_norm));
    const double scale = 1 / nearest_power(spread);
    result.basis.col(j) *= Dd(scale);
    result.test.spread[j] = spread * scale;
    result.test.size[j] = entries.dot(scaling.sensitivity) * scale;
    if (j < factor.lengths.size()) result.metric[j] = scaled(factor.lengths[j], scale);
  }
  result.gram =
      product(result.basis.transpose(), product(result.gram, result.basis, runtime), runtime);
  return result;
}

// The columns that are penalised least go first. Then the null vectors have entries of modest size
// in P's metric, and the penalty's root is graded by column, as Jacobi's accuracy needs.
PivotOrder weakest_first(const VecDd& metric, const VecD& scale) {
  PivotOrder order{VecD(metric.size()), std::vector<bool>(metric.size())};
  for (Index j = 0; j < metric.size(); ++j) {
    order.leading[j] = metric[j].hi == 0;
    order.log_weight[j] = -std::log2(order.leading[j] ? scale[j] : metric[j].hi);
  }
  return order;
}

// A change of basis leaves tiny entries in null vectors where the data has zeros.
void sweep_dust(MatDd& null, const Scaling& scaling) {
  constexpr double kDust = 1e-13;
  for (Index c = 0; c < null.cols(); ++c) {
    const VecD terms =
        null.col(c).cast<double>().cwiseAbs().cwiseProduct(scaling.scaled_norm.cwiseMax(1.0));
    const double dust = kDust * terms.maxCoeff();
    for (Index j = 0; j < null.rows(); ++j) {
      if (terms[j] < dust) null(j, c) = 0.0;
    }
  }
}

}  // namespace

MatDd project_out(const MatDd& null, const std::function<MatDd(const MatDd&)>& measure,
                  MatDd& directions, Runtime& runtime) {
  if (null.cols() == 0) return null;
  MatDd normal = product(null, orthonormalise(measure(null), runtime).root, runtime);
  const MatDd overlap = product(measure(normal).transpose(), measure(directions), runtime);
  multiply<Dd>(directions, Update::subtract, normal, overlap, runtime);
  return normal;
}

Whitened whiten(const Sums<Dd>& sums, const Penalty& penalty, const Coordinates& coordinates,
                Runtime& runtime) {
  Whitened result{Scaling(sums, penalty, 0), {}, 0, {}, {}, {}, {}, 0};
  const VecD& scale = result.scaling.scale;
  const Diagonalised frame = diagonalised(sums, penalty, result.scaling, runtime);
  const PivotOrder order =
      weakest_first(frame.metric, penalty.is_diagonal() ? scale : VecD::Ones(sums.m()));
  PivotedCholesky factor = pivoted_cholesky(frame.gram, frame.test, order, runtime);

  // The free columns were all decided first, so theirs are the first directions of both kinds.
  for (const Index j : factor.pivots) result.free += order.leading[j] ? 1 : 0;
  const Index common_null = std::ranges::count(order.leading, true) - result.free;
  result.common_null = factor.null.leftCols(common_null);
  result.data_null = factor.null.rightCols(factor.null.cols() - common_null);
  result.root = std::move(factor.root);
  const auto in_metric = [&](const MatDd& x) -> MatDd { return frame.metric.asDiagonal() * x; };
  result.prior = project_out(result.data_null, in_metric, result.root, runtime);
  result.penalty_root = in_metric(result.root.rightCols(result.root.cols() - result.free));

  if (!penalty.is_diagonal()) {
    for (MatDd* directions :
         {&result.root, &result.data_null, &result.prior, &result.common_null}) {
      *directions = product(frame.basis, *directions, runtime);
    }
    sweep_dust(result.common_null, result.scaling);
    sweep_dust(result.data_null, result.scaling);
  }
  const auto as_raw = [&](const MatDd& x) { return coordinates.to_raw(scale_rows(scale, x)); };
  project_out(result.common_null, as_raw, result.root, runtime);
  project_out(result.common_null, as_raw, result.prior, runtime);

  // The free directions may differ in length by more than double-double can mix. So the volume is
  // that of the free coordinates themselves, with the triangular factor and the common null space
  // taken off.
  Indices free;
  for (Index j = 0; j < sums.m(); ++j) {
    if (order.leading[j]) free.push_back(j);
  }
  if (penalty.is_diagonal()) {
    result.log_free_volume =
        coordinates.log_volume_of(free, runtime) + 2 * scale(free).array().log().sum();
  } else {
    result.log_free_volume =
        log_volume(as_raw(frame.basis(Eigen::seqN(0, sums.m()), free)), runtime);
  }
  result.log_free_volume -= log_volume(as_raw(result.common_null), runtime);
  for (Index j = 0; j < result.free; ++j)
    result.log_free_volume -= 2 * std::log(factor.lower(factor.pivots[j], j).hi);
  return result;
}

}  // namespace gramfit::detail
