#include "results/covariance.hpp"

#include "algebra/multiply.hpp"
#include "results/predict.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Below this, one minus a squared norm has lost too many digits.
constexpr double kCancels = 1e-4;

}  // namespace

CovarianceRoot::CovarianceRoot(const GaussianFit& fit, Runtime& runtime)
    : fit_(fit), stored_(require_covariance(fit)), runtime_(runtime) {
  check(fit);
  const std::optional<RowSpan>& span = stored_.span;
  root_ = span ? product(map(span->map), map(stored_.root), runtime) : MatD(map(stored_.root));
  lengths_.resize(root_.cols());
  for (Index i = 0; i < root_.cols(); ++i) {
    lengths_[i] = nearest_power(safe_norm(root_.col(i)));
    root_.col(i) /= lengths_[i];
  }
  if (!span) return;
  scale_ = map(span->prior_scale);
  const VecD inverse = scale_.unaryExpr([](double s) { return s > 0 ? 1 / s : 0.0; });
  span_ = inverse.asDiagonal() * map(span->map).leftCols(span->spanned);
}

void CovarianceRoot::check(const GaussianFit& fit) {
  const Covariance& stored = fit.covariance.value();
  const Index width = stored.deviation.rows();
  const Index m = fit.coef.rows();
  const Index k = fit.coef.cols();
  const Index r = stored.root.cols();
  const auto empty_or = [](const auto& values, Index size) {
    return values.empty() || std::ssize(values) == size;
  };
  const std::optional<RowSpan>& span = stored.span;
  const bool spans = span && span->map.rows() == m && span->map.cols() == stored.root.rows() &&
                     span->spanned >= 0 && span->spanned <= span->map.cols() &&
                     std::ssize(span->prior_scale) == m && empty_or(span->prior_deviation, k) &&
                     empty_or(span->flat, k);
  if (!(span ? spans : stored.root.rows() == m) ||
      (width != r && cells(width, k) != static_cast<double>(r)) || stored.deviation.cols() != k ||
      (stored.levels &&
       (stored.levels->deviation.rows() != m || stored.levels->deviation.cols() != k)) ||
      std::ssize(stored.mean_offset) != m || std::ssize(fit.predictor.centre) != m ||
      std::ssize(fit.noise_var) != k || std::ssize(fit.intercept) != k ||
      !empty_or(stored.intercept_along_root, r) ||
      (stored.unknown &&
       (stored.unknown->marks.rows() != m + 1 || stored.unknown->marks.cols() != k)) ||
      !empty_or(fit.df_bands, k) || (stored.null && !empty_or(stored.null->count, k)) ||
      stored.whitened < 0 || stored.whitened > r) {
    refuse("the fit's covariance does not suit its ", m, " x ", k,
           " coefficients; use a fit as an estimator returned it");
  }
}

// Along each direction of the root.
VecD CovarianceRoot::deviation(Index target) const {
  return lengths_.segment(first(target), width()).cwiseProduct(map(stored_.deviation).col(target));
}

// What the training rows say nothing about.
MatD CovarianceRoot::unspanned(MatD rows) const {
  multiply<double>(rows, Update::subtract, product(rows, span_, runtime_), span_.transpose(),
                   runtime_);
  return rows;
}

MatD CovarianceRoot::to_sources(const MatD& rows, Index target) const {
  MatD z(rows.rows(), sources());
  z.leftCols(width()) = product(rows, root_of(target), runtime_) * deviation(target).asDiagonal();
  if (has_own()) z.rightCols(m()) = rows * map(stored_.levels->deviation).col(target).asDiagonal();
  if (has_prior())
    z.rightCols(m()) =
        stored_.span->prior_deviation[target] * unspanned(rows * scale_.asDiagonal());
  return z;
}

MatD CovarianceRoot::from_sources(const MatD& z, Index target) const {
  const MatD spread = z.leftCols(width()) * deviation(target).asDiagonal();
  MatD result = product(spread, root_of(target).transpose(), runtime_);
  if (has_own())
    result += z.rightCols(m()) * map(stored_.levels->deviation).col(target).asDiagonal();
  if (has_prior())
    result +=
        stored_.span->prior_deviation[target] * unspanned(z.rightCols(m())) * scale_.asDiagonal();
  return result;
}

