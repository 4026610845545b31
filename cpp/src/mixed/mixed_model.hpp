// The normal equations (G + Σ λⱼ·Sⱼ)·x = b of a model with several penalties, along its Axes.
//
// One term whose Gram matrix is a diagonal n, and whose penalty is λ·I, may be eliminated. Let B
// hold its products with the other columns, each level's row divided by √n. What is left of G is
// (G − BᵀB) + Bᵀ·diag(λ/(n + λ))·B. The first part is the Gram matrix within the levels. It
// cancels, so it is taken once in double-double, and each λ only adds to it.
#pragma once

#include "mixed/level_cross.hpp"

namespace gramfit::detail {

struct MixedModel {
  /// `levels` are the sums of the term that has the penalty `eliminated`, or null.
  MixedModel(const Axes& axes, const Sums<Dd>& sums, bool intercept, const LevelSums* levels,
             Index eliminated, Runtime& runtime);

  /// The axes, and after them the intercept if there is one.
  [[nodiscard]] Index size() const { return gram.rows(); }
  /// Whether factoring it costs so much that the search for λ must be sparing.
  [[nodiscard]] bool large() const { return size() > blocking::kMostSearchedAxes; }
  [[nodiscard]] Index penalties() const { return strengths.cols(); }

  // Within the levels, if a term is eliminated. Each target is counted in a unit near its norm.
  MatDd gram;
  MatDd rhs;      // size × K
  VecDd squares;  // K
  VecD target_unit;
  VecD spread;
  double noise;  // Of those sums.

  // Each λ is counted in a unit at which it starts to prevail along all of its axes.
  MatD strengths;  // size × J
  VecD lam_unit;
  VecD least_ratio;    // The λ at which it starts to matter along one of them.
  VecD typical_ratio;  // Their geometric mean.

  Index eliminated_penalty;  // Or −1.
  VecDd counts;              // L: n, in the unit of its λ.
  LevelCross<Dd> cross;      // L × (size + K): B.

  double residual_df;               // The rows, less the coefficients that have flat priors.
  std::optional<double> noise_var;  // Unset if it is estimated.
};

/// The equations at some λ, scaled by powers of two to a diagonal near 1.
template <class T>
struct ScaledEquations {
  VecD scale;    // size + 1. It is 0 for a coordinate that λ = ∞ fixes, and 1 for the target.
  VecD penalty;  // size. It is 1 for such a coordinate.
  Mat<T> data;   // [G b; bᵀ tᵀt]
  // L: the fraction of each level's mean that its own effect takes, n/(n + λ), and the rest.
  Vec<T> taken;
  Vec<T> left;

  [[nodiscard]] Mat<T> matrix() const {
    Mat<T> a = data.topLeftCorner(penalty.size(), penalty.size());
    for (Index i = 0; i < penalty.size(); ++i) a(i, i) += penalty[i];
    return a;
  }
};

/// One target's part of the model, in double or double-double.
template <class T>
class TargetEquations {
 public:
  /// The model must outlive this object.
  TargetEquations(const MixedModel& model, Index target);

  [[nodiscard]] ScaledEquations<T> at(const VecD& lams, Runtime& runtime) const;
  /// Bᵀ·diag(factors)·B, scaled, with the target as its last column.
  [[nodiscard]] Mat<T> level_products(const Vec<T>& factors, const VecD& scale,
                                      Runtime& runtime) const;
  [[nodiscard]] const LevelCross<T>& cross() const { return cross_; }

 private:
  const MixedModel& model_;
  Mat<T> within_;
  LevelCross<T> cross_;
};

template <class T>
struct InverseRoot {
  Mat<T> root;  // A⁻¹ = root·rootᵀ
  double log_det = 0;
  double trace = kInfinity;  // Of A⁻¹. It stays infinite if a pivot is lost in rounding.
};

/// In double-double the root of a singular matrix is still that of a generalized inverse.
InverseRoot<double> inverse_root(MatD a, Runtime& runtime);
InverseRoot<Dd> inverse_root(const MatDd& a, Runtime& runtime);

/// One target's posterior, in its unit. The root is that of A⁻¹, and leaves the noise out.
struct MixedSolution {
  MixedSolution(const MixedModel& model, Index target, const VecD& lams, Runtime& runtime);

  MatDd moments;        // size × (1 + size): the coordinates, and then the root.
  MatD penalised_root;  // The root of the penalty times that root.
  VecD edf;             // size: the effective degrees of freedom of each.
  // The same for the L effects of an eliminated term, and what each has on top of the root.
  MatDd level_moments;
  VecD level_deviation;
  double level_edf = 0;

  double rss;
  double penalised_rss;
  double log_det;    // log det A − log det of the penalty, where that is not zero.
  double condition;  // The trace of the scaled A⁻¹.
};

}  // namespace gramfit::detail
