// Newton's method on the penalised deviance. Each step is a weighted fit of least squares, whose
// weights are the curvatures of the rows, and whose targets are η + score/curvature.
#pragma once

#include "glm/step_solver.hpp"

namespace gramfit::detail {

/// A copy goes on from the same point.
class Newton {
 public:
  /// The solver must outlive this object.
  Newton(GlmRows given, const StepSolver& step_solver);

  /// Takes the better of the null fit and a fit to the targets on the scale of the link.
  void start(const NullFit& null);
  /// Takes a few steps, and returns whether the last was below this size.
  bool approach(double size);
  /// Takes a few more, and judges them on a sample alone, which saves a scan for each.
  void hurry(const GlmRows& sample);
  /// Goes on until a step that has the covariance is too small to matter, or nothing more is
  /// gained. On the way it leaves out separated rows, and chooses the terms' λs.
  void converge(Precision precision);

  /// The weighted fit at the present point.
  [[nodiscard]] std::shared_ptr<WorkingSample> working(bool expected, bool skewed,
                                                       Precision precision) const;

  GlmRows rows;
  const StepSolver* solver;
  Link link;
  double distance = kInfinity;  // The size of the last step. The error is about its square.
  Lams lams;                    // Those of the terms so far.
  bool tuning;                  // Whether they are yet to settle.
  double dispersion = 1;

  std::shared_ptr<NewtonStep> last;
  Measured measured;  // Of that step.
  Index steps = 0;
  bool converged = false;
  std::vector<Fit> escapes;
  std::optional<AdditiveFit> search;  // What the last search for λ found out. It has no covariance.

 private:
  enum class Goal : std::uint8_t { step, tune, finish };

  /// Returns the whole of Newton's step, of which it may have taken only a part.
  Link advance(Goal goal, Precision precision);
  void record(NewtonStep step, bool tuned);
  [[nodiscard]] double step_length(const Link& step) const;
  [[nodiscard]] Goal next_goal() const;
  bool separates(const Link& step, Index diverging);

  bool rough_ = true;  // Whether sums in double will do for a step that is far from the optimum.
};

}  // namespace gramfit::detail
