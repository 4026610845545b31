// Wald's tests of several coefficients at once.
#pragma once

#include "basis/features.hpp"
#include "results/covariance.hpp"

namespace gramfit::detail {

class WaldTests {
 public:
  /// For these targets, which share their degrees of freedom. The fit and the runtime must outlive
  /// this object.
  WaldTests(const GaussianFit& fit, Span targets, Runtime& runtime);
  WaldTests(const GaussianFit& fit, Runtime& runtime)
      : WaldTests(fit, {0, fit.coef.cols()}, runtime) {}

  /// That restrictions·coef = values. It is NaN unless the data have `determined` the left side.
  [[nodiscard]] FTest test(const MatD& restrictions, const VecD& values, bool determined) const;
  /// That the coefficients of a span are 0, but along directions in which the rest can stand in for
  /// them.
  [[nodiscard]] FTest test(Span span, const MatD& replaceable, bool determined) const;
  /// Those directions: the span's part of the null vectors.
  [[nodiscard]] MatD replaceable(Span span) const;
  /// Whether they are known.
  [[nodiscard]] bool testable(Span span) const { return !is_dependent(span) || open_.size() > 0; }
  /// Independent combinations of a span's coefficients, whose classical covariance is in proportion
  /// to I: their estimates for each target, and below each other their covariances. What cannot be
  /// estimated is NaN.
  [[nodiscard]] std::pair<MatD, MatD> whitened(Span span) const;
  /// wᵀV⁺w for a span and the first target. A penalty may leave V nearly singular.
  [[nodiscard]] double quadratic_form(Span span, const MatD& replaceable) const;
  /// Whether there are more restrictions than the clusters can support.
  [[nodiscard]] bool exceeds_clusters(const FTest& test) const {
    return !fit_.cluster_counts.empty() && test.df_tested > test.df_resid;
  }

 private:
  [[nodiscard]] bool is_dependent(Span span) const;
  [[nodiscard]] MatD across(Span span, const MatD& replaceable) const;
  [[nodiscard]] FTest as_stored(const MatD& restrictions, const VecD& values,
                                const Indices& involved, bool determined) const;

  const GaussianFit& fit_;
  Span targets_;
  Runtime& runtime_;
  Features features_;
  std::optional<GaussianFit> moved_;  // The fit in terms of its features about their origin.
  const GaussianFit& stored_;         // That, or else the fit.
  CovarianceRoot covariance_;
  MatD root_;  // The classical one, which tells which restrictions repeat others.
  VecD root_norms_;
  MatD implied_;
  MatD open_;
};

VecD safe_row_norms(const MatD& rows);

}  // namespace gramfit::detail
