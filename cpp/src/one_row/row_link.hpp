// One row's linear predictor, with its absorbed effects and before any offset.
#pragma once

#include "one_row/row_features.hpp"

namespace gramfit::detail {

class RowLink {
 public:
  /// The fit must outlive this object.
  RowLink(const Fit& fit, InputList& inputs);

  [[nodiscard]] const RowFeatures& features() const { return features_; }
  /// Leaves the row's features in the space.
  Status evaluate(const Cell* row, Index target, const RowSpace& space, double& link) const;

 private:
  struct Key {
    Levels levels;
    Index cell;
    Indices inputs;  // The cells of its slopes.
  };

  Status add_effects(const Cell* row, Index target, Dd& sum) const;
  Status add_slopes(const Cell* row, Index target, Dd& sum) const;

  const Fit& fit_;
  RowFeatures features_;
  bool extended_;  // Whether the prediction or the band needs the features' low parts.
  RowMap predictions_;
  std::vector<Key> factors_;
  std::vector<Key> slopes_;
};

/// The same for the fit of a row's group.
class GroupLink {
 public:
  /// The fits must outlive this object.
  GroupLink(const GroupedFits& fits, InputList& inputs);

  [[nodiscard]] const RowFeatures& features() const { return features_; }
  Status evaluate(const Cell* row, Index target, const RowSpace& space, double& link) const;

 private:
  [[nodiscard]] bool has_dropped_level(Index own, std::span<const RowEntry> entries) const;

  const GroupedFits& fits_;
  RowFeatures features_;
  Levels keys_;
  Index cell_;
};

}  // namespace gramfit::detail
