#include "results/assemble.hpp"

#include <numbers>

#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The functions at_mean + (the solver's columns − mean)ᵀx, about the rounded mean.
RowFunctions row_functions(const Coordinates& coordinates, const MatDd& x, const VecDd& at_mean,
                           const VecDd& mean, bool keep_low) {
  const Index m = x.rows();
  const std::optional<AffineMap>& map = coordinates.from_block();
  const VecDd point = coordinates.block_point(mean);
  MatDd values(m + 1, x.cols());
  values.topRows(m) = map ? times(map->matrix, x) : x;
  for (Index c = 0; c < x.cols(); ++c) {
    values(m, c) = at_mean[c];
    for (Index j = 0; j < m; ++j) {
      values(m, c) -= values(j, c) * point[j].lo;
      if (map) values(m, c) += x(j, c) * map->constant[j];
    }
  }
  return {to_matrix(values.cast<double>()), keep_low ? to_matrix(low_parts(values)) : Matrix()};
}

// The raw coefficients and the intercepts of the functions that have these values at the mean.
std::pair<MatDd, VecDd> in_raw_terms(const Solution& solution, const MatDd& x,
                                     const VecDd& at_mean) {
  const Coordinates& coordinates = solution.coordinates;
  std::pair result(coordinates.to_raw(x),
                   coordinates.intercepts(x, at_mean, solution.moments.mean));
  if (!solution.raw_constraints) return result;
  Runtime runtime(1);
  const MatDd steps = solution.raw_constraints->impose(result.first, true, runtime);
  // Φ times a null vector is the same constant about any origin.
  const MatDd constants = product(solution.raw_constraints->directions.transpose(),
                                  VecDd(solution.moments.mean.head(x.rows())), runtime);
  result.second += product(steps.transpose(), constants, runtime);
  return result;
}

void require_in_range(bool finite) {
  if (!finite) refuse("the coefficients overflow; rescale X and y to between 1e-150 and 1e150");
}

// Raw coefficients that are good only to double need no more than that for their intercepts.
void take_coefficients(Solution& solution, Fit& fit) {
  fit.coef = std::move(solution.coef);
  const VecDd& mean = solution.moments.mean;
  VecD at_centre = VecD::Zero(fit.coef.cols());
  VecD rest = low_parts(solution.mean_response);
  for (Index j = 0; j < fit.coef.rows(); ++j) {
    at_centre += map(fit.coef).row(j).transpose() * mean[j].hi;
    rest -= map(fit.coef).row(j).transpose() * mean[j].lo;
  }
  fit.predictor.centre = to_vector(mean.head(fit.coef.rows()).cast<double>());
  fit.predictor.mean_response = to_vector(solution.mean_response.cast<double>() + rest);
  fit.intercept = to_vector(solution.mean_response.cast<double>() - at_centre + rest);
  require_in_range(map(fit.intercept).allFinite());  // Any coefficient that is not would show here.
}

void set_coefficients(const Solution& solution, Fit& fit) {
  const Coordinates& coordinates = solution.coordinates;
  const MatDd coef = solution.precise_coef();
  const VecDd& mean = solution.moments.mean;
  const auto [raw, intercepts] = in_raw_terms(solution, coef, solution.mean_response);
  fit.coef = to_matrix(raw.cast<double>());
  fit.intercept = to_vector(intercepts.cast<double>());
  require_in_range(map(fit.coef).allFinite() && map(fit.intercept).allFinite());
  Predictor& predictor = fit.predictor;
  predictor.centre = to_vector(coordinates.block_point(mean).head(coef.rows()).cast<double>());
  predictor.mean_response.resize(coef.cols());
  for (Index k = 0; k < coef.cols(); ++k) {
    double rest = solution.mean_response[k].lo;
    for (Index j = 0; j < coef.rows(); ++j) rest -= coef(j, k).hi * mean[j].lo;
    predictor.mean_response[k] = solution.mean_response[k].hi + rest;
  }
  predictor.predictions =
      solution.needs_low_parts || !coordinates.raw()
          ? row_functions(coordinates, coef, solution.mean_response, mean, solution.needs_low_parts)
          : RowFunctions();
}

void set_covariance(const Solution& solution, CovarianceFactor& factor, Fit& fit) {
  const Coordinates& coordinates = solution.coordinates;
  const FirstMoments& moments = solution.moments;
  Covariance& covariance = fit.covariance.emplace(std::move(factor.rest));
  covariance.mean_offset = to_vector(low_parts(moments.mean.head(fit.coef.rows())).col(0));
  covariance.total_weight = moments.weight.hi / moments.decay_ratio;
  covariance.total_weight_low = moments.weight.lo / moments.decay_ratio;
  covariance.intercept_defined = solution.intercept_defined;
  if (coordinates.raw() && !factor.needs_low_parts) {
    covariance.root = to_matrix(factor.root.cast<double>());
  } else {
    const VecDd zeros = VecDd::Zero(factor.root.cols());
    const auto [raw, intercepts] = in_raw_terms(solution, factor.root, zeros);
    covariance.root = to_matrix(raw.cast<double>());
    covariance.intercept_along_root = to_vector(intercepts.cast<double>());
    covariance.along_root =
        row_functions(coordinates, factor.root, zeros, moments.mean, factor.needs_low_parts);
  }
  const NullSpace& null = factor.null;
  if (factor.open.empty() || null.tolerance.size() == 0) return;
  // All of the tolerance may have been used up by one row of ordinary weight.
  covariance.null = {row_functions(coordinates, null.directions.cast<Dd>(),
                                   VecDd::Zero(null.tolerance.size()), moments.mean, false),
                     to_vector(null.tolerance * std::sqrt(moments.count / moments.weight.hi)),
                     std::move(factor.open)};
}

}  // namespace

Likelihood::Likelihood(const FirstMoments& moments, const Factors* factors)
    : alone(factors != nullptr ? static_cast<double>(factors->singletons) : 0.0),
      rows(moments.effective_count() - alone),
      log_weight_(moments.log_weight - (factors != nullptr ? factors->singleton_log_weight : 0.0)),
      decay_ratio_(moments.decay_ratio) {}

double Likelihood::log_at(double residual_norm) const {
  return log_weight_ / decay_ratio_ / 2 - rows * std::log(residual_norm / std::sqrt(decay_ratio_)) -
         rows / 2 * (std::log(2 * std::numbers::pi / rows) + 1);
}

void present(Solution& solution, Fit& fit) {
  if (solution.in_double && !solution.needs_low_parts) {
    take_coefficients(solution, fit);
  } else {
    set_coefficients(solution, fit);
  }
  fit.rss = to_vector(solution.residual_norm.cwiseAbs2());
  if (!map(fit.rss).allFinite())
    refuse("the residual sum of squares overflows; rescale y and the weights to below 1e150");
  if (solution.covariance) set_covariance(solution, *solution.covariance, fit);
  fit.report = solution.report;
  fit.n_rows = solution.moments.count;
  fit.predictor.layout = std::move(solution.layout);
  fit.predictor.has_intercept = solution.intercept;
}

}  // namespace gramfit::detail
