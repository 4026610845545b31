// What an additive fit settles before it takes any sums.
#pragma once

#include <gramfit/options.hpp>

#include "basis/hierarchy.hpp"

namespace gramfit::detail {

struct AdditivePlan {
  /// `about` are the features about the origin that suits the data. Throws unless `given` suits
  /// them. A large random effect is eliminated if it `may_eliminate`.
  AdditivePlan(const Features& about, const Hierarchy& hierarchy, const Lams& given, Index targets,
               bool fits_intercept, bool may_eliminate, Runtime& runtime);

  /// From a feature of `rest` to the same one of `features`.
  [[nodiscard]] Index feature(Index j) const { return j < levels.first ? j : j + levels.count; }
  /// The rows of `rest`, and those of the levels between them.
  [[nodiscard]] MatDd joined(const MatDd& others, const MatDd& own) const;

  bool intercept;
  MatD lams;            // J × K. NaN is to be chosen.
  Smoothing smoothing;  // Without the penalties whose λ is 0.
  Features features;
  // The term that is eliminated, if there is one, and the others.
  Index eliminated_term = -1;
  Index eliminated_penalty = -1;
  Span levels{0, 0};
  Features rest;
  Smoothing rest_smoothing;
  std::vector<bool> sparse;  // For each feature of `rest`: whether a level meets only few like it.
};

}  // namespace gramfit::detail
