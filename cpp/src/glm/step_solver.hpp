// The penalised least squares of one Newton step, by the solvers that the linear estimators use.
#pragma once

#include <gramfit/glm.hpp>

#include "equations/solution.hpp"
#include "estimators/model.hpp"
#include "glm/glm_rows.hpp"
#include "mixed/additive_fit.hpp"

namespace gramfit::detail {

struct NewtonStep {
  std::shared_ptr<WorkingSample> rows;
  /// Unless it is the last, only its predictor and effects are sure to be filled in. Its covariance
  /// is for the dispersion `noise_var`.
  AdditiveFit fit;
  Shrinkage shrinkage;
};

class StepSolver {
 public:
  /// Reads the penalty, and any standard deviations, from the model's own sample.
  StepSolver(Model& model, const GlmPenalty& given);

  /// Whether the terms have penalties of their own.
  [[nodiscard]] bool mixed() const { return mixed_; }
  [[nodiscard]] const Lams& given_lams() const { return given_.lams; }

  /// `lams` and `dispersion` are for those, as in fit_mixed().
  [[nodiscard]] NewtonStep solve(Sample& sample, Wanted wanted, const Lams& lams,
                                 std::optional<double> dispersion) const;
  /// Least squares along the directions that cost no penalty. With `unending`, only along those
  /// that no bound stops.
  [[nodiscard]] Fit solve_unpenalised(Sample& sample, bool unending) const;

 private:
  [[nodiscard]] AdditiveFit posterior(Sample& sample) const;

  GlmPenalty given_;
  bool mixed_;
  bool robust_;
  Penalty penalty_;
};

}  // namespace gramfit::detail
