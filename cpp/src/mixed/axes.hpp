// The coordinates of a model with several penalties. Each penalty is diagonal in them, and those
// that no penalty touches are independent in the data. The columns are first scaled by powers of
// two, to norms near 1.
#pragma once

#include "basis/smoothing.hpp"
#include "equations/dependence.hpp"

namespace gramfit::detail {

class Axes {
 public:
  /// The sums must be centred as the problem asks, and have their sensitivities.
  Axes(const Problem& problem, const Sums<Dd>& sums, Smoothing smoothing, Runtime& runtime);

  /// From products with the M scaled columns to products with the r axes.
  [[nodiscard]] MatDd forward(MatDd products, Runtime& runtime) const;
  /// forward() of sparse columns that no rotation touches is their `kept` rows, less the product of
  /// these two: r × z and z × columns.
  [[nodiscard]] std::pair<MatDd, MatDd> correction_of(const SparseDd& products,
                                                      Runtime& runtime) const;
  /// From r coordinates to the M coefficients of least norm that they stand for.
  [[nodiscard]] MatDd backward(const MatDd& x, Runtime& runtime) const;

  VecD scale;       // M: a scaled column is the feature times this.
  Indices kept;     // r: the feature in whose place each axis stands.
  Indices removed;  // The features in whose places a constraint leaves none.
  MatDd gram;       // r × r
  VecD spread;      // r: the errors of `gram` are in proportion to these.
  MatD strengths;   // r × J
  MatDd null;       // M × z: the directions that both the data and the penalties leave free.
  MatDd raw_null;   // The same as raw coefficients, and orthonormal.
  /// What log det of the free axes lacks of that in orthonormal raw coordinates.
  double log_det_offset = 0;

 private:
  void set_projection(const VecD& norms, Runtime& runtime);
  [[nodiscard]] MatDd rotated(MatDd rows, bool transposed, Runtime& runtime) const;
  void drop_dependent(const VecD& sensitivity, double noise, Runtime& runtime);

  Coordinates coordinates_;  // Those in which the norm is least.
  std::vector<Smoothing::Rotation> rotations_;
  // Φ·n is zero for an implied null vector n only up to rounding, which a weak penalty would
  // amplify. So the columns are taken to be Φ·(I − implied·dualᵀ), for which it is exactly zero.
  MatDd implied_;
  MatDd dual_;
  MatDd null_basis_;  // `raw_null` in the solver's coordinates.
};

}  // namespace gramfit::detail
