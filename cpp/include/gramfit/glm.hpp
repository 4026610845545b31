// Generalized linear models: logistic, Poisson, gamma and Tweedie regression.
//
// Shapes, ownership, exceptions and threads are as in estimators.hpp and fits.hpp. There is one
// target, so K is 1.
#pragma once

#include <gramfit/fits.hpp>

namespace gramfit {

/// What is added to half the deviance.
struct GlmPenalty {
  /// λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²), as for `lasso`. Options::standardize defaults to
  /// whether `l1_ratio` is positive.
  double lam = 0;
  double l1_ratio = 0;
  /// Those of the terms' own penalties, as for `additive`. Laplace's approximation of the evidence
  /// chooses the others.
  Lams lams{};  // NOLINT(readability-redundant-member-init)
};

/// The coefficients, their covariance and the terms' effects are on the scale of the link. With a
/// quadratic penalty the covariance is the posterior's. There is none with absolute values, with
/// bounds, or for sparse rows that were fitted by iteration.
///
/// `converged` says that the coefficients are within 1e-9 of the optimum, and that any search for λ
/// has ended. `r2` is the share of the deviance explained, and `rss` is Pearson's statistic.
struct GRAMFIT_API GlmFit : AdditiveFit {
  double lam = 0;
  double l1_ratio = 0;
  double deviance = 0;
  double null_deviance = 0;  ///< With only the offset, and a constant if the model has one.
  double dispersion = 1;
  double log_likelihood = 0;  ///< NaN for a Tweedie power below 2, as in R.
  Index n_iterations = 0;     ///< Newton's steps on all the rows.
  /// The rows, in rising order, that some direction fits perfectly. They were left out. A
  /// coefficient or an effect that only they determine is NaN, and so is a prediction that needs
  /// it.
  std::vector<Index> separated;
  Index n_given = 0;  ///< The rows of x.

  [[nodiscard]] Family family() const { return predictor.response.value().family; }
  /// The failure and the success of a binomial. Empty for shares.
  [[nodiscard]] const std::vector<Level>& classes() const {
    return predictor.response.value().classes;
  }

  /// N × 1. It reads the options `offset`, `inference.absorb` and `inference.slopes`.
  [[nodiscard]] Matrix linear_predictor(const Data& x, const Options& options = {}) const;
  /// Throws for a fit with absorbed effects, as does the next.
  [[nodiscard]] Matrix linear_predictor_std(const Data& x, const Options& options = {}) const {
    return predict_std(x, Band::curve, options);
  }
  /// The band of the linear predictor, as means. It reads the option `offset`.
  [[nodiscard]] Interval mean_interval(const Data& x, double level = 0.95,
                                       const Options& options = {}) const {
    return predict_interval(x, level, Band::curve, options);
  }
};

/// Minimises half the deviance plus the penalty. A binomial target has two values, of which the
/// greater is the success; or it holds shares from 0 to 1, with the trials as weights. Throws for a
/// target outside the family's range, and if every row is separated.
GRAMFIT_API GlmFit glm(const Data& x, const Data& y, Family family, const GlmPenalty& penalty = {},
                       const Options& options = {});

}  // namespace gramfit