MatD CovarianceRoot::rows(Index from, Index count, Index target) const {
  if (!has_prior()) return root_of(target).middleRows(from, count) * deviation(target).asDiagonal();
  require_memory(4 * cells(count, m()), "the covariance of ", count, " coefficients");
  return to_sources(MatD::Identity(m(), m()).middleRows(from, count), target);
}

MatD CovarianceRoot::intercept_sources(Index target) const {
  MatD result = to_sources(-map(fit_.predictor.centre).transpose(), target);
  if (!stored_.intercept_along_root.empty()) {
    result.leftCols(width()) = map(stored_.intercept_along_root)
                                   .segment(first(target), width())
                                   .cwiseProduct(map(stored_.deviation).col(target))
                                   .transpose();
  }
  return result;
}

double CovarianceRoot::mean_deviation(Index target) const {
  return fit_.predictor.has_intercept && !stored_.bread
             ? std::sqrt(fit_.noise_var[target]) / std::sqrt(stored_.total_weight)
             : 0.0;
}

MatD CovarianceRoot::norms(const Eigen::Ref<const MatD>& along) const {
  MatD result = MatD::Zero(along.rows(), k());
  if (root_.cols() == width()) {
    const MatD variances = (lengths_.asDiagonal() * map(stored_.deviation)).cwiseAbs2();
    result = product(MatD(along.cwiseAbs2()), variances, runtime_).cwiseSqrt();
  }
  for (Index t = 0; t < k(); ++t) {
    const VecD own = deviation(t);
    for (Index i = 0; i < along.rows(); ++i) {
      if (result(i, t) > 1e-100 && result(i, t) < 1e100) continue;
      result(i, t) =
          safe_norm(along.row(i).segment(first(t), width()).transpose().cwiseProduct(own));
    }
  }
  return result;
}

void CovarianceRoot::add_prior(const VecD& lengths, MatD& result) const {
  for (Index t = 0; t < k(); ++t) {
    for (Index i = 0; i < lengths.size(); ++i)
      result(i, t) = hypotenuse(result(i, t), stored_.span->prior_deviation[t] * lengths[i]);
  }
}

MatD CovarianceRoot::deviations() const {
  MatD result = norms(root_);
  if (has_own()) result = result.binaryExpr(map(stored_.levels->deviation), &hypotenuse);
  if (!has_prior()) return result;
  VecD left = (1 - span_.rowwise().squaredNorm().array()).max(0.0).sqrt();
  for (Index j = 0; j < m(); ++j) {
    if (left[j] * left[j] < kCancels) left[j] = unspanned(VecD::Unit(m(), j).transpose()).norm();
  }
  add_prior(left.cwiseProduct(scale_), result);
  return result;
}

void CovarianceRoot::add_unspanned(const MatD& rows, MatD& deviations) const {
  const MatD scaled_rows = rows * scale_.asDiagonal();
  const VecD outside = unspanned(scaled_rows).rowwise().stableNorm();
  if (has_prior()) add_prior(outside, deviations);
  for (Index t = 0; t < std::ssize(stored_.span->flat); ++t) {
    for (Index i = 0; i < outside.size() && stored_.span->flat[t] > 0; ++i) {
      if (outside[i] > kWithinSpan * safe_norm(scaled_rows.row(i))) deviations(i, t) = kInfinity;
    }
  }
}

MatDd root_functions(const GaussianFit& fit, const CovarianceRoot& covariance) {
  const Covariance& stored = fit.covariance.value();
  const MatD& root = covariance.root();
  if (stored.along_root.high.size() > 0) {
    return scale_rows(covariance.lengths().cwiseInverse(),
                      values_of(fit, stored.along_root, root.cols()).transpose())
        .transpose();
  }
  MatD values(root.rows() + 1, root.cols());
  values.topRows(root.rows()) = root;
  for (Index c = 0; c < root.cols(); ++c)
    values(root.rows(), c) = -map(stored.mean_offset).dot(root.col(c));
  return values.cast<Dd>();
}

}  // namespace gramfit::detail
