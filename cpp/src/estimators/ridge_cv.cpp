// Ridge at the λ that cross-validation favours.
#include <algorithm>

#include "estimators/fitting.hpp"
#include "estimators/path.hpp"
#include "runtime/refuse.hpp"
#include "tuning/search.hpp"

namespace gramfit::detail {
namespace {

Validator validator_for(Job& job, const Search& search) {
  if (search.method == Validation::generalized || job.problem.rows == nullptr)
    return generalized(job);
  return search.method == Validation::leave_one_out ? leave_one_out(job) : by_folds(job, search);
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

}  // namespace

bool at_edge(const std::vector<double>& lams, const std::vector<double>& chosen) {
  const auto ends = std::ranges::minmax(lams);
  const auto passable = [&](double lam) {
    return (lam == ends.min && lam > 0) || (lam == ends.max && lam < kInfinity);
  };
  return ends.min < ends.max && std::ranges::any_of(chosen, passable);
}

void record_choice(const Choice& choice, const Search& search, const MatD& scores,
                   RidgeCVFit& fit) {
  fit.lams = choice.lams;
  fit.scores = to_matrix(scores);
  for (const Index l : choice.best) {
    if (!(fit.scores(l, std::ssize(fit.lam)) < kInfinity))
      refuse("no value of lams has a finite score; give more rows or larger lams, or rescale y");
    fit.lam.push_back(fit.lams[l]);
  }
  fit.at_edge = !search.lams.empty() && at_edge(fit.lams, fit.lam);
}

RidgeCVFit fit_ridge_cv(Job& job, const Search& search) {
  const Problem& problem = job.problem;
  require_not_negative(search.lams, "a value of lams");
  require_memory(
      cells(std::ssize(search.lams), 4 * (problem.m() + problem.targets + blocking::kRows)),
      "a search of ", search.lams.size(), " values of lams");
  job.runtime.expect_stages(search.method == Validation::leave_one_out && search.lams.empty() ? 4
                                                                                              : 2);
  Validator validator = validator_for(job, search);
  const Spectrum& spectrum = validator.spectrum;
  const Choice choice = choose(validator, search);

  RidgeCVFit fit;
  const VecD units = validator.score_units();
  record_choice(choice, search, choice.errors * units.asDiagonal() * units.asDiagonal(), fit);
  Solution solution = solve(job, fit.lam);
  present(problem, solution, job.runtime, fit);
  fit.report.derived_error = spectrum.error_at(std::ranges::min(fit.lams));
  const VecD traces = spectrum.filter(fit.lams).factor.colwise().sum();
  fit.effective_df = to_vector((traces.array() + (problem.intercept ? 1 : 0)).matrix());
  fit.deferred_path = path_recipe(job, std::move(validator.spectrum), traces.size());
  return fit;
}

}  // namespace gramfit::detail
