// What the estimators share, and ridge, which needs nothing more.
#include "estimators/fitting.hpp"

#include "basis/implied.hpp"
#include "estimators/inference.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {

bool wants_intercept(const Options& options, const Features& features) {
  return options.intercept ? *options.intercept : !features.has_constant_column();
}

void require_classical(const Options& options) {
  if (!is_classical(options.inference))
    refuse(
        "robust errors and absorbed effects need the rows, and only least_squares on rows has "
        "them; use that");
}

void require_no_bounds(const Options& options) {
  if (!options.bounds.empty())
    refuse(
        "bounds are for ridge, the lasso, and least_squares with classical errors and nothing "
        "absorbed; use one of those");
}

void require_no_penalty_option(const Options& options) {
  if (options.penalty)
    refuse("additive takes no penalty, since its terms bring their own; use a smooth or shrunk");
}

Problem unpenalised(const Features& features, Index targets, bool intercept, Runtime& runtime) {
  return {features,
          nullptr,
          targets,
          intercept,
          Precision::standard,
          Coordinates(features, intercept, {}, runtime),
          no_penalty(features),
          {},
          implied_null(features, intercept)};
}

MatD read_prior_mean(const Prior& prior, Index m, Index k) {
  if (!prior.mean) return {};
  const View& mean = *prior.mean;
  if ((mean.rows != m && mean.rows != 1) ||
      (mean.cols != 1 && (mean.cols != k || mean.rows != m))) {
    refuse("prior_mean has shape (", mean.rows, ", ", mean.cols, "); give one value, ", m,
           " values or a ", m, " x ", k, " matrix");
  }
  return Source(mean, "prior_mean").read_all().replicate(mean.rows == m ? 1 : m, k / mean.cols);
}

void require_not_negative(std::span<const double> values, const char* name) {
  for (const double value : values) {
    if (!(value >= 0)) refuse(name, " is ", value, "; it must be from 0 to infinity");
  }
}

std::vector<double> per_target(std::span<const double> values, Index k, const char* name) {
  if (values.size() != 1 && std::ssize(values) != k) {
    refuse(name, " has ", values.size(), " values for ", k, " targets; give one, or one for each");
  }
  require_not_negative(values, name);
  return values.size() == 1 ? std::vector<double>(k, values[0])
                            : std::vector(values.begin(), values.end());
}

RidgeFit fit_ridge(Job& job, std::span<const double> lams) {
  RidgeFit fit;
  fit.lam = per_target(lams, job.problem.targets, "lam");
  Solution solution = solve(job, fit.lam);
  present(job.problem, solution, job.runtime, fit);
  return fit;
}

}  // namespace gramfit::detail
