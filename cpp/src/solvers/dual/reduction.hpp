// More features than rows. With ΦP⁻¹Φᵀ = LLᵀ, the problem on the N columns of L has the same fitted
// values, residuals and evidence, so the ordinary estimators run on L and their coefficients map
// back.
#pragma once

#include <gramfit/fits.hpp>

#include "design/design.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

class DualReduction {
 public:
  /// The arguments must outlive this object.
  DualReduction(const Design& design, const Penalty& penalty, bool intercept, Runtime& runtime);

  /// Forms and factors the N × N matrix. In double it fails, returning false, if that is singular.
  template <class T>
  bool reduce();

  /// The reduced problem: the columns of L, then the unpenalised features. It has no prior mean.
  [[nodiscard]] Design design() const;
  [[nodiscard]] Penalty penalty() const;
  /// The relative error that the reduction itself may leave in the coefficients.
  [[nodiscard]] double error(double lam) const;

  /// Maps directions of the reduced problem, one a column, to directions among the features.
  [[nodiscard]] MatDd expand(const MatDd& reduced) const;
  [[nodiscard]] bool extended() const { return exact_; }
  /// The mean of [Φ T], or zeros without an intercept.
  [[nodiscard]] const VecDd& mean() const { return mean_; }
  [[nodiscard]] const VecD& prior_scale() const { return prior_scale_; }
  /// The features behind the last columns of the reduced problem.
  [[nodiscard]] const Indices& free() const { return free_; }

 private:
  template <class T>
  Mat<T> strip(Index first) const;
  void read(Index first, const Columns& out) const;
  template <class T>
  MatDd expand_in(const MatDd& reduced) const;
  void materialise();
  void survey(const MatD& prior_mean);
  [[nodiscard]] MatDd column(const Source& source, Index j) const;

  const Design& design_;
  const Penalty& penalty_;
  Runtime& runtime_;
  MatDd stored_;  // [Φ T], unless the design is plain.
  Source phi_;
  VecD weights_;
  Indices absent_;            // The rows of weight 0.
  Index reference_row_ = -1;  // The row that is subtracted from all, if there is an intercept.
  VecD prior_scale_;
  Indices free_;
  VecDd mean_;
  MatDd targets_;
  double unit_ = 1;
  double weakest_ = kInfinity;  // The smallest column norm that is not zero.
  MatDd columns_;
  MatDd root_;  // N × r: stripᵀ·root has orthonormal columns.
  bool exact_ = false;
  double largest_ = 0;  // The largest row norm.
  double inverse_norm_ = 0;
};

}  // namespace gramfit::detail
