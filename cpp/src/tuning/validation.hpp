// The ways to score a λ on held-out rows.
#pragma once

#include <functional>

#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

/// The least and greatest singular values of some penalised directions.
struct SingularRange {
  double least = kInfinity;
  double greatest = 0;
  double log_least_lam = kInfinity;  // See Spectrum::log_least_lam.

  void include(const Spectrum& spectrum) {
    for (const double value : spectrum.singular_values) {
      if (value > 0) least = std::min(least, value);
      greatest = std::max(greatest, value);
    }
    if (spectrum.free < spectrum.rank())
      log_least_lam = std::min(log_least_lam, spectrum.log_least_lam());
  }
};

struct Validator {
  Spectrum spectrum;  // Of all rows.
  /// L × K weighted sums of squared errors, in the targets' units in `spectrum`.
  std::function<MatD(const Spectrum& spectrum, const std::vector<double>& lams)> errors;
  /// The errors are instead scores as they stand, with no unit.
  bool relative = false;
  /// Of the training sets, where those have spectra of their own.
  SingularRange training{};

  /// A score is an error times the square of this.
  [[nodiscard]] VecD score_units() const {
    if (relative) return VecD::Ones(spectrum.rss.size());
    return spectrum.target_units() / std::sqrt(spectrum.moments.weight.hi);
  }
};

// The equations must outlive each of these.

Validator generalized(NormalEquations& equations);
/// Scoring also fills in `residuals`, N × (K·L), if that is given.
Validator leave_one_out(NormalEquations& equations, Matrix* residuals = nullptr);
Validator by_folds(NormalEquations& equations, const Search& search);

}  // namespace gramfit::detail
