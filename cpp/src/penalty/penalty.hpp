// What is added to the squared error: λ·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·(w − mean)ᵀP(w − mean)),
// for w within its bounds.
#pragma once

#include <gramfit/data.hpp>
#include <gramfit/options.hpp>
#include <optional>

#include "basis/features.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

/// What a standardised penalty multiplies a coefficient by. A constant feature that stands in for
/// the intercept is free, and any other keeps the coefficient 0.
inline double standard_scale(double norm, double weight, bool is_intercept) {
  return norm > 0 ? std::clamp(norm / std::sqrt(weight), 1e-150, 1e150) : is_intercept ? 0.0 : 1.0;
}

class Penalty {
 public:
  explicit Penalty(VecD entries) : diagonal_(std::move(entries)) {}
  /// Reads the options `penalty`, which is the identity if it is not given, and `bounds`. Throws
  /// unless they suit the features, and P is positive semi-definite.
  Penalty(const Options& options, const Features& features, Runtime& runtime);
  /// The same bounds on least squares.
  static Penalty none(const Bounds& bounds, Index m);

  /// The same P on x, where w = to_raw·x.
  [[nodiscard]] Penalty in_coordinates(const SparseDd& to_raw) const;

  /// The same penalty with those deviations put into P. It must have no absolute values.
  [[nodiscard]] Penalty standardized(const VecD& scales) const;

  [[nodiscard]] bool is_diagonal() const { return matrix_.empty(); }
  [[nodiscard]] const VecD& diagonal() const { return diagonal_; }

  /// Empty if P is diagonal.
  [[nodiscard]] const SparseDd& matrix() const { return matrix_; }
  /// B with P = BᵀB, and as many rows as P's rank. Only the first call computes it, so threads may
  /// share a penalty after that.
  const MatDd& root(Runtime& runtime) const;

  [[nodiscard]] bool bounded() const { return lower.size() > 0; }

  bool absent = false;             // P is 0, and of several solutions that of least norm is meant.
  std::optional<double> l1_ratio;  // Unset unless this is the lasso or an elastic net.
  bool is_prior = false;           // The inverse of the penalised Gram matrix is then a result too.
  bool standardizes = false;       // It is on w times the features' deviations.
  VecD deviations;                 // M, or empty if those are yet to be found.
  MatD mean;                       // M × K, or empty for zeros.
  VecD lower;                      // M each, or empty.
  VecD upper;

 private:
  void set_bounds(const Bounds& bounds);
  void set_matrix(const SparseDd& matrix);

  VecD diagonal_;
  SharedSparse matrix_;
  // A change of coordinates is applied to the root, since P would lose its rank in it.
  SharedSparse raw_matrix_;
  SharedSparse to_raw_;
  mutable std::optional<MatDd> root_;
};

}  // namespace gramfit::detail
