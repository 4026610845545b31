#include "results/assemble.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The functions level + (the solver's columns − mean)ᵀx, about the rounded mean.
RowFunctions row_functions(const Coordinates& coordinates, const MatDd& x, const VecDd& level,
                           const VecDd& mean, bool keep_low) {
  const Index m = x.rows();
  const std::optional<AffineMap>& map = coordinates.from_block();
  const VecDd point = coordinates.block_point(mean);
  MatDd values(m + 1, x.cols());
  values.topRows(m) = map ? times(map->matrix, x) : x;
  for (Index c = 0; c < x.cols(); ++c) {
    values(m, c) = level[c];
    for (Index j = 0; j < m; ++j) {
      values(m, c) -= values(j, c) * point[j].lo;
      if (map) values(m, c) += x(j, c) * map->constant[j];
    }
  }
  return {to_matrix(values.cast<double>()), keep_low ? to_matrix(low_parts(values)) : Matrix()};
}

// The value of each of those functions where the raw features are 0.
VecDd at_zero(const Coordinates& coordinates, const MatDd& x, VecDd level, const VecDd& mean) {
  for (Index j = 0; j < x.rows(); ++j) {
    const Dd distance = coordinates.at_zero(j) - mean[j];
    for (Index c = 0; c < x.cols() && distance.hi != 0; ++c) level[c] += x(j, c) * distance;
  }
  return level;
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

}  // namespace

void set_coefficients(const Coordinates& coordinates, const MatDd& coef, const VecDd& level,
                      const VecDd& mean, bool low_parts, Fit& fit) {
  fit.coef = coordinates.raw() ? to_matrix(coef.cast<double>())
                               : to_matrix(coordinates.to_raw(coef).cast<double>());
  fit.intercept = to_vector(at_zero(coordinates, coef, level, mean).cast<double>());
  require_in_range(map(fit.coef).allFinite() && map(fit.intercept).allFinite());
  Predictor& predictor = fit.predictor;
  predictor.centre = to_vector(coordinates.block_point(mean).head(coef.rows()).cast<double>());
  predictor.mean_response.resize(coef.cols());
  for (Index k = 0; k < coef.cols(); ++k) {
    double rest = level[k].lo;
    for (Index j = 0; j < coef.rows(); ++j) rest -= coef(j, k).hi * mean[j].lo;
    predictor.mean_response[k] = level[k].hi + rest;
  }
  predictor.predictions = low_parts || !coordinates.raw()
                              ? row_functions(coordinates, coef, level, mean, low_parts)
                              : RowFunctions();
}

void set_centre(const VecDd& mean, double total_weight, GaussianFit& fit) {
  fit.covariance.emplace().mean_offset.resize(fit.coef.rows());
  for (Index j = 0; j < fit.coef.rows(); ++j) fit.covariance->mean_offset[j] = mean[j].lo;
  fit.covariance->total_weight = total_weight;
}

void set_root(const Coordinates& coordinates, const MatDd& root, Index whitened, const VecDd& mean,
              bool low_parts, GaussianFit& fit) {
  Covariance& uncertainty = fit.covariance.value();
  uncertainty.root = to_matrix(coordinates.to_raw(root).cast<double>());
  uncertainty.whitened = whitened;
  if (coordinates.raw() && !low_parts) return;
  const VecDd zeros = VecDd::Zero(root.cols());
  uncertainty.along_root = row_functions(coordinates, root, zeros, mean, low_parts);
  uncertainty.intercept_along_root =
      to_vector(at_zero(coordinates, root, zeros, mean).cast<double>());
}

void set_null(const Coordinates& coordinates, const NullSpace& null, Indices counts,
              const FirstMoments& moments, GaussianFit& fit) {
  // All of the tolerance may have been used up by one row of ordinary weight.
  fit.covariance.value().null = {
      row_functions(coordinates, null.directions.cast<Dd>(), VecDd::Zero(null.tolerance.size()),
                    moments.mean, false),
      to_vector(null.tolerance * std::sqrt(moments.count / moments.weight.hi)), std::move(counts)};
}

void present(const Problem& problem, Solution& solution, const Runtime& runtime, Fit& fit) {
  if (solution.in_double && !solution.needs_low_parts) {
    take_coefficients(solution, fit);
  } else {
    set_coefficients(problem.coordinates, solution.precise_coef(), solution.mean_response,
                     solution.moments.mean, solution.needs_low_parts, fit);
  }
  fit.rss = to_vector(solution.residual_norm.cwiseAbs2());
  if (!map(fit.rss).allFinite())
    refuse("the residual sum of squares overflows; rescale y and the weights to below 1e150");
  fit.report = solution.report;
  fit.predictor.layout = problem.features.layout();
  fit.predictor.has_intercept = problem.intercept;
  fit.predictor.threads = runtime.threads_asked();
}

}  // namespace gramfit::detail
