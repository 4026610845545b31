#include "estimators/least_squares.hpp"

#include "results/assemble.hpp"

namespace gramfit::detail {

// They are those of the sums divided by the decay ratio, which stand for n rows. Norms, not their
// squares, stay in range at any magnitude.
LeastSquaresFit least_squares_of(Solution& solution, const Factors* factors) {
  LeastSquaresFit fit;
  present(solution, fit);
  const FirstMoments& moments = solution.moments;
  const VecD& total = solution.total_norm;
  const Likelihood likelihood(moments, factors);
  const double alone = likelihood.alone;
  const double parameters = static_cast<double>(fit.report.rank + (solution.intercept ? 1 : 0)) +
                            moments.absorbed - alone;
  fit.count = moments.count - alone;
  fit.df_resid = solution.residual_df();
  fit.absorbed_df = moments.absorbed;
  fit.constant = std::move(solution.constant);
  for (Index k = 0; k < total.size(); ++k) {
    const double residual = solution.residual_norm[k] / std::sqrt(moments.decay_ratio);
    const double noise = fit.df_resid > 0 ? residual / std::sqrt(fit.df_resid) : kNaN;
    fit.noise_var.push_back(noise * noise);
    fit.noise_var_ml.push_back(fit.rss[k] / fit.count);
    fit.r2.push_back(total[k] > 0 ? 1 - std::pow(solution.residual_norm[k] / total[k], 2) : kNaN);
    const double log_likelihood = likelihood.log_at(solution.residual_norm[k]);
    fit.log_likelihood.push_back(log_likelihood);
    fit.aic.push_back(2 * parameters - 2 * log_likelihood);
    fit.bic.push_back(std::log(likelihood.rows) * parameters - 2 * log_likelihood);
  }
  return fit;
}

void count_effects_in_r2(const VecD& totals, LeastSquaresFit& fit) {
  fit.within_r2 = fit.r2;
  for (Index t = 0; t < totals.size(); ++t)
    fit.r2[t] = totals[t] > 0 ? 1 - std::pow(std::sqrt(fit.rss[t]) / totals[t], 2) : kNaN;
}

}  // namespace gramfit::detail
