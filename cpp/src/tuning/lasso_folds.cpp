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

LassoFolds::LassoFolds(Sample& sample, const Penalty& penalty, const Search& search)
    : problem_(constrained_equations(sample, penalty).problem),
      design_(*problem_.rows),
      partitions_(partitions_of(search, design_, sample.runtime)),
      runtime_(sample.runtime) {
  if (GramColumns::prefers_columns(design_)) {
    take_rows();
  } else if (problem_.precision == Precision::extended) {
    take_sums<Dd>();
  } else {
    take_sums<double>();
  }
}

NormalEquations& LassoFolds::add_equations(const Design* rows) {
  NormalEquations& added = equations_.emplace_back(problem_, runtime_);
  added.problem.rows = rows;
  return added;
}

template <class T>
void LassoFolds::take_sums() {
  FoldSums<T> sums = sum_folds<T>(design_, partitions_, runtime_);
  solvers_.clear();
  grams_.clear();
  equations_.clear();
  for (std::size_t f = 0; f <= sums.training.size(); ++f) {
    const bool whole = f == sums.training.size();
    add_equations(whole ? &design_ : nullptr)
        .adopt(std::move(whole ? sums.total : sums.training[f]));
    const GramColumns& gram = grams_.emplace_back(equations_.back(), false);
    if (!whole) sums.held_out[f].recentre(gram.moments.mean);
  }
  if constexpr (kExtended<T>) {
    rounded_.clear();
    extended_ = std::move(sums.held_out);
  } else {
    rounded_ = std::move(sums.held_out);
  }
}

void LassoFolds::take_rows() {
  GramColumns all(add_equations(&design_), true);  // This finds bad values before any fold does.
  for_each_fold(design_, partitions_, [&](VecD train, VecD test) {
    held_out_.push_back(weighted_by(design_, weights_.emplace_back(std::move(test))));
    training_.push_back(weighted_by(design_, weights_.emplace_back(std::move(train))));
    grams_.emplace_back(add_equations(&training_.back()), true);
  });
  grams_.push_back(std::move(all));
}

int LassoFolds::threads() {
  if (!design_.features().thread_safe()) return 1;
  return runtime_.threads_for(folds() + 1, 100 * cells(folds() * design_.m(), design_.m() + 100));
}

double LassoFolds::share(Index f) const {
  return (grams_[f].moments.weight / whole().moments.weight).hi;
}

double LassoFolds::fewest_rows() const {
  double fewest = kInfinity;
  for (const GramColumns& gram : grams_) fewest = std::min(fewest, gram.moments.count);
  return fewest;
}

std::pair<double, double> LassoFolds::begin(Index target) {
  target_ = target;
  solvers_ = decltype(solvers_)(grams_.size());
  runtime_.for_each(folds() + 1, threads(),
                    [&](Index f, int) { solvers_[f].emplace(grams_[f], target); });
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
  const GramColumns& gram = grams_[f];
  const MatDd x = path_in_units(gram.moments, target_, path);
  Residual residual = gram.residual_on(held_out_[f], target_, x, false);
  if ((kDoubleNoise * residual.term_size.array() >
       kRssTolerance * residual.rss.cast<double>().array().sqrt())
          .any())
    residual = gram.residual_on(held_out_[f], target_, x, true);
  return errors_of(residual, gram.moments, weights_[2 * f].sum());
}

// The folds' sums have no rows of their own to go back to, so they are taken again together.
std::vector<LassoFolds::Point> LassoFolds::evaluate(const std::vector<double>& lams) {
  const bool may_rise = !rounded_.empty() && problem_.precision == Precision::automatic;
  const auto attempt = [&](Step step) {
    if (step.extended()) {
      take_sums<Dd>();
      begin(target_);
    }
    return score(lams, step.last);
  };
  return Ladder{Rung::rounded, may_rise ? Rung::extended : Rung::rounded}.climb(attempt).value();
}

// Unless this is the `last` attempt, it gives nothing where the sums fall short.
std::optional<std::vector<LassoFolds::Point>> LassoFolds::score(const std::vector<double>& lams,
                                                                bool last) {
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
  if (!last && (errors.maxCoeff() > kPredictionTolerance || std::ranges::count(resolved, 0) > 0))
    return std::nullopt;
  error_ = std::max(error_, errors.maxCoeff());
  for (Index l = 0; l < count; ++l) {
    points[l].fold_scores = squares.row(l).transpose().cwiseQuotient(weights);
    points[l].score = squares.row(l).sum() / weights.sum();
  }
  return points;
}

}  // namespace gramfit::detail
