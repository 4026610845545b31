#include "estimators/bounded.hpp"

#include "tuning/lasso_search.hpp"

namespace gramfit::detail {
namespace {

VecD read_bounds(const std::vector<double>& given, const char* side, double none, Index m) {
  if (given.size() > 1 && std::ssize(given) != m) {
    refuse("bounds has ", given.size(), " ", side, " limits for ", m,
           " features; give one, or one for each");
  }
  VecD limits = VecD::Constant(m, given.empty() ? none : given[0]);
  if (given.size() > 1) limits = map(given);
  for (Index j = 0; j < m; ++j) {
    if (std::isnan(limits[j]) || limits[j] == -none) {
      refuse("bounds has ", limits[j], " as the ", side, " limit of feature ", j,
             "; give a finite number, or ", none, " for no limit");
    }
  }
  return limits;
}

std::vector<Optimum> solve_each(Loss& loss, const std::vector<double>& lams, double l1_ratio) {
  std::vector<Optimum> optima;
  optima.reserve(lams.size());
  for (Index t = 0; t < std::ssize(lams); ++t)
    optima.push_back(
        ConstrainedSolver(loss, t, l1_ratio).solve(lams[t], ConstrainedSolver::Goal::fit));
  return optima;
}

void present_optima(const Loss& loss, const std::vector<Optimum>& optima, Fit& fit) {
  Solution solution = solution_of(loss, optima);
  present(loss.posed.problem, solution, loss.runtime, fit);
}

// The free coefficients count as parameters. Each target has its own, and the most are taken.
void set_bounded_statistics(const Loss& loss, const std::vector<Optimum>& optima,
                            LeastSquaresFit& fit) {
  const Problem& problem = loss.posed.problem;
  const bool constant = loss.has_constant || problem.features.constant_combinations().cols() > 0;
  if (constant && !problem.intercept) fit.constant.assign(loss.m(), 0.0);
  const VecD sizes = loss.norm.cwiseProduct(loss.moments.unit).tail(problem.targets);
  set_statistics(solution_of(loss, optima), constant ? loss.moments.target_spread : sizes,
                 problem.intercept, fit);
}

void record_points(const LassoPoints& points, Index target, LassoCVFit& fit) {
  const Index k = fit.scores.cols();
  for (Index l = 0; l < std::ssize(fit.lams); ++l) {
    const LassoFolds::Point& point = points.at(fit.lams[l]);
    const bool chosen = fit.lams[l] == fit.lam[target];
    fit.scores(l, target) = point.score;
    fit.intercept_path(l, target) = chosen ? fit.intercept[target] : point.intercept;
    for (Index j = 0; j < point.coef.size(); ++j)
      fit.path(l, j * k + target) = chosen ? fit.coef(j, target) : point.coef[j];
    for (Index f = 0; f < point.fold_scores.size(); ++f)
      fit.fold_scores(l, f * k + target) = point.fold_scores[f];
  }
}

std::vector<double> given_lams(LassoFolds& folds, const Search& search, double l1_ratio) {
  std::vector<double> lams = search.lams;
  if (!search.relative) return lams;
  if (l1_ratio == 0)
    refuse("l1_ratio is 0, so no lam keeps every coefficient at 0; give the lams themselves");
  double slope = 0;
  for (Index t = 0; t < folds.whole().posed.problem.targets; ++t)
    slope = std::max(slope, folds.begin(t).first);
  for (double& lam : lams) lam *= slope / l1_ratio;
  return lams;
}

}  // namespace

ConstrainedProblem pose_constrained(const Features& features, const Features& preferred,
                                    Index targets, const Options& options, Runtime& runtime) {
  const Index m = features.count();
  ConstrainedProblem posed{
      unpenalised(features, targets, wants_intercept(options, features), runtime),
      read_bounds(options.bounds.lower, "lower", -kInfinity, m),
      read_bounds(options.bounds.upper, "upper", kInfinity, m),
      {}};
  posed.problem.precision = options.precision;
  posed.problem.penalty = Penalty(options.penalty, features, runtime);
  for (Index j = 0; j < m; ++j) {
    if (posed.lower[j] > posed.upper[j]) {
      refuse("bounds cross for feature ", j, ": the lower limit ", posed.lower[j],
             " is above the upper limit ", posed.upper[j], "; give (lower, upper)");
    }
  }
  for (const BoundTerm& bound : preferred.terms()) {
    const double* origin = preferred.origin_of(bound);
    if (origin != nullptr &&
        std::any_of(origin, origin + bound.inputs.size(), [](double at) { return at != 0; }))
      posed.exact.push_back(bound.span);
  }
  return posed;
}

void check_lasso(std::span<const double> lams, const char* name, double l1_ratio,
                 const Options& options) {
  require_not_negative(lams, name);
  if (!(l1_ratio >= 0 && l1_ratio <= 1))
    refuse("l1_ratio is ", l1_ratio, "; it must be from 0, for ridge, to 1, for the lasso");
  if (options.penalty)
    refuse("the lasso takes no penalty matrix; rescale the columns, or use ridge");
}

bool is_ridge(std::span<const double> lams, double l1_ratio, const Options& options) {
  return options.bounds.empty() &&
         (l1_ratio == 0 || std::ranges::all_of(lams, [](double lam) { return lam == 0; }));
}

LassoFit as_lasso(RidgeFit fit, double l1_ratio) {
  std::vector<double> lam = std::move(fit.lam);
  return {std::move(static_cast<Fit&>(fit)), std::move(lam), l1_ratio};
}

LassoFit fit_lasso(Loss& loss, std::span<const double> lams, double l1_ratio) {
  LassoFit fit{{}, per_target(lams, loss.posed.problem.targets, "lam"), l1_ratio};
  present_optima(loss, solve_each(loss, fit.lam, l1_ratio), fit);
  return fit;
}

LassoCVFit fit_lasso_cv(const ConstrainedProblem& posed, const Design& design, const Search& search,
                        double l1_ratio, Runtime& runtime) {
  const Index k = design.k();
  runtime.expect_stages(static_cast<double>(k) + (search.lams.empty() ? 3 : 1));
  LassoFolds folds(posed, design, search, l1_ratio, runtime);
  LassoCVFit fit;
  fit.l1_ratio = l1_ratio;
  fit.lams = given_lams(folds, search, l1_ratio);
  require_memory(2 * cells(design.m() * k, std::max<Index>(std::ssize(fit.lams), 200)),
                 "the paths of ", design.m(), " features");
  std::vector<LassoPoints> points(k);
  std::vector<Optimum> optima;
  for (Index t = 0; t < k; ++t) {
    if (search.lams.empty()) {
      points[t] = search_lasso(folds, t, l1_ratio);
      for (const auto& [lam, point] : points[t]) fit.lams.push_back(lam);
    } else {
      folds.begin(t);
      add_points(folds, fit.lams, points[t]);
    }
    fit.lam.push_back(best_lam(points[t]));
    optima.push_back(folds.fit(fit.lam.back()));
    // Above a λ that already holds every coefficient, nothing changes.
    if (fit.lam.back() != points[t].rbegin()->first || optima.back().report.rank > 0)
      fit.at_edge = fit.at_edge || (!search.lams.empty() && at_edge(fit.lams, {fit.lam.back()}));
  }
  present_optima(folds.whole(), optima, fit);
  if (search.lams.empty()) {
    std::ranges::sort(fit.lams);
    erase_repeats(fit.lams);
  }
  const Index count = std::ssize(fit.lams);
  fit.scores = fit.intercept_path = Matrix(count, k);
  fit.fold_scores = Matrix(count, folds.folds() * k);
  fit.path = Matrix(count, design.m() * k);
  for (Index t = 0; t < k; ++t) {
    // Each target is shown at the others' candidates too, which had no part in its choice.
    if (search.lams.empty() && std::ssize(points[t]) < count) {
      folds.begin(t);
      add_points(folds, fit.lams, points[t]);
    }
    record_points(points[t], t, fit);
  }
  fit.report.derived_error = folds.error();
  return fit;
}

template <class Result>
Result fit_bounded(Loss& loss, std::span<const double> lams,
                   const std::function<Result()>& unbounded) {
  const ConstrainedProblem& posed = loss.posed;
  const std::vector<double> each = per_target(lams, posed.problem.targets, "lam");
  const std::vector<Optimum> optima = solve_each(loss, each, 0);
  std::optional<Result> fit;
  if (unbounded && (!posed.exact.empty() || !std::ranges::all_of(optima, &Optimum::unique))) {
    fit = unbounded();
    const auto coef = map(fit->coef).array();
    if ((coef.rowwise().minCoeff() < posed.lower.array()).any() ||
        (coef.rowwise().maxCoeff() > posed.upper.array()).any())
      fit.reset();
  }
  if (!fit) {
    present_optima(loss, optima, fit.emplace());
    if constexpr (std::is_same_v<Result, RidgeFit>) {
      fit->lam = each;
    } else {
      set_bounded_statistics(loss, optima, *fit);
    }
  }
  fit->covariance.reset();
  return *std::move(fit);
}

template RidgeFit fit_bounded(Loss&, std::span<const double>, const std::function<RidgeFit()>&);
template LeastSquaresFit fit_bounded(Loss&, std::span<const double>,
                                     const std::function<LeastSquaresFit()>&);

}  // namespace gramfit::detail
