// The standard deviation of the fitted curve at one row, as results/bands.cpp gives it for many.
#pragma once

#include "one_row/row_features.hpp"

namespace gramfit::detail {

class RowBand {
 public:
  /// The fit has a covariance, and no absorbed effects. It and the features must outlive this
  /// object.
  RowBand(const GaussianFit& fit, const RowFeatures& features, double level);

  /// The doubles that `deviation` needs beside the row's own space.
  [[nodiscard]] Index space() const { return span_.rows() + span_.cols(); }
  /// The half-width of a band, in standard deviations.
  [[nodiscard]] double factor(Index target) const { return targets_[target].factor; }
  /// For a row whose features are in the space. The noise counts with this share of its variance.
  double deviation(const RowSpace& row, Index target, double noise_share, double* memory) const;

 private:
  struct Target {
    Span columns;  // Of the root.
    double factor;
    double variance;  // What every row has: that of the mean, and of the levels' centre.
  };

  double unspanned_variance(const RowEntry* entries, Index target, double* memory) const;
  [[nodiscard]] bool is_undetermined(const RowEntry* entries, Index target) const;

  const GaussianFit& fit_;
  const Covariance& stored_;
  const RowFeatures& features_;
  std::vector<Target> targets_;
  VecD lengths_;
  MatD deviations_;  // Along each column of a target's root.
  MatD span_;        // Empty unless the fit is wide.
  std::optional<RowMap> root_;
  std::optional<RowMap> null_;
  std::optional<RowMap> unknown_;
};

}  // namespace gramfit::detail
