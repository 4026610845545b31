#include "estimators/widen.hpp"

#include <algorithm>

#include "estimators/fitting.hpp"

namespace gramfit::detail {
namespace {

void set_expanded(MatD coef, const Widening& to, Fit& fit) {
  if (to.prior_mean.size() > 0) coef += to.prior_mean;
  const VecX& mean = to.reduction.mean();
  VecX level = mean.tail(coef.cols());
  for (Index k = 0; k < coef.cols(); ++k) {
    for (Index j = 0; j < coef.rows(); ++j) level[k] -= mean[j].lo * coef(j, k);
  }
  set_coefficients(coef.cast<Dd>(), level, mean, fit);
}

// Without a penalty, every column of a wide design depends on the others.
void widen(const Widening& to, bool unpenalised, Fit& fit) {
  const Index reduced = fit.coef.rows();
  set_expanded(to.reduction.expand(map(fit.coef)), to, fit);
  fit.model.layout = to.layout;
  Report& report = fit.report;
  const Indices& free = to.reduction.free();
  if (unpenalised) {
    report.dependent = first_indices(fit.coef.rows());
    return;
  }
  report.rank += fit.coef.rows() - reduced;
  const Index first_free = reduced - std::ssize(free);
  std::erase_if(report.dependent, [&](Index j) { return j < first_free; });
  for (Index& j : report.dependent) j = free[j - first_free];
}

void set_map(const Reduction& reduction, GaussianFit& fit) {
  Uncertainty& uncertainty = fit.uncertainty;
  const Index reduced = uncertainty.root.rows();
  uncertainty.map = to_matrix(reduction.expand(MatD::Identity(reduced, reduced)));
  uncertainty.spanned = reduced - std::ssize(reduction.free());
  uncertainty.prior_scale = to_vector(reduction.prior_scale());
}

}  // namespace

void Widening::operator()(RidgeFit& fit) const {
  widen(*this, std::ranges::min(fit.lam) == 0, fit);
}

void Widening::operator()(RidgeCVFit& fit) const {
  const Index k = fit.coef.cols();
  const Index count = fit.path.rows();
  MatD reduced(fit.coef.rows(), count * k);
  for (Index l = 0; l < count; ++l) {
    reduced.middleCols(l * k, k) = Eigen::Map<const RowMajor>(&fit.path(l, 0), reduced.rows(), k);
  }
  const MatD expanded = reduction.expand(reduced);
  (*this)(static_cast<RidgeFit&>(fit));
  fit.path = Matrix(count, expanded.rows() * k);
  for (Index l = 0; l < count; ++l) {
    Fit point;
    set_expanded(expanded.middleCols(l * k, k), *this, point);
    std::copy_n(point.coef.data(), point.coef.size(), &fit.path(l, 0));
    std::ranges::copy(point.intercept, &fit.intercept_path(l, 0));
  }
}

void Widening::operator()(LeastSquaresFit& fit) const {
  widen(*this, true, fit);
  set_centre(reduction.mean(), fit.uncertainty.total_weight, fit);
  fit.uncertainty.intercept_defined = false;
  if (fit.df_resid > 0) return set_map(reduction, fit);
  // Nothing is known of the noise, so no map of the size of X is worth keeping.
  fit.uncertainty.root = Matrix(fit.coef.rows(), 1);
  fit.uncertainty.deviation = Matrix(1, fit.coef.cols(), kNaN);
}

void Widening::operator()(Posterior& fit) const {
  const bool flat = std::ranges::max(fit.prior_var) == kInfinity;
  widen(*this, flat, fit);
  set_centre(reduction.mean(), fit.uncertainty.total_weight, fit);
  if (flat) fit.uncertainty.intercept_defined = false;
  set_map(reduction, fit);
}

}  // namespace gramfit::detail
