// Cross-validation, for each kind of solver.
#include "solvers/cg/conjugate.hpp"
#include "solvers/direct/cholesky.hpp"
#include "tuning/iterated_folds.hpp"
#include "tuning/lasso_search.hpp"
#include "tuning/path.hpp"
#include "tuning/tune.hpp"

namespace gramfit::detail {
namespace {

Validator validator_for(NormalEquations& equations, const Search& search) {
  if (search.method == Validation::generalized || equations.problem.rows == nullptr)
    return generalized(equations);
  return search.method == Validation::leave_one_out ? leave_one_out(equations)
                                                    : by_folds(equations, search);
}

Choice choose(const Validator& validator, const Search& search) {
  Objective objective{
      [&](const std::vector<double>& lams) { return validator.errors(validator.spectrum, lams); },
      {}};
  if (!search.per_target) {
    const VecD units = validator.score_units();
    objective.weights = (units / units.maxCoeff()).cwiseAbs2().cwiseMax(1e-300);
  }
  if (!search.lams.empty()) return choose_among(objective, search.lams);
  SingularRange range = validator.training;
  range.include(validator.spectrum);
  return search_all(objective, range);
}

// Whether a chosen λ is the least or greatest of the caller's, and there is room beyond it.
bool at_edge(const std::vector<double>& lams, const std::vector<double>& chosen) {
  const auto ends = std::ranges::minmax(lams);
  const auto passable = [&](double lam) {
    return (lam == ends.min && lam > 0) || (lam == ends.max && lam < kInfinity);
  };
  return ends.min < ends.max && std::ranges::any_of(chosen, passable);
}

void record_choice(const Choice& choice, const Search& search, const MatD& scores,
                   Validated& table) {
  table = {{}, choice.lams, to_matrix(scores), {}, {}};
  for (const Index l : choice.best) {
    if (!(table.scores(l, std::ssize(table.lam)) < kInfinity))
      refuse("no value of lams has a finite score; give more rows or larger lams, or rescale y");
    table.lam.push_back(table.lams[l]);
  }
  table.at_edge = !search.lams.empty() && at_edge(table.lams, table.lam);
}

Solution tune_by_spectrum(NormalEquations& equations, const Search& search, Validated& table) {
  const Problem& problem = equations.problem;
  require_memory(
      cells(std::ssize(search.lams), 4 * (problem.m() + problem.targets + blocking::kRows)),
      "a search of ", search.lams.size(), " values of lams");
  equations.runtime.expect_stages(
      search.method == Validation::leave_one_out && search.lams.empty() ? 4 : 2);
  Validator validator = validator_for(equations, search);
  const Spectrum& spectrum = validator.spectrum;
  const Choice choice = choose(validator, search);
  const VecD units = validator.score_units();
  record_choice(choice, search, choice.errors * units.asDiagonal() * units.asDiagonal(), table);

  Solution solution = solve_by_cholesky(equations, table.lam, Wanted::coefficients, &spectrum);
  solution.report.derived_error = spectrum.error_at(std::ranges::min(table.lams));
  const VecD traces = spectrum.filter(table.lams).factor.colwise().sum();
  table.effective_df =
      to_vector((traces.array() + (problem.absorbed.df + (problem.intercept ? 1 : 0))).matrix());
  if (!spectrum.extended && problem.coordinates.raw())
    solution.spectral_path = spectral_path(spectrum, table.lams);
  solution.path = path_recipe(equations, std::move(validator.spectrum), table.lams);
  solution.path_length = traces.size();
  return solution;
}

// The path needs the rows, so it cannot wait. Each λ starts from the one above it.
Solution tune_by_iteration(Sample& sample, const Penalty& penalty, const Search& search,
                           Validated& table) {
  const Design& design = *sample.given_rows();
  const auto [choice, error] =
      choose_by_iteration(design, penalty.diagonal(), sample.intercept, search, sample.runtime);
  record_choice(choice, search, choice.errors, table);
  const SparseRidge ridge(design, penalty.diagonal(), sample.intercept, sample.runtime);
  const Index count = std::ssize(table.lams);
  Path path{Matrix(count, design.m() * design.k()), Matrix(count, design.k())};
  Indices falling = first_indices(count);
  std::ranges::sort(falling, std::greater(), [&](Index l) { return table.lams[l]; });
  MatDd coef = MatDd::Zero(design.m(), design.k());
  MatDd chosen = coef;
  for (const Index l : falling) {
    const Solution point =
        ridge.solve(std::vector(design.k(), table.lams[l]), coef, kMostIterations);
    coef = point.precise_coef();
    set_path_row({}, coef, point.mean_response, ridge.mean(), l, path);
    for (Index t = 0; t < design.k(); ++t) {
      if (choice.best[t] == l) chosen.col(t) = coef.col(t);
    }
  }
  Solution solution = ridge.solve(table.lam, chosen, kMostIterations);
  solution.report.derived_error = error;
  solution.path = recipe_of(std::move(path));
  table.effective_df.assign(count, kNaN);
  return solution;
}

std::vector<double> given_lams(LassoFolds& folds, const Search& search, double l1_ratio) {
  std::vector<double> lams = search.lams;
  if (!search.relative) return lams;
  if (l1_ratio == 0)
    refuse("l1_ratio is 0, so no lam keeps every coefficient at 0; give the lams themselves");
  double slope = 0;
  for (Index t = 0; t < folds.whole().problem.targets; ++t)
    slope = std::max(slope, folds.begin(t).first);
  for (double& lam : lams) lam *= slope / l1_ratio;
  return lams;
}

// Each target is shown at the others' candidates too, which had no part in its choice.
Path tabulate(LassoFolds& folds, std::vector<LassoPoints>& points, Validated& table) {
  const Index k = std::ssize(points);
  const Index count = std::ssize(table.lams);
  Path path{Matrix(count, folds.whole().m() * k), Matrix(count, k)};
  table.scores = Matrix(count, k);
  table.fold_scores = Matrix(count, folds.folds() * k);
  for (Index t = 0; t < k; ++t) {
    if (!std::ranges::all_of(table.lams, [&](double lam) { return points[t].contains(lam); })) {
      folds.begin(t);
      add_points(folds, table.lams, points[t]);
    }
    for (Index l = 0; l < count; ++l) {
      const LassoFolds::Point& point = points[t].at(table.lams[l]);
      table.scores(l, t) = point.score;
      path.intercepts(l, t) = point.intercept;
      for (Index j = 0; j < point.coef.size(); ++j) path.coefs(l, j * k + t) = point.coef[j];
      for (Index f = 0; f < folds.folds(); ++f)
        table.fold_scores(l, f * k + t) = point.fold_scores[f];
    }
  }
  return path;
}

Solution tune_by_active_set(Sample& sample, const Penalty& penalty, const Search& search,
                            Validated& table) {
  const Index k = sample.k();
  const double l1_ratio = penalty.l1_ratio.value();
  sample.runtime.expect_stages(static_cast<double>(k) + (search.lams.empty() ? 3 : 1));
  LassoFolds folds(sample, penalty, search);
  table = {{}, given_lams(folds, search, l1_ratio), {}, {}, {}};
  require_memory(2 * cells(sample.m() * k, std::max<Index>(std::ssize(table.lams), 200)),
                 "the paths of ", sample.m(), " features");
  std::vector<LassoPoints> points(k);
  std::vector<Optimum> optima;
  for (Index t = 0; t < k; ++t) {
    if (search.lams.empty()) {
      points[t] = search_lasso(folds, t, l1_ratio);
      for (const auto& [lam, point] : points[t]) table.lams.push_back(lam);
    } else {
      folds.begin(t);
      add_points(folds, table.lams, points[t]);
    }
    table.lam.push_back(best_lam(points[t]));
    optima.push_back(folds.fit(table.lam.back()));
    // Above a λ that already holds every coefficient, nothing changes.
    if (table.lam.back() != points[t].rbegin()->first || optima.back().report.rank > 0)
      table.at_edge =
          table.at_edge || (!search.lams.empty() && at_edge(table.lams, {table.lam.back()}));
  }
  Solution solution = solution_of(folds.whole(), optima);
  if (search.lams.empty()) {
    std::ranges::sort(table.lams);
    erase_repeats(table.lams);
  }
  solution.path = recipe_of(tabulate(folds, points, table));
  solution.report.derived_error = folds.error();
  return solution;
}

}  // namespace

Solution tune(Sample& sample, const Penalty& penalty, const Search& search, Validated& table) {
  require_not_negative(search.lams, "a value of lams");
  const Route route = choose_solver(sample, penalty, {search.lams, Wanted::coefficients, &search});
  if (route.kind == SolverKind::active_set)
    return tune_by_active_set(sample, penalty, search, table);
  if (route.kind == SolverKind::conjugate_gradients)
    return tune_by_iteration(sample, penalty, search, table);
  return factor(sample, penalty, route, [&](NormalEquations& equations) {
    return tune_by_spectrum(equations, search, table);
  });
}

}  // namespace gramfit::detail
