#include "estimators/dual_to_primal.hpp"

#include <algorithm>

#include "algebra/multiply.hpp"
#include "estimators/fitting.hpp"
#include "estimators/path.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {
namespace {

// A path's M × K matrices, one a row, as one matrix of M × (L·K).
MatD side_by_side(const Matrix& path, Index k) {
  MatD result(path.cols() / k, path.rows() * k);
  for (Index l = 0; l < path.rows(); ++l) {
    result.middleCols(l * k, k) =
        Eigen::Map<const RowMajor>(path.data() + l * path.cols(), result.rows(), k);
  }
  return result;
}

void set_expanded(const MatDd& coef, const VecDd& mean, bool low_parts, Fit& fit) {
  set_coefficients({}, coef, mean.tail(coef.cols()), mean, low_parts, fit);
}

// Without a penalty, every column of a wide design depends on the others.
void to_primal(const DualToPrimal& to, bool unpenalised, Fit& fit) {
  const Index reduced = fit.coef.rows();
  const RowFunctions& precise = fit.predictor.predictions;
  const bool low_parts = precise.low.size() > 0;
  MatDd coef = to.reduction.expand(
      low_parts ? MatDd(from_parts(map(precise.high), map(precise.low)).topRows(reduced))
                : MatDd(map(fit.coef).cast<Dd>()));
  if (to.prior_mean.size() > 0) coef += to.prior_mean.cast<Dd>();
  set_expanded(coef, to.reduction.mean(), low_parts || to.reduction.extended(), fit);
  fit.predictor.layout = to.layout;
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

// What the reduced fit holds as functions of its own columns means nothing for the caller's.
void recentre(const DualReduction& reduction, GaussianFit& fit) {
  Covariance reduced = std::move(fit.covariance.value());
  set_centre(reduction.mean(), reduced.total_weight, fit);
  fit.covariance->root = std::move(reduced.root);
  fit.covariance->deviation = std::move(reduced.deviation);
  fit.covariance->intercept_defined = reduced.intercept_defined;
}

void set_map(const DualReduction& reduction, GaussianFit& fit) {
  Covariance& uncertainty = fit.covariance.value();
  const Index reduced = uncertainty.root.rows();
  uncertainty.span = {to_matrix(reduction.expand(MatDd::Identity(reduced, reduced)).cast<double>()),
                      reduced - std::ssize(reduction.free()),
                      to_vector(reduction.prior_scale()),
                      {},
                      Indices(fit.coef.cols(), 1)};
}

}  // namespace

void DualToPrimal::operator()(RidgeFit& fit) const {
  to_primal(*this, std::ranges::min(fit.lam) == 0, fit);
}

void DualToPrimal::operator()(RidgeCVFit& fit) const {
  const Index k = fit.coef.cols();
  const Index count = std::ssize(fit.lams);
  const Index reduced = fit.coef.rows();
  // Mapping back needs the rows. So the fit keeps either the path or the map, whichever is smaller.
  const bool defer = count * k > reduced;
  const MatD kept = defer ? MatD::Identity(reduced, reduced)
                          : side_by_side(fit.deferred_path(fit, options).coefs, k);
  const auto expanded =
      std::make_shared<const MatD>(reduction.expand(kept.cast<Dd>()).cast<double>());
  PathRecipe inner = defer ? std::move(fit.deferred_path) : PathRecipe();
  fit.deferred_path = [expanded, inner, mean = reduction.mean(), k, count](const RidgeCVFit& self,
                                                                           const Options& given) {
    Runtime runtime = runtime_for(self, given);
    const MatD steps = inner ? side_by_side(inner(self, given).coefs, k) : MatD();
    Path path{Matrix(count, expanded->rows() * k), Matrix(count, k)};
    for (Index l = 0; l < count; ++l) {
      Fit point;
      const MatD coef = inner ? product(*expanded, steps.middleCols(l * k, k), runtime)
                              : MatD(expanded->middleCols(l * k, k));
      set_expanded(coef.cast<Dd>(), mean, false, point);
      set_path_row(point, l, path);
    }
    return path;
  };
  (*this)(static_cast<RidgeFit&>(fit));
}

void DualToPrimal::operator()(LeastSquaresFit& fit) const {
  to_primal(*this, true, fit);
  recentre(reduction, fit);
  fit.covariance->intercept_defined = false;
  if (fit.df_resid > 0) return set_map(reduction, fit);
  // Nothing is known of the noise, so no map of the size of X is worth keeping.
  fit.covariance->root = Matrix(fit.coef.rows(), 1);
  fit.covariance->deviation = Matrix(1, fit.coef.cols(), kNaN);
}

void DualToPrimal::operator()(Posterior& fit) const {
  const bool flat = std::ranges::max(fit.prior_var) == kInfinity;
  to_primal(*this, flat, fit);
  recentre(reduction, fit);
  if (flat) fit.covariance->intercept_defined = false;
  set_map(reduction, fit);
  RowSpan& span = fit.covariance->span.value();
  for (Index k = 0; k < fit.coef.cols(); ++k) {
    span.flat[k] = fit.prior_var[k] == kInfinity ? 1 : 0;
    span.prior_deviation.push_back(span.flat[k] != 0 ? 0.0 : std::sqrt(fit.prior_var[k]));
  }
}

}  // namespace gramfit::detail
