// Maximum likelihood and its statistics.
#include <numbers>

#include "algebra/multiply.hpp"
#include "estimators/fitting.hpp"

namespace gramfit::detail {
namespace {

// The targets' norms for R², centred if the model can express a constant.
VecD total_norms(Job& job, const Solution& solution, LeastSquaresFit& fit) {
  const std::optional<Sums<double>>& centred = job.sums.centred();
  const VecD& spread = solution.moments.target_spread;
  if (!centred) return spread;
  if (spans_constant(*centred, solution.root.cast<double>(), job.runtime)) {
    const VecDd sums = centred->mean.head(job.problem.m()) * centred->weight;
    const MatDd along = product(solution.root.transpose(), sums, job.runtime);
    fit.constant =
        to_vector(job.problem.coordinates.to_raw(product(solution.root, along, job.runtime))
                      .col(0)
                      .cast<double>());
    return spread;
  }
  const VecD means =
      centred->mean.tail(spread.size()).cast<double>() * std::sqrt(centred->weight.hi);
  return spread.binaryExpr(means, &hypotenuse);
}

}  // namespace

// They are those of the sums divided by the decay ratio, which stand for n rows. Norms, not their
// squares, stay in range at any magnitude.
VecD set_statistics(const Solution& solution, const VecD& total, bool intercept,
                    LeastSquaresFit& fit) {
  const FirstMoments& moments = solution.moments;
  const double n = moments.effective_count();
  const double parameters =
      static_cast<double>(solution.report.rank + (intercept ? 1 : 0)) + fit.absorbed_df;
  fit.count = moments.count;
  fit.df_resid = std::max(0.0, n - parameters);
  VecD noise(total.size());
  for (Index k = 0; k < total.size(); ++k) {
    const double residual = solution.residual_norm[k] / std::sqrt(moments.decay_ratio);
    noise[k] = fit.df_resid > 0 ? residual / std::sqrt(fit.df_resid) : kNaN;
    fit.noise_var.push_back(noise[k] * noise[k]);
    fit.noise_var_ml.push_back(fit.rss[k] / moments.count);
    fit.r2.push_back(total[k] > 0 ? 1 - std::pow(solution.residual_norm[k] / total[k], 2) : kNaN);
    const double log_likelihood = moments.log_weight / moments.decay_ratio / 2 -
                                  n * std::log(residual) -
                                  n / 2 * (std::log(2 * std::numbers::pi / n) + 1);
    fit.log_likelihood.push_back(log_likelihood);
    fit.aic.push_back(2 * parameters - 2 * log_likelihood);
    fit.bic.push_back(std::log(n) * parameters - 2 * log_likelihood);
  }
  return noise;
}

LeastSquaresFit fit_least_squares(Job& job) {
  const Problem& problem = job.problem;
  Solution solution = solve(job, std::vector<double>(problem.targets, 0.0), {}, Wanted::covariance);
  const FirstMoments& moments = solution.moments;
  LeastSquaresFit fit;
  present(problem, solution, job.runtime, fit);
  if (problem.rows != nullptr && problem.rows->absorbed() != nullptr)
    fit.absorbed_df = problem.rows->absorbed()->df;
  set_centre(moments.mean, moments.weight.hi / moments.decay_ratio, fit);
  set_root(problem.coordinates, solution.root, solution.root.cols(), moments.mean,
           solution.root_needs_low_parts, fit);
  if (const Index nullity = solution.null.tolerance.size(); nullity > 0) {
    set_null(problem.coordinates, solution.null, Indices(problem.targets, nullity), moments, fit);
  }
  const VecD noise =
      set_statistics(solution, total_norms(job, solution, fit), problem.intercept, fit);
  fit.covariance->deviation = Matrix(solution.root.cols(), problem.targets);
  map(fit.covariance->deviation).rowwise() = noise.transpose() * std::sqrt(moments.decay_ratio);
  fit.covariance->intercept_defined = solution.intercept_defined;
  return fit;
}

}  // namespace gramfit::detail
