// Ridge on sparse rows without a Gram matrix: conjugate gradients in double, restarted from
// residuals in double-double. docs/accuracy.md derives the bound that stops it.
#pragma once

#include "equations/solution.hpp"

namespace gramfit::detail {

constexpr Index kMostIterations = 20'000;

class SparseRidge {
 public:
  struct Answer {
    VecDd coef;
    Dd mean_response;  // The prediction at the mean of X.
    double rss = 0;
    double error = 0;  // A bound, relative as in the contract.
    double condition = 1;
    int restarts = 0;
  };

  /// One pass, which throws for bad values. The design must be sparse, and the diagonal penalty
  /// positive. The arguments must outlive this object.
  SparseRidge(const Design& design, const VecD& penalty, bool intercept, Runtime& runtime);

  /// For λ > 0. It stops at this error, or after `most_steps` passes. `start` may be empty.
  [[nodiscard]] Answer solve(Index target, double lam, const VecDd& start, double tolerance,
                             Index most_steps) const;

  /// The same for each target at its own λ, within the contract. `start` is M × K, or empty.
  [[nodiscard]] Solution solve(std::span<const double> lams, const MatDd& start,
                               Index most_steps) const;

  /// Of [X T], or zeros without an intercept.
  [[nodiscard]] const VecDd& mean() const { return mean_; }
  /// Of those columns, about that mean.
  [[nodiscard]] const VecD& norms() const { return norms_; }
  [[nodiscard]] double weight() const { return weight_.hi; }
  /// About what one step costs.
  static double cycles_per_step(const Design& design);

 private:
  struct Bound;

  void measure_columns();
  [[nodiscard]] VecD gram_times(const VecD& v) const;
  /// Fills in the answer's level and rss, and returns the residual of the normal equations.
  VecD measure(Index target, const VecD& shrinkage, Answer& answer) const;
  /// Improves the coefficients, and returns the number of steps.
  Index iterate(VecD residual, const Bound& bound, double tolerance, Index most_steps,
                VecDd& coef) const;

  const Design& design_;
  const VecD& penalty_;
  bool intercept_;
  Runtime& runtime_;
  Dd weight_;
  VecDd mean_;
  VecD rounded_mean_;  // M
  VecD norms_;
};

}  // namespace gramfit::detail
