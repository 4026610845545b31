// Covariances, standard errors and samples of the coefficients.
#include <gramfit/fits.hpp>

#include "kernels/circle.hpp"
#include "results/covariance.hpp"
#include "results/predict.hpp"
#include "runtime/random.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Makes NaN of each coefficient that has no error. Column c of the rows is for target(c).
template <class Target>
void mark_undefined(const GaussianFit& fit, const CovarianceRoot& factor, Target target,
                    Matrix& rows) {
  for (const Index j : fit.report.dependent) {
    if (j >= 0 && j < rows.rows()) map(rows).row(j).setConstant(kNaN);
  }
  for (Index j = 0; j < rows.rows() && fit.covariance->unknown; ++j) {
    for (Index c = 0; c < rows.cols(); ++c) {
      if (factor.unknown(j, target(c))) rows(j, c) = kNaN;
    }
  }
}

template <class Derived>
void require_no_infinity(const Eigen::MatrixBase<Derived>& values, const char* name) {
  if (values.array().isInf().any()) refuse(name, " overflows; rescale X and y");
}

// Box and Muller's transform.
double normal(const RandomStream& stream, Index index) {
  const double radius = std::sqrt(-2 * std::log(1 - stream.uniform(2 * index)));
  return radius * on_circle(stream.uniform(2 * index + 1)).cos;
}

Draws draw(const GaussianFit& fit, Index n, std::uint64_t seed, const Options& options) {
  if (n < 0) refuse("n is ", n, "; the number of samples must not be negative");
  Runtime runtime = runtime_for(fit, options);
  const CovarianceRoot covariance(fit, runtime);
  const Index k = fit.coef.cols();
  const Index sources = covariance.sources();
  Draws draws{Matrix(n, fit.coef.rows() * k), Matrix(n, k)};
  const Index batch = std::max<Index>(1, blocking::kSampleValues / (sources + 1));
  for (Index t = 0; t < k; ++t) {
    const RandomStream stream(seed, t);
    const MatD with_intercept = covariance.intercept_sources(t);
    for (Index first = 0; first < n; first += batch) {
      runtime.poll();
      MatD z(std::min(batch, n - first), sources + 1);
      for (Index i = 0; i < z.rows(); ++i) {
        for (Index j = 0; j <= sources; ++j)
          z(i, j) = normal(stream, (first + i) * (sources + 1) + j);
      }
      const MatD moves = covariance.from_sources(z.leftCols(sources), t);
      for (Index i = 0; i < z.rows(); ++i) {
        for (Index j = 0; j < fit.coef.rows(); ++j)
          draws.coefs(first + i, j * k + t) = fit.coef(j, t) + moves(i, j);
        draws.intercepts(first + i, t) = fit.intercept[t] +
                                         covariance.mean_deviation(t) * z(i, sources) +
                                         z.row(i).head(sources).dot(with_intercept.row(0));
      }
    }
  }
  return draws;
}

}  // namespace
}  // namespace detail

using namespace detail;

Matrix GaussianFit::cov(Index target, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const CovarianceRoot factor(*this, runtime);
  const Index m = factor.m();
  if (target < 0 || target >= factor.k())
    refuse("target is ", target, "; choose from 0 to ", factor.k() - 1);
  require_memory(cells(m, m + 6 * blocking::kCovarianceRows), "the covariance of ", m,
                 " coefficients");
  Matrix result(m, m);
  for (Index first = 0; first < m; first += blocking::kCovarianceRows) {
    const Index count = std::min(blocking::kCovarianceRows, m - first);
    MatD strip = factor.from_sources(
        factor.to_sources(MatD::Identity(m, m).middleRows(first, count), target), target);
    require_no_infinity(strip, "cov");
    auto square = strip.middleCols(first, count);
    square = (square / 2 + square.transpose() / 2).eval();
    map(result).block(first, first, count, m - first) = strip.rightCols(m - first);
    map(result).block(first, first, m - first, count) = strip.rightCols(m - first).transpose();
  }
  mark_undefined(*this, factor, [&](Index) { return target; }, result);
  for (Index i = 0; i < m; ++i) {
    if (!std::isnan(result(i, i))) continue;
    runtime.poll();
    map(result).col(i).setConstant(kNaN);
  }
  return result;
}

Matrix GaussianFit::standard_error(const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const CovarianceRoot factor(*this, runtime);
  Matrix result = to_matrix(factor.deviations());
  require_no_infinity(map(result), "stderr");
  mark_undefined(*this, factor, std::identity(), result);
  return result;
}

std::vector<double> GaussianFit::intercept_standard_error(const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const CovarianceRoot factor(*this, runtime);
  std::vector<double> result(coef.cols());
  if (!predictor.has_intercept) return result;
  for (Index t = 0; t < coef.cols(); ++t) {
    result[t] = covariance->intercept_defined && !factor.unknown(factor.m(), t)
                    ? hypotenuse(safe_norm(factor.intercept_sources(t)), factor.mean_deviation(t))
                    : kNaN;
  }
  return result;
}

Matrix GaussianFit::intercept_cov(const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const CovarianceRoot factor(*this, runtime);
  Matrix result(coef.rows(), coef.cols(),
                covariance->intercept_defined || !predictor.has_intercept ? 0.0 : kNaN);
  if (!predictor.has_intercept) return result;
  for (Index t = 0; t < coef.cols(); ++t) {
    runtime.poll();
    map(result).col(t) += factor.from_sources(factor.intercept_sources(t), t).transpose();
    if (factor.unknown(factor.m(), t)) map(result).col(t).setConstant(kNaN);
  }
  require_no_infinity(map(result), "intercept_cov");
  mark_undefined(*this, factor, std::identity(), result);
  return result;
}

Draws Posterior::sample(Index n, std::uint64_t seed, const Options& options) const {
  return draw(*this, n, seed, options);
}

Draws AdditiveFit::sample(Index n, std::uint64_t seed, const Options& options) const {
  return draw(*this, n, seed, options);
}

}  // namespace gramfit
