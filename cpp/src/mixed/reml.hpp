// The evidence of a mixed model as a function of its λs, with the noise at its best: REML.
//
// Up to a constant, −2·log evidence = ν·log D + log det A − log det P. Here A = G + P, D is the
// penalised residual sum of squares, and ν is the rows less the coefficients with flat priors. If
// the noise σ² is known, D/σ² takes the place of ν·log D.
#pragma once

#include "mixed/mixed_model.hpp"

namespace gramfit::detail {

struct RemlPoint {
  double value = kInfinity;
  double error = kInfinity;           // Of the value.
  double relative_error = kInfinity;  // Of D and of the derivatives.
  bool perfect = false;               // D is lost in rounding.
  double squares = 0;                 // D
  double misfit = 0;  // The term with D. It rises with each λ, and the rest of the value falls.

  // On request, by log λ. The gradient is a difference from each penalty's degrees of freedom.
  VecD gradient;
  MatD hessian;
  VecD misfit_gradient;
  MatD misfit_hessian;
  VecD edf;
  MatD information;  // Fisher's, for a known noise.
  MatD leaning;      // size × J: how much of each axis would stand in for those of a penalty.
};

template <class T>
class Reml {
 public:
  /// The model and the runtime must outlive this object.
  Reml(const MixedModel& model, Index target, Runtime& runtime)
      : model_(model), equations_(model, target), target_(target), runtime_(runtime) {}

  /// Each λ is in its unit. The derivatives by one that is infinite mean nothing.
  [[nodiscard]] RemlPoint at(const VecD& lams, bool derivatives) const;

 private:
  [[nodiscard]] RemlPoint value_at(const ScaledEquations<T>& equations, const Vec<T>& x,
                                   double squares, double log_det, double trace) const;
  [[nodiscard]] RemlPoint value_without_inverse(const ScaledEquations<T>& equations) const;

  /// The derivative of the misfit by D.
  [[nodiscard]] double misfit_rate(double squares) const {
    const double unit = model_.target_unit[target_];
    return model_.noise_var ? unit * unit / *model_.noise_var : model_.residual_df / squares;
  }

  struct Slopes;
  [[nodiscard]] Slopes axis_slopes(const VecD& lams, const ScaledEquations<T>& equations,
                                   const Mat<T>& inverse, const Vec<T>& x, RemlPoint& point) const;
  void add_level_slopes(const ScaledEquations<T>& equations, const Mat<T>& inverse, const Vec<T>& x,
                        Slopes& slopes, RemlPoint& point) const;

  const MixedModel& model_;
  TargetEquations<T> equations_;
  Index target_;
  Runtime& runtime_;
};

}  // namespace gramfit::detail
