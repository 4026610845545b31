// What the accuracy contract promises, and the thresholds that follow. See docs/accuracy.md.
#pragma once

namespace gramfit::detail {

/// The relative error promised for the coefficients.
constexpr double kCoefTolerance = 1e-11;
/// The same for a generalized linear model, whose weights are rounded to double.
constexpr double kGlmTolerance = 1e-9;
/// A solution near zero is judged against this fraction of the target's norm.
constexpr double kNearZero = 1e-3;
/// The relative error aimed at for the residual sum of squares, a tenth of what is promised.
constexpr double kRssTolerance = 1e-9;
/// The same for predictions, against the target's spread.
constexpr double kPredictionTolerance = 1e-9;
/// The estimated error that a factor in double may leave in a covariance or a leverage.
constexpr double kInverseTolerance = 2e-10;
/// Rows are multiplied by coefficients, or by a covariance's root, in double-double if rounding
/// those to double would move the result by more than this. It is a root mean square over the data,
/// so it leaves a wide margin for single rows.
constexpr double kRoundingTolerance = 1e-11;
/// Residuals below this fraction of their terms are zero: stored data cannot get so close by
/// accident.
constexpr double kNoResidual = 1e-21;
/// Where few distinct values make roundings repeat, errors measure up to 0.8 of the model's.
constexpr double kErrorMargin = 2;
/// Past this contraction, refinement would take more passes than better sums cost.
constexpr double kRefinableContraction = 1e-3;

/// How much of the sums' noise their products with the targets have. Many products of either sign
/// have partial sums far below the norms: the errors of Φᵀt measure under 2u there, which keeps a
/// target of pure noise on the first rung.
inline double target_noise_share(double rows) { return rows > 10'000 ? 0.25 : 1.0; }

}  // namespace gramfit::detail
