// A window or group ignores the levels that it lacks. Each pattern of those is a set of constraints
// on its small system, beside the ones for the dependence that the terms imply.
#pragma once

#include "basis/hierarchy.hpp"

namespace gramfit::detail {

struct LevelPattern {
  Indices absent;  // The columns that are 0 in every row.
  /// For each category that lacks the level which it drops: the column of its first level that is
  /// there, which takes that one's place and has the coefficient 0.
  Indices references;
  MatD directions;  // As in Constraints, but with normals of length 1.
  MatD normals;
};

class LevelPatterns {
 public:
  /// The features must outlive this object.
  LevelPatterns(const Features& features, bool intercept, bool penalised);

  /// Whether fits may differ in their patterns.
  [[nodiscard]] bool vary() const { return !level_columns_.empty() || centres_; }
  [[nodiscard]] bool may_need_references() const { return !dropping_.empty(); }
  /// From each feature's weighted mean, and whether it is 0 in every row. The result lasts until
  /// forget() is called.
  const LevelPattern& of(const VecD& mean, const std::function<bool(Index)>& is_zero);
  /// For a fit that lacks nothing.
  const LevelPattern& whole() {
    return of(VecD::Zero(features_.count()), [](Index) { return false; });
  }
  /// Frees the patterns, if there are many.
  void forget();

 private:
  void constrain(LevelPattern& pattern, const VecD& mean) const;

  const Features& features_;
  bool intercept_;
  bool penalised_;
  bool centres_ = false;  // A spline in a product is centred over each fit's own rows.
  Indices level_columns_;
  std::vector<Span> dropping_;  // The categories that drop their first level.
  std::multimap<Indices, LevelPattern> known_;
  Indices key_;
};

}  // namespace gramfit::detail
