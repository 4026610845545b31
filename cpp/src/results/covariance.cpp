#include "results/covariance.hpp"

#include "algebra/multiply.hpp"
#include "results/predict.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Below this, one minus a squared norm has lost too many digits.
constexpr double kCancels = 1e-4;
// A row with less than this fraction outside the span of a wide problem's rows lies within it.
constexpr double kWithinSpan = 1e-8;

}  // namespace

Covariance::Covariance(const GaussianFit& fit, Runtime& runtime)
    : fit_(fit), stored_(fit.uncertainty), runtime_(runtime) {
  require_covariance(fit);
  check();
  const bool mapped = stored_.map.size() > 0;
  root_ = mapped ? product(map(stored_.map), map(stored_.root), runtime) : MatD(map(stored_.root));
  lengths_.resize(root_.cols());
  for (Index i = 0; i < root_.cols(); ++i) {
    lengths_[i] = nearest_power(safe_norm(root_.col(i)));
    root_.col(i) /= lengths_[i];
  }
  if (!mapped) return;
  scale_ = map(stored_.prior_scale);
  const VecD inverse = scale_.unaryExpr([](double s) { return s > 0 ? 1 / s : 0.0; });
  span_ = inverse.asDiagonal() * map(stored_.map).leftCols(stored_.spanned);
}

void Covariance::check() const {
  const Index m = fit_.coef.rows();
  const Index k = fit_.coef.cols();
  const Index r = stored_.root.cols();
  const auto empty_or = [](const auto& values, Index size) {
    return values.empty() || std::ssize(values) == size;
  };
  const bool map_fits = stored_.map.rows() == m && stored_.map.cols() == stored_.root.rows() &&
                        stored_.spanned >= 0 && stored_.spanned <= stored_.map.cols() &&
                        std::ssize(stored_.prior_scale) == m &&
                        empty_or(stored_.prior_deviation, k);
  if (!(stored_.map.size() > 0 ? map_fits : stored_.root.rows() == m) ||
      (width() != r && width() * k != r) || stored_.deviation.cols() != k ||
      (has_own() && (stored_.own_deviation.rows() != m || stored_.own_deviation.cols() != k)) ||
      std::ssize(stored_.mean_offset) != m || std::ssize(fit_.model.anchor) != m ||
      std::ssize(fit_.noise_var) != k || std::ssize(fit_.intercept) != k ||
      !empty_or(stored_.intercept_along_root, r) || !empty_or(stored_.null_count, k) ||
      stored_.whitened < 0 || stored_.whitened > r) {
    refuse("the fit's covariance does not suit its ", m, " x ", k,
           " coefficients; use a fit as an estimator returned it");
  }
}

// Along each direction of the root.
VecD Covariance::deviation(Index target) const {
  return lengths_.segment(first(target), width()).cwiseProduct(map(stored_.deviation).col(target));
}

// What the training rows say nothing about.
MatD Covariance::unspanned(MatD rows) const {
  multiply<double>(rows, Update::subtract, product(rows, span_, runtime_), span_.transpose(),
                   runtime_);
  return rows;
}

MatD Covariance::to_sources(const MatD& rows, Index target) const {
  MatD z(rows.rows(), sources());
  z.leftCols(width()) = product(rows, root_of(target), runtime_) * deviation(target).asDiagonal();
  if (has_own()) z.rightCols(m()) = rows * map(stored_.own_deviation).col(target).asDiagonal();
  if (has_prior())
    z.rightCols(m()) = stored_.prior_deviation[target] * unspanned(rows * scale_.asDiagonal());
  return z;
}

MatD Covariance::from_sources(const MatD& z, Index target) const {
  const MatD spread = z.leftCols(width()) * deviation(target).asDiagonal();
  MatD result = product(spread, root_of(target).transpose(), runtime_);
  if (has_own()) result += z.rightCols(m()) * map(stored_.own_deviation).col(target).asDiagonal();
  if (has_prior())
    result += stored_.prior_deviation[target] * unspanned(z.rightCols(m())) * scale_.asDiagonal();
  return result;
}

MatD Covariance::rows(Index from, Index count, Index target) const {
  if (!has_prior()) return root_of(target).middleRows(from, count) * deviation(target).asDiagonal();
  require_memory(4 * cells(count, m()), "the covariance of ", count, " coefficients");
  return to_sources(MatD::Identity(m(), m()).middleRows(from, count), target);
}

MatD Covariance::intercept_sources(Index target) const {
  MatD result = to_sources(-map(fit_.model.anchor).transpose(), target);
  if (!stored_.intercept_along_root.empty()) {
    result.leftCols(width()) = map(stored_.intercept_along_root)
                                   .segment(first(target), width())
                                   .cwiseProduct(map(stored_.deviation).col(target))
                                   .transpose();
  }
  return result;
}

double Covariance::mean_deviation(Index target) const {
  return fit_.model.has_intercept
             ? std::sqrt(fit_.noise_var[target]) / std::sqrt(stored_.total_weight)
             : 0.0;
}

MatD Covariance::norms(const Eigen::Ref<const MatD>& along) const {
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

void Covariance::add_prior(const VecD& lengths, MatD& result) const {
  for (Index t = 0; t < k(); ++t) {
    for (Index i = 0; i < lengths.size(); ++i)
      result(i, t) = hypotenuse(result(i, t), stored_.prior_deviation[t] * lengths[i]);
  }
}

MatD Covariance::deviations() const {
  MatD result = norms(root_);
  if (has_own()) result = result.binaryExpr(map(stored_.own_deviation), &hypotenuse);
  if (!has_prior()) return result;
  VecD left = (1 - span_.rowwise().squaredNorm().array()).max(0.0).sqrt();
  for (Index j = 0; j < m(); ++j) {
    if (left[j] * left[j] < kCancels) left[j] = unspanned(VecD::Unit(m(), j).transpose()).norm();
  }
  add_prior(left.cwiseProduct(scale_), result);
  return result;
}

void Covariance::add_unspanned(const MatD& rows, MatD& deviations) const {
  const MatD scaled_rows = rows * scale_.asDiagonal();
  const VecD outside = unspanned(scaled_rows).rowwise().stableNorm();
  if (has_prior()) add_prior(outside, deviations);
  for (Index t = 0; t < std::ssize(stored_.null_count); ++t) {
    for (Index i = 0; i < outside.size() && stored_.null_count[t] > 0; ++i) {
      if (outside[i] > kWithinSpan * safe_norm(scaled_rows.row(i))) deviations(i, t) = kInfinity;
    }
  }
}

MatDd root_functions(const GaussianFit& fit, const Covariance& covariance) {
  const Uncertainty& stored = fit.uncertainty;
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
