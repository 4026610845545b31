// For dense rows with more features than a Gram matrix can have. Each training set follows its path
// among the features whose products it knows. One pass then checks several points of all the sets
// against the other features, as a matrix product, and scores them on the rows held out.
#pragma once

#include <deque>

#include "solvers/active_set/constrained.hpp"

namespace gramfit::detail {

class LassoScreen {
 public:
  /// An optimum of one set, among its known features.
  struct Trial {
    Index set;
    double lam;
    Optimum optimum;
    // What check() finds.
    VecD slopes{};  // M: how far each unknown feature's slope is beyond its penalty, over its norm.
    Index violators = 0;
    double held_out_squares = 0;
    bool resolved = true;  // Double was precise enough for those.
  };

  /// Whether it serves this problem, whose coefficients must all start at 0.
  static bool suits(const Problem& problem);

  /// The rows must outlive this object. `train` and `test` are N × sets: how often each has a row.
  LassoScreen(const Design& rows, const FirstMoments& whole, bool intercept, MatD train, MatD test);

  void check(std::span<Trial> trials, const std::deque<GramColumns>& grams, Index target,
             Runtime& runtime) const;
  /// Gives the set the violators of this trial, and the features that are likely to enter next.
  static void widen(const Trial& trial, GramColumns& gram);

 private:
  void judge(Trial& trial, const GramColumns& gram, const VecD& gradient, double noise) const;

  const Design& rows_;
  VecD unit_;
  Standardisation standard_;
  MatD train_;
  MatD test_;
};

}  // namespace gramfit::detail
