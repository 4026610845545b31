// A model is a set of choices, any of which go together unless one table says why not.
#pragma once

#include <gramfit/options.hpp>

namespace gramfit::detail {

/// A set is these joined by |. They are in the order of their names in refusals.cpp.
enum Choices : std::uint32_t {  // NOLINT(performance-enum-size)
  kNoChoice = 0,
  kLeastSquares = 1 << 0,
  kRidge = 1 << 1,
  kRidgeCV = 1 << 2,
  kLasso = 1 << 3,
  kLassoCV = 1 << 4,
  kBayes = 1 << 5,
  kAdditive = 1 << 6,
  kRolling = 1 << 7,
  kGrouped = 1 << 8,
  kMoments = 1 << 9,
  kPenalty = 1 << 10,
  kBounds = 1 << 11,
  kAbsorb = 1 << 12,
  kSeveralAbsorbed = 1 << 13,
  kRobust = 1 << 14,
  kByLeverage = 1 << 15,
  kOwnPenalty = 1 << 16,
  kNoIntercept = 1 << 17,
  kFolds = 1 << 18,
  kLeaveOneOut = 1 << 19,
  kGeneralized = 1 << 20,
  kStandardErrors = 1 << 21,
  kPositiveLam = 1 << 22,
  kUntimedLags = 1 << 23,
  kStandardize = 1 << 24,
  kIv = 1 << 25,
  kOffset = 1 << 26,
  kGlm = 1 << 27,
  kAbsoluteValues = 1 << 28,
  kScan = 1 << 29,
  kNeweyWest = 1 << 30,
  kFoldsByPosition = 1U << 31,
};

constexpr Choices operator|(Choices a, Choices b) { return static_cast<Choices>(+a | +b); }

/// The choices that the options make.
Choices choices_of(const Options& options);
Choices choices_of(const Search& search);

/// Throws, with the reason and the cure, for a pair that the table lists. `term` names one that has
/// a penalty of its own.
void require_allowed(Choices choices, const std::string& term = {});

}  // namespace gramfit::detail
