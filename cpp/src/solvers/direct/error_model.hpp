// How noise in the sums reaches a solution; docs/accuracy.md derives it. Errors are modelled as
// independent noise in each scaled sum. A worst-case bound would send every noisy problem up the
// ladder.
#pragma once

#include "gram/tolerances.hpp"
#include "solvers/direct/system.hpp"

namespace gramfit::detail {

/// √(Gⱼⱼ / (Gⱼⱼ + λPⱼⱼ)) of one column.
inline double data_fraction(double norm, double lam, double penalty) {
  const double length = penalty_length(lam, penalty);
  return norm > 0 && length < kInfinity ? norm / hypotenuse(norm, length) : 0.0;
}

class ErrorModel {
 public:
  template <class T>
  ErrorModel(const Problem& problem, const System& system, const Sums<T>& sums, double lam)
      : noise_(system.noise), discount_(target_noise_share(sums.count)) {
    const VecD& scaled_norm = system.scaling.scaled_norm;
    for (Index j = 0; j < sums.m(); ++j) {
      largest_norm = std::max(largest_norm, scaled_norm[j]);
      data_fraction_ = std::max(data_fraction_, data_fraction(sums.norm(j) * sums.unit[j], lam,
                                                              problem.penalty.diagonal()[j]));
    }
    entry_size = system.coupled() ? 1.0 : largest_norm;
    if (largest_norm > 0)
      gain_ = safe_norm(system.response * (scaled_norm / largest_norm).asDiagonal());
  }

  /// In each equation, and in the rss, for a solution of this magnitude that comes from the sums.
  /// `terms` is the size of the target.
  [[nodiscard]] double equation_noise(double magnitude, double terms) const {
    return noise_ * (entry_size * magnitude + largest_norm * terms * discount_);
  }
  [[nodiscard]] double rss_noise(double magnitude, double terms) const {
    return noise_ * (magnitude * magnitude + terms * terms);
  }

  /// The error in the contract's norm, and what it is measured against. Both are over the largest
  /// scaled norm, and so is the solution's `size`.
  [[nodiscard]] double error(double equation_noise) const {
    return kErrorMargin * gain_ * equation_noise;
  }
  [[nodiscard]] double reference(double size, double target_norm) const {
    return std::max(size,
                    kNearZero * target_norm * data_fraction_ * (data_fraction_ / largest_norm));
  }

  /// Predictions are judged against the target's spread, which without an intercept may be far
  /// below its norm.
  static double tolerance(double spread, double target_norm) {
    if (!(spread > 0)) return kCoefTolerance;
    return std::clamp(kPredictionTolerance * spread / target_norm, 4 * kUnitRoundoff,
                      kCoefTolerance);
  }

  double largest_norm = 0;  // Of the scaled columns.
  double entry_size;        // What the errors of A's entries are in proportion to.

 private:
  double noise_;
  double discount_;
  double data_fraction_ = 0;  // The largest of any column.
  double gain_ = 0;
};

}  // namespace gramfit::detail
