// The estimators whose coefficients may come to rest on a bound or on 0, as recipes on a Loss.
#pragma once

#include "estimators/fitting.hpp"
#include "solvers/active_set/constrained.hpp"

namespace gramfit::detail {

/// Checks the bounds. `features` are the raw ones, and `preferred` the same about the origin that
/// they would otherwise take.
ConstrainedProblem pose_constrained(const Features& features, const Features& preferred,
                                    Index targets, const Options& options, Runtime& runtime);

/// Throws for arguments that the lasso does not take.
void check_lasso(std::span<const double> lams, const char* name, double l1_ratio,
                 const Options& options);
/// Whether there is neither a bound nor an absolute penalty, so that ridge gives the answer.
bool is_ridge(std::span<const double> lams, double l1_ratio, const Options& options);
LassoFit as_lasso(RidgeFit fit, double l1_ratio);

LassoFit fit_lasso(Loss& loss, std::span<const double> lams, double l1_ratio);
LassoCVFit fit_lasso_cv(const ConstrainedProblem& posed, const Design& design, const Search& search,
                        double l1_ratio, Runtime& runtime);

/// Least squares or ridge within the bounds. `unbounded` fits without them, and may be empty. Where
/// the optimum is not unique or the raw features are poor, its answer is taken if it lies within
/// the bounds, since it has the least norm and works about an origin.
template <class Result>
Result fit_bounded(Loss& loss, std::span<const double> lams,
                   const std::function<Result()>& unbounded);

}  // namespace gramfit::detail
