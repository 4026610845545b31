// The lasso's path on each training set and on all rows, with its errors on the rows held out.
#pragma once

#include <deque>

#include "tuning/lasso_screen.hpp"
#include "tuning/partition.hpp"

namespace gramfit::detail {

class LassoFolds {
 public:
  /// What one λ gives for one target, in the data's units.
  struct Point {
    VecD coef;  // These two are for all rows.
    double intercept = 0;
    VecD fold_scores;  // Weighted mean squared errors.
    double score = 0;  // The same over all the rows held out.
    double training_score = 0;
    Index free = 0;  // Coefficients.
  };

  /// The arguments must outlive this object.
  LassoFolds(Sample& sample, const Penalty& penalty, const Search& search);

  /// Turns to a target. Returns ConstrainedSolver::greatest_slope() for all rows, and the greatest
  /// for any training set on the same scale.
  std::pair<double, double> begin(Index target);
  /// Quickest if the λs fall, and go on from those of the last call.
  std::vector<Point> evaluate(const std::vector<double>& lams);
  /// The fit to all rows, within the whole contract.
  Optimum fit(double lam) { return solvers_.back()->solve(lam, ConstrainedSolver::Goal::fit); }

  [[nodiscard]] const GramColumns& whole() const { return grams_.back(); }
  [[nodiscard]] Index folds() const { return std::ssize(grams_) - 1; }
  [[nodiscard]] double fewest_rows() const;
  /// The greatest estimated error of any point so far.
  [[nodiscard]] double error() const { return error_; }

 private:
  struct Errors {
    VecD squares;  // For each λ.
    double weight = 0;
    bool resolved = true;  // The sums were precise enough for them.
  };

  template <class T>
  void take_sums();
  void take_rows();
  NormalEquations& add_equations(const Design* rows);
  std::optional<std::vector<Point>> score(const std::vector<double>& lams, bool last);
  std::vector<Point> score_by_screening(const std::vector<double>& lams);
  [[nodiscard]] Point point_of(const Optimum& optimum) const;
  [[nodiscard]] int threads();
  [[nodiscard]] double share(Index f) const;
  [[nodiscard]] Errors held_out_errors(Index f, const std::vector<Optimum>& path) const;

  Problem problem_;
  const Design& design_;
  std::vector<Partition> partitions_;
  Runtime& runtime_;
  Index target_ = 0;
  double error_ = 0;
  // One for each fold, and then that of all rows.
  std::deque<NormalEquations> equations_;
  std::deque<GramColumns> grams_;
  std::vector<std::optional<ConstrainedSolver>> solvers_;
  // The rows held out are sums about the training mean, or else weights in a design.
  std::vector<Sums<double>> rounded_;
  std::vector<Sums<Dd>> extended_;
  std::deque<VecD> weights_;
  std::deque<Design> training_;
  std::deque<Design> held_out_;
  std::optional<LassoScreen> screen_;
};

}  // namespace gramfit::detail
