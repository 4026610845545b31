// The posterior variance of each row's linear predictor, which Laplace's approximation needs.
#pragma once

#include "glm/step_solver.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

class LinkVariance {
 public:
  /// The step's fit must have a covariance. `bare` has the rows, with no weights or targets.
  LinkVariance(const NewtonStep& step, const Design& bare, Runtime& runtime);

  /// Multiplies the values of one block by their rows' variances. `scratch` starts as null.
  void multiply(Rows rows, std::shared_ptr<void>& scratch, double* values) const;

 private:
  std::shared_ptr<WorkingSample> holder_;  // Of the absorbed effects, if there are any.
  const Absorbed* absorbed_;
  Design design_;
  Standardisation standard_;
  bool extended_;
  double dispersion_;
  double of_mean_ = 0;
  std::optional<BlockMultiplier> whiten_;
  std::optional<OwnVariance> of_levels_;
};

}  // namespace gramfit::detail
