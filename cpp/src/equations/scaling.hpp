// The coordinates x in which A = ΦᵀΦ + λP has a diagonal near 1. They are reached by powers of two,
// so scaling rounds nothing.
#pragma once

#include "gram/sums.hpp"
#include "penalty/penalty.hpp"

namespace gramfit::detail {

/// √(λ·p) for one diagonal entry of a penalty, which is 0 for a free coefficient even at λ = ∞.
inline double penalty_length(double lam, double p) {
  return p > 0 ? std::sqrt(lam) * std::sqrt(p) : 0.0;
}

struct Scaling {
  /// The sums must be prepared.
  template <class T>
  Scaling(const Sums<T>& sums, const Penalty& penalty, double lam)
      : scale(sums.m()), ratio(sums.m()), scaled_norm(sums.m()), sensitivity(sums.m()) {
    for (Index j = 0; j < sums.m(); ++j) {
      const double length = penalty_length(lam, penalty.diagonal()[j]);
      const double norm = sums.norm(j);
      scale[j] =
          length == kInfinity ? 0.0 : 1 / nearest_power(hypotenuse(norm * sums.unit[j], length));
      ratio[j] = scale[j] * sums.unit[j];
      scaled_norm[j] = norm * ratio[j];
      sensitivity[j] = sums.sensitivity[j] * ratio[j];
    }
  }

  /// ΦᵀΦ in these coordinates.
  [[nodiscard]] MatDd gram(const Sums<Dd>& sums) const {
    return scale_rows(ratio, scale_rows(ratio, sums.full_xx()).transpose());
  }

  /// Whether the rounding of the inputs is too small to make any columns dependent, given bounds on
  /// the diagonal of A⁻¹. It leaves a factor of 4 to the rank test's 16u.
  [[nodiscard]] bool surely_independent(const VecD& inverse_diagonal) const {
    return 64 * kUnitRoundoff * sensitivity.dot(inverse_diagonal.cwiseSqrt()) < 1;
  }

  VecD scale;  // w = scale∘x, in the target's unit. It is 0 for a coefficient that λ = ∞ fixes.
  VecD ratio;  // The same for coefficients counted in the units of the sums.
  VecD scaled_norm;  // The columns' norms: near 1 unless the penalty dominates.
  VecD sensitivity;  // See Term::sensitivity.
};

}  // namespace gramfit::detail
