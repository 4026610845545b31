// Held-out residuals of single rows whose leverage is near 1, where subtracting it from 1 would
// leave few digits.
#pragma once

#include "equations/row_coordinates.hpp"
#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

/// Thrown when a leverage near 1 needs the spectrum in double-double.
struct NeedsExtended : std::exception {};

/// Both parts of the ratio are built up from λ = 0 by what λ takes off, so nothing cancels.
struct InfluentialRow {
  MatD
      residuals;  // L × K, weighted and in the targets' units. Empty if the row cannot be left out.
  /// Even double-double may not tell 1 − leverage from 0, so only a refit is sure.
  bool doubtful;
};

/// `least_slack` is the least 1 − leverage at λ = 0 that a spectrum in double can give.
InfluentialRow hold_out(const Problem& problem, const Spectrum& spectrum,
                        const RowCoordinates& coordinates, const Spectrum::Filter& filter,
                        Index row, double least_slack, Runtime& runtime);

/// The fit without one row, for any λ.
class Refit {
 public:
  Refit(const Problem& problem, const Spectrum& all, Index row, Runtime& runtime);
  /// As in InfluentialRow.
  [[nodiscard]] MatD residuals(const std::vector<double>& lams) const;

 private:
  Spectrum training_;
  bool determined_;
  VecD row_;      // In the training directions.
  VecD targets_;  // Less the training mean, in the data's units.
  VecD factors_;  // The root of the row's weight, over the units of all the targets.
};

}  // namespace gramfit::detail
