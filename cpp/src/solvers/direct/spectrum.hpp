// Directions in which ΦᵀΦ is the identity and P is diagonal: a generalised singular value
// decomposition. In them ridge shrinks each direction on its own, so one spectrum serves every λ:
// for cross-validation, the evidence and the posterior.
#pragma once

#include <optional>

#include "equations/dependence.hpp"
#include "equations/normal_equations.hpp"

namespace gramfit::detail {

/// In the solver's coordinates. Targets are counted in their units, as in the sums.
struct Spectrum {
  FirstMoments moments;
  MatD directions;       // M × r, in the features' own units.
  MatD directions_low;   // Their low parts, where rounding them away would cost digits.
  VecD singular_values;  // r: √(vᵀPv), exactly 0 for the first `free` directions.
  Index free = 0;
  MatD loadings;               // r × K: the least-squares solution along each direction.
  VecD rss;                    // K, of that solution. It is 0 where it is lost in its noise.
  VecD rss_noise;              // K
  double residual_df = 0;      // Its degrees of freedom.
  MatDd prior;                 // Directions that only the penalty decides, orthonormal under it.
  NullSpace null;              // Those that nothing decides, and then the span of `prior`.
  double log_free_volume = 0;  // log det of the free directions' Gram matrix, as raw coefficients.
  VecD variance_inflation;     // r: each direction's squared length, with the columns at unit norm.
  double noise = 0;            // In a leverage computed in double.

  /// From double-double sums only: another whitening root and its loadings, in the sums' units.
  struct Extended {
    MatDd root;
    MatDd loadings;
    MatD rotation;  // r × r: from that root to `directions`.
    VecD norms;     // M: of the columns.
  };
  std::optional<Extended> extended;

  [[nodiscard]] Index m() const { return directions.rows(); }
  [[nodiscard]] Index rank() const { return directions.cols(); }
  [[nodiscard]] VecD target_units() const { return moments.unit.tail(loadings.cols()); }
  [[nodiscard]] MatDd precise_directions() const { return from_parts(directions, directions_low); }

  /// r × L: the filter factors, which are the fraction of each loading that each λ keeps, and one
  /// minus them. Each is accurate when small. λ = 0 is taken as a limit.
  struct Filter {
    MatD factor;
    MatD complement;
  };
  [[nodiscard]] Filter filter(const std::vector<double>& lams) const;
  /// Below this, every λ gives the filter of λ = 0. There must be a penalised direction.
  [[nodiscard]] double log_least_lam() const;
  /// The relative error that the sums leave in what is computed from the spectrum at this λ.
  [[nodiscard]] double error_at(double lam) const;

  /// Makes this the spectrum of the sums divided by `ratio`, and of as many rows as they stand for.
  /// A λ is then divided by it too.
  void divide_sums(double ratio);
};

/// The sums must be prepared. Gives nothing if double is not
/// enough.
std::optional<Spectrum> decompose(const Problem& problem, const Sums<double>& sums,
                                  Runtime& runtime);
Spectrum decompose(const Problem& problem, const Sums<Dd>& sums, Runtime& runtime);

/// Of all the rows, from the first rung that is enough.
Spectrum spectrum_of(NormalEquations& equations, Rung first = Rung::rounded);

}  // namespace gramfit::detail
