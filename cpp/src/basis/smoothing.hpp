// The penalties that terms bring along, each of which gets a λ of its own. They share orthonormal
// axes along which all of them are diagonal, so that λ = 1e20 and λ = ∞ are ordinary cases.
#pragma once

#include "algebra/dense.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

constexpr int kHighestDifference = 20;  // Up to this order, every entry of DᵀD is an exact integer.

struct Smoothing {
  /// The coefficients of some columns are `axes` times their coordinates.
  struct Rotation {
    Indices columns;
    MatD axes;
  };
  std::vector<Rotation> rotations;  // Any other coefficient is its own coordinate.
  MatD strengths;                   // Coordinates × penalties: the diagonal of each.
  Indices removed{};  // NOLINT(readability-redundant-member-init): coordinates that are held at 0.
};

/// DᵀD, where D takes differences of this order among k coefficients, which may lie on a circle.
/// On uneven knots, difference i of order s + 1 is divided by spacing(i, s) before the next is
/// taken, so that polynomials stay free. The spacing is 1 for a typical cell. Where it is less, D
/// keeps the norm that its rows have on even knots, so that a curve may bend faster where the data
/// are dense.
Smoothing difference_smoothing(Index k, int order, bool circular, Runtime& runtime,
                               const MatD& spacing = {});

/// The penalty of one term on the coefficients w with normalᵀw = 0. The first coordinate is along
/// the normal, and is for the caller to remove.
Smoothing constrained_smoothing(const Smoothing& whole, const VecD& normal, Runtime& runtime);

/// A ⊗ I for each penalty of the left factor, and then I ⊗ B for each of the right.
Smoothing product_smoothing(const Smoothing& left, const Smoothing& right);

}  // namespace gramfit::detail
