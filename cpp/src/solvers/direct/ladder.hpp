// The accuracy ladder: sums in double, then refinement against the data, then sums in
// double-double. Only the problems that need a rung pay for it. Every estimator solves through
// here.
#pragma once

#include <span>

#include "equations/dependence.hpp"
#include "equations/tolerances.hpp"

namespace gramfit::detail {

/// In the solver's coordinates and the data's own units.
struct Solution {
  FirstMoments moments;
  Matrix coef;                   // M × K
  Matrix coef_low;               // Their low parts.
  bool in_double = false;        // Many targets were solved in plain double.
  VecDd mean_response;           // K: the prediction at the mean of φ.
  VecD residual_norm;            // K
  bool needs_low_parts = false;  // Rounded to double, the coefficients would not predict well.
  Report report;
  bool intercept_defined = true;

  // On request.
  MatDd root;  // (ΦᵀΦ + λP)⁺ = root·rootᵀ
  bool root_needs_low_parts = false;
  NullSpace null;

  [[nodiscard]] MatDd precise_coef() const { return from_parts(map(coef), map(coef_low)); }
  /// Sets `needs_low_parts` if a target's fitted values are made of terms of this size.
  void note_terms(double size, double spread) {
    if (spread > 0 && kUnitRoundoff * size > kRoundingTolerance * spread) needs_low_parts = true;
  }
  /// Takes another value of the mean, such as that of sums in another precision.
  void recentre(const VecDd& mean);
};

enum class Wanted : unsigned char { coefficients, covariance };

/// One λ for each target. `prior_mean` is M × K or empty.
Solution solve(Job& job, std::span<const double> lams, const MatDd& prior_mean = {},
               Wanted wanted = Wanted::coefficients);

}  // namespace gramfit::detail
