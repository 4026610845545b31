#include "tuning/lasso_folds.hpp"

#include "tuning/fold_sums.hpp"
#include "tuning/fold_weights.hpp"

namespace gramfit::detail {
namespace {

// The λs whose solutions are kept in double-double and scored together.
constexpr Index kScoredTogether = 32;

// The λs of each set that one pass checks.
constexpr Index kCheckedTogether = 8;

void set_scores(const MatD& squares, const VecD& weights, std::vector<LassoFolds::Point>& points) {
  for (Index l = 0; l < squares.rows(); ++l) {
    points[l].fold_scores = squares.row(l).transpose().cwiseQuotient(weights);
    points[l].score = squares.row(l).sum() / weights.sum();
  }
}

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
  // This finds bad values before any fold does.
  const ColumnNorms whole = column_norms(design_, runtime_);
  for_each_fold(design_, partitions_, [&](VecD train, VecD test) {
    held_out_.push_back(weighted_by(design_, weights_.emplace_back(std::move(test))));
    training_.push_back(weighted_by(design_, weights_.emplace_back(std::move(train))));
  });
  const Index count = std::ssize(training_);
  std::vector<std::optional<ColumnNorms>> norms(count);
  const bool screens = LassoScreen::suits(problem_);
  MatD train;
  MatD test;
  if (screens) {
    const Index n = design_.all().count;
    VecD own = VecD::Ones(n);
    if (design_.weights())
      design_.weights()->load(design_.all(), 0, nullptr, {own.data(), nullptr, 0, n, 1});
    const auto times = [&](const VecD& weights) -> VecD {
      return (own.array() > 0).select(weights.cwiseQuotient(own).array().round(), 0.0);
    };
    train.resize(n, count + 1);
    test.setZero(n, count + 1);
    for (Index f = 0; f < count; ++f) {
      test.col(f) = times(weights_[2 * f]);
      train.col(f) = times(weights_[2 * f + 1]);
    }
    train.col(count) = times(own);
    norms = column_norms(design_, whole.moments, train.leftCols(count), runtime_);
  }
  for (Index f = 0; f < count; ++f)
    grams_.emplace_back(add_equations(&training_[f]), true, std::move(norms[f]));
  grams_.emplace_back(add_equations(&design_), true, whole);
  if (screens)
    screen_.emplace(design_, whole.moments, problem_.intercept, std::move(train), std::move(test));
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
  if (screen_) return score_by_screening(lams);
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
        points[l] = point_of(optimum);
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
  set_scores(squares, weights, points);
  return points;
}

// Each set goes on from the first λ at which it has not yet been found right.
std::vector<LassoFolds::Point> LassoFolds::score_by_screening(const std::vector<double>& lams) {
  const Index count = std::ssize(lams);
  std::vector<Point> points(count);
  MatD squares(count, folds());
  const Runtime::Stage stage(runtime_, 64 * count * design_.all().count);
  Indices done(folds() + 1);
  while (std::ranges::min(done) < count) {
    std::vector<LassoScreen::Trial> trials;
    Indices firsts{0};  // Of each set's trials.
    for (Index f = 0; f <= folds(); ++f) {
      for (Index l = done[f]; l < std::min(count, done[f] + kCheckedTogether); ++l)
        trials.push_back({f, lams[l] * share(f), {}});
      firsts.push_back(std::ssize(trials));
    }
    const auto trials_of = [&](Index f) {
      return std::span(trials).subspan(firsts[f], firsts[f + 1] - firsts[f]);
    };
    runtime_.for_each(folds() + 1, threads(), [&](Index f, int) {
      for (LassoScreen::Trial& trial : trials_of(f))
        trial.optimum = solvers_[f]->solve(trial.lam, ConstrainedSolver::Goal::known);
    });
    screen_->check(trials, grams_, target_, runtime_);
    VecD errors = VecD::Zero(folds() + 1);
    runtime_.for_each(folds() + 1, threads(), [&](Index f, int) {
      if (trials_of(f).empty()) return;
      for (const LassoScreen::Trial& trial : trials_of(f)) {
        if (trial.violators > 0) break;
        errors[f] = std::max(errors[f], trial.optimum.report.error);
        runtime_.advance(64 * design_.all().count / (folds() + 1));
        const Index l = done[f]++;
        if (f == folds()) {
          points[l] = point_of(trial.optimum);
        } else {
          squares(l, f) = trial.resolved ? trial.held_out_squares
                                         : held_out_errors(f, {trial.optimum}).squares[0];
        }
      }
      // The last that has violators shows the most of what is lacking.
      const auto own = trials_of(f);
      const auto lacking = std::find_if(own.rbegin(), own.rend(),
                                        [](const auto& trial) { return trial.violators > 0; });
      LassoScreen::widen(lacking != own.rend() ? *lacking : own.back(), grams_[f]);
    });
    error_ = std::max(error_, errors.maxCoeff());
  }
  set_scores(squares, VecD::NullaryExpr(folds(), [&](Index f) { return weights_[2 * f].sum(); }),
             points);
  return points;
}

LassoFolds::Point LassoFolds::point_of(const Optimum& optimum) const {
  return {.coef = optimum.coef.cast<double>(),
          .intercept = optimum.intercept.hi,
          .fold_scores = {},
          .training_score = std::pow(optimum.residual_norm, 2) / whole().moments.weight.hi,
          .free = optimum.report.rank};
}

}  // namespace gramfit::detail
