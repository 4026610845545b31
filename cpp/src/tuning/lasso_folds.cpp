#include "tuning/lasso_folds.hpp"

#include "tuning/fold_sums.hpp"
#include "tuning/fold_weights.hpp"

namespace gramfit::detail {
namespace {

// The λs whose solutions are kept in double-double and scored together.
constexpr Index kScoredTogether = 32;

MatDd path_in_units(const FirstMoments& moments, Index target, const std::vector<Optimum>& path) {
  const Index m = path[0].coef.size();
  MatDd x(m, path.size());
  for (Index l = 0; l < x.cols(); ++l) x.col(l) = path[l].coef;
  return scale_rows(moments.unit.head(m) / moments.unit[m + target], std::move(x));
}

}  // namespace

LassoFolds::LassoFolds(const ConstrainedProblem& posed, const Design& design, const Search& search,
                       double l1_ratio, Runtime& runtime)
    : posed_(posed), design_(design), search_(search), l1_ratio_(l1_ratio), runtime_(runtime) {
  if (search.method == Validation::generalized || search.by_r2)
    refuse("lasso_cv scores held-out rows by their squared error; give cv folds, such as 5");
  if (search.method == Validation::leave_one_out) search_.method = Validation::folds;
  if (Loss::prefers_columns(design)) {
    take_rows();
  } else if (posed.problem.precision == Precision::extended) {
    take_sums<Dd>();
  } else {
    take_sums<double>();
  }
}

template <class T>
void LassoFolds::take_sums() {
  FoldSums<T> sums =
      sum_folds<T>(design_, partitions_of(search_, design_.all().count, runtime_), runtime_);
  solvers_.clear();
  losses_.clear();
  for (std::size_t f = 0; f < sums.training.size(); ++f) {
    const Loss& loss = losses_.emplace_back(posed_, nullptr, std::move(sums.training[f]), runtime_);
    sums.held_out[f].recentre(loss.moments.mean);
  }
  losses_.emplace_back(posed_, &design_, std::move(sums.total), runtime_);
  if constexpr (kExtended<T>) {
    rounded_.clear();
    extended_ = std::move(sums.held_out);
  } else {
    rounded_ = std::move(sums.held_out);
  }
}

void LassoFolds::take_rows() {
  Loss all(posed_, design_, runtime_);  // This finds bad values before any fold does.
  const auto weighted = [&](VecD weights) {
    const VecD& kept = weights_.emplace_back(std::move(weights));
    return design_.with_weights(Source(view(kept.data(), kept.size()), "weights"));
  };
  for (const Partition& partition : listed_partitions(search_, design_.all().count, runtime_)) {
    for (const Partition::Fold& fold : partition.folds) {
      VecD test = fold_weights(design_, partition, fold.test);
      if (test.isZero(0)) continue;
      held_out_.push_back(weighted(std::move(test)));
      training_.push_back(weighted(fold_weights(design_, partition, fold.train)));
      if (weights_.back().isZero(0))
        refuse("a split of cv has no training row of positive weight; give each one some");
      losses_.emplace_back(posed_, training_.back(), runtime_);
    }
  }
  if (losses_.empty()) refuse("cv has no test row of positive weight; give it some");
  losses_.push_back(std::move(all));
}

int LassoFolds::threads() {
  if (!design_.features().thread_safe()) return 1;
  return runtime_.threads_for(folds() + 1, 100 * cells(folds() * design_.m(), design_.m() + 100));
}

double LassoFolds::share(Index f) const {
  return (losses_[f].moments.weight / whole().moments.weight).hi;
}

double LassoFolds::fewest_rows() const {
  double fewest = kInfinity;
  for (const Loss& loss : losses_) fewest = std::min(fewest, loss.moments.count);
  return fewest;
}

std::pair<double, double> LassoFolds::begin(Index target) {
  target_ = target;
  solvers_ = decltype(solvers_)(losses_.size());
  runtime_.for_each(folds() + 1, threads(),
                    [&](Index f, int) { solvers_[f].emplace(losses_[f], target, l1_ratio_); });
  double greatest = 0;
  for (Index f = 0; f <= folds(); ++f)
    greatest = std::max(greatest, solvers_[f]->greatest_slope() / share(f));
  return {solvers_.back()->greatest_slope(), greatest};
}

LassoFolds::Errors LassoFolds::held_out_errors(Index f, const std::vector<Optimum>& path) const {
  const Index m = design_.m();
  const auto errors_of = [&](const Residual& residual, const FirstMoments& moments, double weight) {
    const double unit = moments.unit[m + target_];
    return Errors{residual.rss.cast<double>().cwiseMax(0.0) * unit * unit, weight};
  };
  const auto from_sums = [&](const auto& sums) {
    const Residual residual = residual_of(sums, Indices(path.size(), target_),
                                          path_in_units(sums, target_, path), runtime_);
    Errors errors = errors_of(residual, sums, sums.weight.hi);
    errors.resolved = (std::max(sums.error, kDoubleNoise) * residual.term_size.array().square() <=
                       kRssTolerance * residual.rss.cast<double>().array())
                          .all();
    return errors;
  };
  if (!rounded_.empty()) return from_sums(rounded_[f]);
  if (!extended_.empty()) return from_sums(extended_[f]);
  const Loss& loss = losses_[f];
  const MatDd x = path_in_units(loss.moments, target_, path);
  Residual residual = loss.residual_on(held_out_[f], target_, x, false);
  if ((kDoubleNoise * residual.term_size.array() >
       kRssTolerance * residual.rss.cast<double>().array().sqrt())
          .any())
    residual = loss.residual_on(held_out_[f], target_, x, true);
  return errors_of(residual, loss.moments, weights_[2 * f].sum());
}

std::vector<LassoFolds::Point> LassoFolds::evaluate(const std::vector<double>& lams) {
  const Index count = std::ssize(lams);
  std::vector<Point> points(count);
  MatD squares(count, folds());
  VecD weights(folds());
  VecD errors = VecD::Zero(folds() + 1);
  std::vector<char> resolved(folds() + 1, 1);
  const Runtime::Stage stage(runtime_, 64 * count * design_.all().count);
  runtime_.for_each(folds() + 1, threads(), [&](Index f, int) {
    std::vector<Optimum> path;
    for (Index l = 0; l < count; ++l) {
      Optimum optimum = solvers_[f]->solve(lams[l] * share(f), ConstrainedSolver::Goal::path);
      errors[f] = std::max(errors[f], optimum.report.error);
      runtime_.advance(64 * design_.all().count / (folds() + 1));
      if (f == folds()) {
        points[l].coef = optimum.coef.cast<double>();
        points[l].intercept = optimum.intercept.hi;
        points[l].training_score = std::pow(optimum.residual_norm, 2) / whole().moments.weight.hi;
        points[l].free = optimum.report.rank;
        continue;
      }
      path.push_back(std::move(optimum));
      if (std::ssize(path) < kScoredTogether && l + 1 < count) continue;
      const Errors found = held_out_errors(f, path);
      squares.col(f).segment(l + 1 - std::ssize(path), std::ssize(path)) = found.squares;
      weights[f] = found.weight;
      if (!found.resolved) resolved[f] = 0;
      path.clear();
    }
  });
  // The folds' sums have no rows of their own to go back to, so they are taken again together.
  if (!rounded_.empty() && posed_.problem.precision == Precision::automatic &&
      (errors.maxCoeff() > kPredictionTolerance || std::ranges::count(resolved, 0) > 0)) {
    take_sums<Dd>();
    begin(target_);
    return evaluate(lams);
  }
  error_ = std::max(error_, errors.maxCoeff());
  for (Index l = 0; l < count; ++l) {
    points[l].fold_scores = squares.row(l).transpose().cwiseQuotient(weights);
    points[l].score = squares.row(l).sum() / weights.sum();
  }
  return points;
}

}  // namespace gramfit::detail
