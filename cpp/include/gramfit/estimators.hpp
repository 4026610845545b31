// The estimators of t = wᵀφ(x) + ε.
//
// Shapes: x is N × D and y is N × K. The basis turns D inputs into M features.
// Ownership: the data is read in place and not kept.
// Exceptions: bad input throws std::invalid_argument, naming the argument, the value and the cure;
// see also errors.hpp. Hard input does not throw: check Fit::report.
// Threads: any number of calls may run at once. They share one pool of helper threads.
#pragma once

#include <gramfit/data.hpp>
#include <gramfit/fits.hpp>
#include <gramfit/options.hpp>
#include <span>

namespace gramfit {

/// Maximum likelihood, with its statistics.
GRAMFIT_API LeastSquaresFit least_squares(const Data& x, const Data& y,
                                          const Options& options = {});

/// Minimises Σ weightᵢ·rᵢ² + λ·wᵀPw, for λ from 0 to infinity.
GRAMFIT_API RidgeFit ridge(const Data& x, const Data& y, double lam = 1.0,
                           const Options& options = {});
/// The same with one λ for each target.
GRAMFIT_API RidgeFit ridge(const Data& x, const Data& y, std::span<const double> lam,
                           const Options& options = {});

/// Ridge at the λ that cross-validation favours. Ties take the larger λ.
GRAMFIT_API RidgeCVFit ridge_cv(const Data& x, const Data& y, const Search& search = {},
                                const Options& options = {});

/// Minimises ½Σ weightᵢ·rᵢ² + λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²): the lasso, or for an
/// `l1_ratio` below 1 the elastic net. Zeros, and bounds that are reached, are exact.
GRAMFIT_API LassoFit lasso(const Data& x, const Data& y, double lam = 1.0, double l1_ratio = 1.0,
                           const Options& options = {});
/// The same with one λ for each target.
GRAMFIT_API LassoFit lasso(const Data& x, const Data& y, std::span<const double> lam,
                           double l1_ratio = 1.0, const Options& options = {});

/// The lasso at the λ that cross-validation favours for each target. A training set is fitted at λ
/// times its share of the weight. The lasso has no shortcut for leave-one-out, so that default of
/// Search stands here for its number of `folds`.
GRAMFIT_API LassoCVFit lasso_cv(const Data& x, const Data& y, const Search& search = {},
                                double l1_ratio = 1.0, const Options& options = {});

/// The Gaussian posterior. The intercept and the null space of P have flat priors of density 1.
GRAMFIT_API Posterior bayes(const Data& x, const Data& y, const Prior& prior = {},
                            const Options& options = {});

/// The posterior with a λ for each penalty that the terms bring, all chosen by the evidence, with
/// flat priors on what is unpenalised. That is REML. Each target has its own.
GRAMFIT_API AdditiveFit additive(const Data& x, const Data& y, const Lams& lams = {},
                                 const Options& options = {});

/// ΦᵀWΦ, M × M and symmetric. Reads the options `basis`, `weights`, `missing`, `threads`, `cancel`
/// and `progress`.
GRAMFIT_API Matrix gram(const Data& x, const Options& options = {});

/// DᵀD, m × m, where D takes differences of the given order: the penalty of P-splines.
GRAMFIT_API Matrix difference_penalty(Index m, int order = 2);

namespace detail {

/// A fit with no more than its terms() and feature_names(), by which labelled arguments are
/// matched.
GRAMFIT_API Fit outline(const Data& x, const Data& y, const Search& search, const Options& options);

/// ridge_cv that may leave `path` and `intercept_path` to the fit's `deferred_path`.
GRAMFIT_API RidgeCVFit ridge_cv_deferring_path(const Data& x, const Data& y, const Search& search,
                                               const Options& options);

/// N × (K·L): each row's residual under the ridge fit without it, target by target, for each λ. It
/// is NaN for a row of weight 0.
GRAMFIT_API Matrix held_out_residuals(const Data& x, const Data& y, std::span<const double> lams,
                                      const Options& options);

}  // namespace detail

}  // namespace gramfit
