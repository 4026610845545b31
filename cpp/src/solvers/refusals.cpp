#include "solvers/refusals.hpp"

#include <array>
#include <gramfit/refusals.hpp>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr std::array kChoiceNames{"least_squares",
                                  "ridge",
                                  "ridge_cv",
                                  "lasso",
                                  "lasso_cv",
                                  "bayes",
                                  "additive",
                                  "rolling",
                                  "grouped",
                                  "Moments",
                                  "penalty",
                                  "bounds",
                                  "absorb",
                                  "several absorbed factors",
                                  "robust errors",
                                  "HC2 or HC3",
                                  "a Smooth or shrunk term",
                                  "intercept=False",
                                  "cv by folds",
                                  "cv='loo'",
                                  "cv='gcv'",
                                  "stderr",
                                  "lam > 0",
                                  "NeweyWest without time",
                                  "standardize",
                                  "iv",
                                  "offset",
                                  "glm",
                                  "l1_ratio > 0",
                                  "scanned data",
                                  "NeweyWest",
                                  "cv by a number of folds or by splits"};

struct Refusal {
  Choices first;
  Choices second;
  const char* reason;
};

constexpr Choices kMany = kRolling | kGrouped;
constexpr Choices kShrinking = kRidge | kRidgeCV | kLasso | kLassoCV;

constexpr Refusal kRefusals[] = {
    {kPenalty, kLeastSquares | kIv, "least squares has no penalty; use ridge"},
    {kPenalty, kLasso | kLassoCV | kAbsoluteValues,
     "a matrix weighs squares, and not absolute values; rescale the columns, or use ridge"},
    {kPenalty, kAdditive, "its terms bring their own penalties; use a Smooth or shrunk term"},
    {kStandardize, kLeastSquares | kAdditive | kIv,
     "its fit does not depend on the units; leave standardize out"},
    {kOwnPenalty, kLeastSquares | kShrinking | kBayes | kMany | kIv | kPositiveLam,
     "the term has a penalty and a lam of its own; use additive, or else a BSpline and no shrunk"},
    {kBounds, kBayes | kAdditive, "a posterior within bounds is not normal; use ridge"},
    {kOwnPenalty, kPenalty | kStandardize | kBounds,
     "its lam comes from a normal posterior of the terms as they are; use a BSpline and no shrunk"},
    {kBounds, kRobust,
     "a coefficient that can rest on a bound has no normal distribution; fit without bounds, or "
     "bootstrap the rows"},
    {kBounds, kRidgeCV,
     "one spectrum serves every lam only if the fit is linear in y; use lasso_cv with l1_ratio=0"},
    {kLassoCV, kLeaveOneOut | kGeneralized,
     "those need a fit that is linear in y; give cv folds, such as 5"},
    {kMany, kPenalty | kStandardize | kBounds | kAbsorb | kRobust,
     "each fit is a closed form in its own sums and one lam; fit each window or group with a call "
     "of its own"},
    {kRobust, kShrinking | kPositiveLam,
     "a shrunk coefficient is biased, so its variance does not give its error; use least_squares "
     "or additive"},
    {kRobust, kBayes,
     "the posterior follows from the model of the noise; use additive with a shrunk term"},
    {kAbsorb, kNoIntercept,
     "absorbed effects include a constant; leave the intercept at its default"},
    {kAbsorb, kFolds | kLeaveOneOut,
     "rows that are held out would still help to find their own effects; use ridge_cv with "
     "cv='gcv', or put the factor in the basis"},
    {kAbsorb, kUntimedLags,
     "the order of a panel's rows does not say which are neighbours; give NeweyWest time and by"},
    {kSeveralAbsorbed, kByLeverage,
     "the leverages need an inverse that iteration does not give; use HC1 or clusters"},
    {kIv, kByLeverage,
     "its fitted values are no projection of y, so a row has no leverage; use HC1 or clusters"},
    {kIv, kBounds, "its tests need coefficients that cannot rest on a bound; fit without bounds"},
    {kOffset, kLeastSquares | kShrinking | kBayes | kAdditive | kMany | kIv | kMoments,
     "it would only shift the target; subtract it from y"},
    {kMoments, kAbsorb | kRobust | kFolds,
     "the sums do not determine what needs the rows; use the estimator on the data"},
    {kScan, kNeweyWest,
     "a scan promises no order of its rows; use DriscollKraay, or load the rows into memory"},
    {kScan, kFoldsByPosition,
     "a scan promises no order of its rows; give cv the name of a column that holds each row's "
     "fold"},
    {kStandardErrors, kPositiveLam,
     "the standard errors are those of least squares; leave out one of the two"},
};

std::vector<std::string> choice_names(std::uint32_t choices) {
  std::vector<std::string> names;
  for (std::size_t bit = 0; bit < kChoiceNames.size(); ++bit) {
    if ((choices >> bit & 1) != 0) names.emplace_back(kChoiceNames[bit]);
  }
  return names;
}

Choices when(bool made, Choices choice) { return made ? choice : kNoChoice; }

}  // namespace

Choices choices_of(const Options& options) {
  const Inference& inference = options.inference;
  return when(options.penalty.has_value(), kPenalty) | when(!options.bounds.empty(), kBounds) |
         when(options.standardize == true, kStandardize) |
         when(options.intercept == false, kNoIntercept) |
         when(!inference.absorb.empty() || !inference.slopes.empty(), kAbsorb) |
         when(inference.absorb.size() > 1, kSeveralAbsorbed) |
         when(is_robust(inference.errors), kRobust) | when(options.offset.has_value(), kOffset) |
         when(inference.errors == Errors::newey_west, kNeweyWest) |
         when(inference.errors == Errors::newey_west && !inference.time, kUntimedLags) |
         when(inference.errors == Errors::hc2 || inference.errors == Errors::hc3, kByLeverage);
}

Choices choices_of(const Search& search) {
  if (search.method == Validation::generalized) return kGeneralized;
  if (search.method == Validation::leave_one_out) return kLeaveOneOut;
  return kFolds | when(search.method != Validation::groups, kFoldsByPosition);
}

void require_allowed(Choices choices, const std::string& term) {
  for (const auto& [first, second, reason] : kRefusals) {
    if ((choices & first) == 0 || (choices & second) == 0) continue;
    refuse(choice_names(choices & first)[0], first == kOwnPenalty ? join(", here ", term, ",") : "",
           " cannot go with ", choice_names(choices & second)[0], ": ", reason);
  }
}

std::vector<RefusalText> refusals() {
  std::vector<RefusalText> all;
  for (const auto& [first, second, reason] : kRefusals)
    all.push_back({choice_names(first), choice_names(second), reason});
  return all;
}

}  // namespace gramfit::detail
