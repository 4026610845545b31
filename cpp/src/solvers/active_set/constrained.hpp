// The accuracy ladder for bounds and the lasso. The active-set method runs on sums in double; where
// its answer is in doubt, from the gradient that the rows give there; and then in double-double.
#pragma once

#include "equations/solution.hpp"
#include "solvers/active_set/active_set.hpp"

namespace gramfit::detail {

/// In the data's units.
struct Optimum {
  VecDd coef;
  Dd intercept;
  double residual_norm = 0;
  double term_size = 0;  // The norm of the terms that make up the fitted values.
  bool unique = true;    // Dependence that the terms imply counts here, but not in the report.
  Report report;         // Its rank is the number of free coefficients.
};

/// For one target. Each solve starts from the last.
class ConstrainedSolver {
 public:
  enum class Goal : unsigned char {
    start,  // Only a point to go on from.
    path,   // The digits of a prediction.
    known,  // The same, among the features that have a Gram column. The caller checks the others.
    fit,    // The whole contract, and whether the optimum is unique.
  };

  /// The Gram columns must outlive this object, and serve no other solver meanwhile.
  ConstrainedSolver(GramColumns& gram, Index target);

  /// The least λ·l1_ratio at which no coefficient moves from 0, or from its bound nearest to 0.
  [[nodiscard]] double greatest_slope() const { return greatest_slope_; }
  Optimum solve(double lam, Goal goal);

 private:
  // Of the features that have no Gram column.
  struct Outside {
    Indices violators;
    Indices doubtful;
  };

  [[nodiscard]] double unit() const { return gram_.moments.unit[gram_.m() + target_]; }
  [[nodiscard]] Costs costs_at(double lam, const Indices& features) const;
  [[nodiscard]] Outside look_outside(double noise) const;
  void start_from(const VecDd& coef);
  void include_steepest(Index violators);
  void refine(bool exact);
  Index settle(Goal goal);
  bool solve_on(Step step, double lam, Goal goal, Optimum& optimum);
  Optimum judge(double lam, Goal goal, bool& in_doubt);
  void judge_rss(double lam, const ActiveSet::Sensitivity& sensitivity, Optimum& optimum);
  void judge_ties(const ActiveSet::Sensitivity& sensitivity, Optimum& optimum, bool& in_doubt);

  GramColumns& gram_;
  Index target_;
  double l1_ratio_;
  Indices all_;
  std::optional<ActiveSet> set_;
  double greatest_slope_ = 0;
  double last_lam_ = kInfinity;
  bool exact_ = false;  // The expansion point is in double-double.
  bool fresh_ = false;  // It was measured at a minimum with the present costs and features.
  double contraction_ = 0;
  Indices resting_;  // The positions of free coefficients that were put on the end of their piece.
  Index tied_included_ = 0;
};

/// The equations on the raw features, with a limit on either side of each coefficient.
NormalEquations constrained_equations(Sample& sample, Penalty penalty);

/// The optima of all targets.
Solution solution_of(const GramColumns& gram, const std::vector<Optimum>& optima);

}  // namespace gramfit::detail
