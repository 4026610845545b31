#include "mixed/axes.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"

namespace gramfit::detail {
namespace {

auto every_column(const MatDd& m) { return Eigen::seqN(0, m.cols()); }

}  // namespace

Axes::Axes(const Problem& problem, const Sums<Dd>& sums, Smoothing smoothing, Runtime& runtime)
    : scale(sums.m()),
      kept(first_indices(sums.m())),
      removed(std::move(smoothing.removed)),
      coordinates_(problem.has_raw_norm() ? problem.coordinates : Coordinates()),
      rotations_(std::move(smoothing.rotations)) {
  const Index m = sums.m();
  require_memory(24 * cells(m, m), "the additive model of ", m, " terms");
  VecD norms(m);
  for (Index j = 0; j < m; ++j) norms[j] = sums.norm(j) * sums.unit[j];
  VecD sizes = norms;
  for (const Smoothing::Rotation& rotation : rotations_)
    sizes(rotation.columns).setConstant(norms(rotation.columns).maxCoeff());
  scale = sizes.unaryExpr(&nearest_power).cwiseInverse();
  const VecD ratio = scale.cwiseProduct(sums.unit.head(m));
  spread = norms.cwiseProduct(scale);
  if (problem.implied_null.cols() > 0) {
    implied_ = (scale.cwiseInverse().asDiagonal() * problem.implied_null).cast<Dd>();
    set_projection(spread, runtime);
  }
  gram = forward(forward(scale_rows(ratio, scale_rows(ratio, sums.full_xx()).transpose()), runtime)
                     .transpose(),
                 runtime);

  VecD sensitivity = sums.sensitivity.cwiseProduct(ratio);
  for (const auto& [columns, axes] : rotations_) {
    const VecD norm = spread(columns);
    const VecD own = sensitivity(columns);
    for (Index i = 0; i < axes.cols(); ++i) {
      spread[columns[i]] = axes.col(i).cwiseProduct(norm).norm();
      sensitivity[columns[i]] = axes.col(i).cwiseAbs().dot(own);
    }
  }
  strengths = scale.cwiseAbs2().asDiagonal() * smoothing.strengths;
  drop_dependent(sensitivity, sums.error, runtime);
}

// The projection is orthogonal in the columns' norms, so each moves by no more than its own error.
void Axes::set_projection(const VecD& norms, Runtime& runtime) {
  const VecD weights =
      norms.unaryExpr([](double norm) { return norm > 0 ? nearest_power(norm) : 0.0; });
  implied_ =
      product(implied_, orthonormalise(scale_rows(weights, implied_), runtime).root, runtime);
  dual_ = scale_rows(weights.cwiseAbs2(), implied_);
}

MatDd Axes::rotated(MatDd rows, bool transposed, Runtime& runtime) const {
  for (const auto& [columns, axes] : rotations_) {
    MatDd turn = axes.cast<Dd>();
    if (transposed) turn.transposeInPlace();
    rows(columns, every_column(rows)) =
        product(turn, MatDd(rows(columns, every_column(rows))), runtime);
  }
  return rows;
}

void Axes::drop_dependent(const VecD& sensitivity, double noise, Runtime& runtime) {
  const Index m = scale.size();
  Indices free = kept;
  std::vector<bool> dependent(m);
  for (const Index j : removed) dependent[j] = true;
  std::erase_if(free, [&](Index j) { return dependent[j] || !strengths.row(j).isZero(0); });
  const PivotedCholesky factor =
      pivoted_cholesky(gram(free, free), {sensitivity(free), spread(free), noise}, {}, runtime);
  for (const Index j : free) dependent[j] = true;
  for (const Index pivot : factor.pivots) dependent[free[pivot]] = false;
  std::erase_if(kept, [&](Index j) { return dependent[j]; });
  gram = MatDd(gram(kept, kept));
  spread = VecD(spread(kept));
  strengths = MatD(strengths(kept, Eigen::seqN(0, strengths.cols())));

  null.setZero(m, factor.null.cols());
  null(free, every_column(null)) = factor.null;
  null = scale_rows(scale, rotated(null, false, runtime));
  const PivotedCholesky normal = orthonormalise(coordinates_.to_raw(null), runtime);
  null_basis_ = product(null, normal.root, runtime);
  raw_null = coordinates_.to_raw(null_basis_);
  log_det_offset = normal.log_det;
  for (const Index j : free) log_det_offset -= 2 * std::log(scale[j]);
}

MatDd Axes::forward(MatDd products, Runtime& runtime) const {
  if (implied_.cols() > 0)
    multiply<Dd>(products, Update::subtract, dual_,
                 product(implied_.transpose(), products, runtime), runtime);
  products = rotated(std::move(products), true, runtime);
  return products(kept, every_column(products));
}

std::pair<MatDd, MatDd> Axes::correction_of(const SparseDd& products, Runtime& runtime) const {
  if (implied_.cols() == 0) return {MatDd(kept.size(), 0), MatDd(0, products.cols())};
  const MatDd turned = rotated(dual_, true, runtime);
  return {turned(kept, every_column(turned)), transposed_times(products, implied_).transpose()};
}

MatDd Axes::backward(const MatDd& x, Runtime& runtime) const {
  MatDd w = MatDd::Zero(scale.size(), x.cols());
  w(kept, every_column(w)) = x;
  w = scale_rows(scale, rotated(std::move(w), false, runtime));
  if (raw_null.cols() > 0) {
    multiply<Dd>(w, Update::subtract, null_basis_,
                 product(raw_null.transpose(), coordinates_.to_raw(w), runtime), runtime);
  }
  return w;
}

}  // namespace gramfit::detail
