#include "solvers/direct/cholesky.hpp"

#include <algorithm>

#include "algebra/multiply.hpp"
#include "solvers/direct/many_right_sides.hpp"
#include "solvers/direct/refinement.hpp"
#include "solvers/direct/spectral_solve.hpp"

namespace gramfit::detail {
namespace {

// The targets that have one λ.
struct Request {
  Indices targets;
  double lam;
  Wanted wanted;
};

// A factor in double. It gives nothing if a higher rung is needed and can be had.
std::optional<System> factor_in_double(NormalEquations& equations, const Sums<double>& sums,
                                       const Request& request, const MatD& null = {}) {
  // Refinement mends the coefficients but not the factor, from which a covariance comes.
  const double most =
      request.wanted == Wanted::covariance ? kInverseTolerance : kRefinableContraction;
  std::optional<System> system =
      System::rounded(equations.problem, sums, request.lam, null, equations.runtime);
  if (system && equations.problem.may_revisit() && system->contraction() > most) system.reset();
  return system;
}

// The solution from that factor, refined. It too gives nothing if a higher rung is needed.
std::optional<Refinement> solve_in_double(NormalEquations& equations, System system,
                                          const Sums<double>& sums, const Request& request) {
  Refinement result(equations.problem, std::move(system), sums, request.targets,
                    equations.problem.prior_mean, request.lam, equations.runtime);
  if (!equations.problem.may_revisit()) return result;
  result.refine();
  return result.accurate() ? std::optional(std::move(result)) : std::nullopt;
}

Refinement solve_in_extended(NormalEquations& equations, const Request& request) {
  const Sums<Dd>& sums = equations.extended();
  Refinement result(
      equations.problem,
      System::extended(equations.problem, sums, request.targets, request.lam, equations.runtime),
      sums, request.targets, equations.problem.prior_mean, request.lam, equations.runtime);
  if (equations.problem.may_revisit()) result.refine();
  return result;
}

void record_covariance(const System& system, Solution& solution, Runtime& runtime) {
  const MatDd root = system.root(runtime);
  CovarianceFactor& factor = solution.covariance.emplace();
  factor.needs_low_parts = kUnitRoundoff * root.cast<double>().norm() > kRoundingTolerance;
  factor.root = scale_rows(system.scaling.scale, root);
  factor.rest.whitened = root.cols();
  solution.report.derived_error = system.contraction();
  if (solution.report.dependent.empty()) return;
  factor.null = NullSpace::of(system.null, system.scaling, system.null_noise);
  factor.open.assign(solution.coef.cols(), factor.null.tolerance.size());
}

// What least squares reports beside its coefficients: the noise, and the norms for R².
void record_variation(NormalEquations& equations, Solution& solution) {
  CovarianceFactor& factor = solution.covariance.value();
  const double df = solution.residual_df();
  factor.rest.deviation = Matrix(factor.root.cols(), solution.coef.cols());
  map(factor.rest.deviation).rowwise() =
      solution.residual_norm.transpose() / (df > 0 ? std::sqrt(df) : kNaN);
  solution.total_norm = solution.moments.target_spread;
  const std::optional<Sums<double>>& centred = equations.centred();
  if (!centred) return;
  Runtime& runtime = equations.runtime;
  if (spans_constant(*centred, factor.root.cast<double>(), runtime)) {
    const VecDd sums = centred->mean.head(centred->m()) * centred->weight;
    const MatDd along = product(factor.root.transpose(), sums, runtime);
    solution.constant = to_vector(
        solution.coordinates.to_raw(product(factor.root, along, runtime)).col(0).cast<double>());
    return;
  }
  const VecD means =
      centred->mean.tail(centred->k()).cast<double>() * std::sqrt(centred->weight.hi);
  solution.total_norm = solution.total_norm.binaryExpr(means, &hypotenuse);
}

void record(NormalEquations& equations, const System& system, const FirstMoments& moments,
            Wanted wanted, Solution& solution) {
  if (solution.moments.mean.size() == 0) solution.moments = moments;
  Report& report = solution.report;
  report.rank = std::min(report.rank, system.rank);
  report.condition = std::max(report.condition, system.condition);
  // The pass that confirmed null vectors counts as a refinement.
  if (system.null_noise < system.noise) report.refinements = std::max(report.refinements, 1);
  if (system.null.cols() > 0) {
    const Dependence dependence = explain(equations.problem, system.null, system.scaling, moments);
    solution.add_dependent(dependence.columns);
    solution.intercept_defined = solution.intercept_defined && !dependence.moves_intercept;
  }
  if (wanted == Wanted::covariance) record_covariance(system, solution, equations.runtime);
}

void record(NormalEquations& equations, const Refinement& refined, const Request& request,
            Solution& solution) {
  const FirstMoments& moments = refined.moments();
  record(equations, refined.system(), moments, request.wanted, solution);
  for (Index t = 0; t < std::ssize(request.targets); ++t) {
    const Index k = request.targets[t];
    solution.mean_response[k] = refined.mean_response(t);
    for (Index j = 0; j < equations.problem.m(); ++j) {
      const Dd coef = refined.coef(j, t);
      solution.coef(j, k) = coef.hi;
      solution.coef_low(j, k) = coef.lo;
      // Targets that ended on different rungs have means that differ in the last bits.
      const Dd gap = solution.moments.mean[j] - moments.mean[j];
      if (gap.hi != 0) solution.mean_response[k] += coef * gap;
    }
    solution.residual_norm[k] = refined.residual_norm(t);
    solution.note_terms(refined.term_size(t), moments.target_spread[k]);
  }
  Report& report = solution.report;
  report.refinements = std::max(report.refinements, refined.refinements());
  report.error = std::max(report.error, refined.error());
  report.rss_error = std::max(report.rss_error, refined.rss_error());
}

// Returns whether it has solved them all. Only the targets that it leaves inaccurate go on.
bool solve_on(Step step, NormalEquations& equations, Request& request, Solution& solution) {
  if (step.extended()) {
    record(equations, solve_in_extended(equations, request), request, solution);
    return true;
  }
  const bool single = step.rung == Rung::single;
  const Sums<double>* sums = single ? equations.single() : &equations.rounded();
  if (sums == nullptr) return false;
  std::optional<System> system = factor_in_double(equations, *sums, request);
  if (!system && !single && request.lam == 0 && equations.null_vectors().cols() > 0)
    system = factor_in_double(equations, *sums, request, equations.null_vectors());
  if (!system) return false;
  if (!single && std::ssize(request.targets) > kFewTargets &&
      equations.problem.prior_mean.size() == 0 && equations.problem.coordinates.raw()) {
    solution.in_double = true;
    if (solution.moments.mean.size() > 0) solution.recentre(sums->mean);
    request.targets = solve_many_right_sides(equations.problem, *system, *sums, request.targets,
                                             request.lam, solution, equations.runtime);
    record(equations, *system, *sums,
           request.targets.empty() ? request.wanted : Wanted::coefficients, solution);
    if (request.targets.empty()) return true;
  }
  const auto refined = solve_in_double(equations, *std::move(system), *sums, request);
  if (refined) record(equations, *refined, request, solution);
  return refined.has_value();
}

}  // namespace

Solution solve_by_cholesky(NormalEquations& equations, std::span<const double> lams, Wanted wanted,
                           const Spectrum* spectrum) {
  const Problem& problem = equations.problem;
  const Index k = problem.targets;
  Solution solution(problem.features, k, problem.intercept);
  solution.coordinates = problem.coordinates;
  solution.coef_low = Matrix(problem.m(), k);
  solution.least_lam = std::ranges::min(lams);
  solution.report.rank = problem.m();

  const auto by_lam = [&](Index t) { return std::pair(lams[t], t); };
  Indices order = first_indices(k);
  if (!std::ranges::is_sorted(lams)) std::ranges::sort(order, {}, by_lam);
  for (auto first = order.begin(); first != order.end();) {
    equations.runtime.poll();
    const double lam = lams[*first];
    const auto last = std::find_if(first, order.end(), [&](Index t) { return lams[t] != lam; });
    Request request{{first, last}, lam, wanted};
    equations.ladder(wanted == Wanted::coefficients ? Rung::single : Rung::rounded)
        .climb([&](Step step) { return solve_on(step, equations, request, solution); });
    first = last;
    // The factor at the least λ has given the rank and the condition number.
    if (spectrum == nullptr || order.end() - first <= kFewTargets) continue;
    order = solve_by_spectrum(equations, *std::exchange(spectrum, nullptr), {first, order.end()},
                              lams, solution);
    std::ranges::sort(order, {}, by_lam);
    first = order.begin();
  }
  solution.report.precision = equations.precision();
  if (wanted == Wanted::covariance) record_variation(equations, solution);
  return solution;
}

}  // namespace gramfit::detail
