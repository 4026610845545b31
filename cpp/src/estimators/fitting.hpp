// Each estimator as a recipe on a job, wherever the job's sums come from.
#pragma once

#include "results/assemble.hpp"
#include "tuning/search.hpp"

namespace gramfit::detail {

LeastSquaresFit fit_least_squares(Job& job);
RidgeFit fit_ridge(Job& job, std::span<const double> lams);
/// The path is left to the fit's `deferred_path`.
RidgeCVFit fit_ridge_cv(Job& job, const Search& search);
/// `mean` is the prior's, as read_prior_mean() gives it.
Posterior fit_bayes(Job& job, const Prior& prior, const MatD& mean);

/// Fills in the candidates, their scores and the chosen λ. Throws if that has no finite score.
void record_choice(const Choice& choice, const Search& search, const MatD& scores, RidgeCVFit& fit);

/// Whether a chosen λ is the least or greatest of the caller's, and there is room beyond it.
bool at_edge(const std::vector<double>& lams, const std::vector<double>& chosen);

/// Fills in the statistics of least squares from the rss and the targets' `total` norms. Returns
/// the standard deviation of each one's noise.
VecD set_statistics(const Solution& solution, const VecD& total, bool intercept,
                    LeastSquaresFit& fit);

/// An unseen level gets the prior of its term's other levels, on average. `penalty` is the diagonal
/// on the raw features.
void set_unseen_prior(const Features& features, const VecD& penalty, Posterior& fit);

// The arguments that they share.

/// Whether to fit an intercept.
bool wants_intercept(const Options& options, const Features& features);
/// For the estimators that have neither robust errors nor absorbed effects.
void require_classical(const Options& options);
/// For the estimators that have no bounds.
void require_no_bounds(const Options& options);
/// For additive, whose terms bring their own.
void require_no_penalty_option(const Options& options);
/// The penalty of a fit that has none.
inline Penalty no_penalty(const Features& features) {
  return Penalty(VecD::Zero(features.count()));
}
/// A problem with neither rows nor a penalty, for what it finds out about its features and sums.
Problem unpenalised(const Features& features, Index targets, bool intercept, Runtime& runtime);
/// M × K, or empty.
MatD read_prior_mean(const Prior& prior, Index m, Index k);
/// Throws unless each value is from 0 to infinity.
void require_not_negative(std::span<const double> values, const char* name);
/// The same, for one value or K. Returns K.
std::vector<double> per_target(std::span<const double> values, Index k, const char* name);

}  // namespace gramfit::detail
