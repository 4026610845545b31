#include "solvers/direct/ladder.hpp"

#include <algorithm>

#include "solvers/direct/many_right_sides.hpp"
#include "solvers/direct/refinement.hpp"

namespace gramfit::detail {
namespace {

// The targets that have one λ.
struct Request {
  Indices targets;
  double lam;
  const MatDd& prior_mean;
  Wanted wanted;
};

// A factor in double. It gives nothing if a higher rung is needed and can be had.
std::optional<System> factor_in_double(Job& job, const Sums<double>& sums, const Request& request,
                                       const MatD& null = {}) {
  // Refinement mends the coefficients but not the factor, from which a covariance comes.
  const double most =
      request.wanted == Wanted::covariance ? kInverseTolerance : kRefinableContraction;
  std::optional<System> system = System::rounded(job.problem, sums, request.lam, null, job.runtime);
  if (system && job.problem.may_revisit() && system->contraction() > most) system.reset();
  return system;
}

// The same goes for its solution.
std::optional<Refinement> solve_in_double(Job& job, System system, const Sums<double>& sums,
                                          const Request& request) {
  Refinement result(job.problem, std::move(system), sums, request.targets, request.prior_mean,
                    request.lam, job.runtime);
  if (!job.problem.may_revisit()) return result;
  result.refine();
  return result.accurate() ? std::optional(std::move(result)) : std::nullopt;
}

Refinement solve_in_extended(Job& job, const Request& request) {
  const Sums<Dd>& sums = job.sums.extended();
  Refinement result(job.problem,
                    System::extended(job.problem, sums, request.targets, request.lam, job.runtime),
                    sums, request.targets, request.prior_mean, request.lam, job.runtime);
  if (job.problem.may_revisit()) result.refine();
  return result;
}

void record_covariance(const System& system, Solution& solution, Runtime& runtime) {
  const MatDd root = system.root(runtime);
  solution.root_needs_low_parts = kUnitRoundoff * root.cast<double>().norm() > kRoundingTolerance;
  solution.root = scale_rows(system.scaling.scale, root);
  solution.report.derived_error = system.contraction();
  if (!solution.report.dependent.empty())
    solution.null = NullSpace::of(system.null, system.scaling, system.null_noise);
}

void record(Job& job, const System& system, const FirstMoments& moments, Wanted wanted,
            Solution& solution) {
  if (solution.moments.mean.size() == 0) solution.moments = moments;
  Report& report = solution.report;
  report.rank = std::min(report.rank, system.rank);
  report.condition = std::max(report.condition, system.condition);
  // The pass that confirmed null vectors counts as a refinement.
  if (system.null_noise < system.noise) report.refinements = std::max(report.refinements, 1);
  if (system.null.cols() > 0) {
    const Dependence dependence = explain(job.problem, system.null, system.scaling, moments);
    Indices both;
    std::ranges::set_union(report.dependent, dependence.columns, std::back_inserter(both));
    report.dependent = std::move(both);
    solution.intercept_defined = solution.intercept_defined && !dependence.moves_intercept;
  }
  if (wanted == Wanted::covariance) record_covariance(system, solution, job.runtime);
}

void record(Job& job, const Refinement& refined, const Request& request, Solution& solution) {
  const FirstMoments& moments = refined.moments();
  record(job, refined.system(), moments, request.wanted, solution);
  for (Index t = 0; t < std::ssize(request.targets); ++t) {
    const Index k = request.targets[t];
    solution.mean_response[k] = refined.mean_response(t);
    for (Index j = 0; j < job.problem.m(); ++j) {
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

// Only the targets that one rung leaves inaccurate go on to the next.
void climb(Job& job, Request& request, Solution& solution) {
  const auto finish = [&](std::optional<System> system, const Sums<double>& sums) {
    const auto refined =
        system ? solve_in_double(job, *std::move(system), sums, request) : std::nullopt;
    if (refined) record(job, *refined, request, solution);
    return refined.has_value();
  };
  const Sums<double>* single = request.wanted == Wanted::coefficients ? job.sums.single() : nullptr;
  if (single != nullptr && finish(factor_in_double(job, *single, request), *single)) return;
  if (!job.sums.starts_extended()) {
    const Sums<double>& sums = job.sums.rounded();
    std::optional<System> system = factor_in_double(job, sums, request);
    if (!system && request.lam == 0 && job.sums.null_vectors().cols() > 0)
      system = factor_in_double(job, sums, request, job.sums.null_vectors());
    if (system && std::ssize(request.targets) > kFewTargets && request.prior_mean.size() == 0 &&
        job.problem.coordinates.raw()) {
      solution.in_double = true;
      if (solution.moments.mean.size() > 0) solution.recentre(sums.mean);
      request.targets = solve_many_right_sides(job.problem, *system, sums, request.targets,
                                               request.lam, solution, job.runtime);
      record(job, *system, sums, request.targets.empty() ? request.wanted : Wanted::coefficients,
             solution);
      if (request.targets.empty()) return;
    }
    if (finish(std::move(system), sums)) return;
  }
  record(job, solve_in_extended(job, request), request, solution);
}

}  // namespace

void Solution::recentre(const VecDd& mean) {
  for (Index j = 0; j < coef.rows(); ++j) {
    const Dd gap = mean[j] - moments.mean[j];
    for (Index k = 0; k < coef.cols() && gap.hi != 0; ++k) mean_response[k] += gap * coef(j, k);
  }
  moments.mean = mean;
}

Solution solve(Job& job, std::span<const double> lams, const MatDd& prior_mean, Wanted wanted) {
  const Index k = job.problem.targets;
  Solution solution;
  solution.coef = Matrix(job.problem.m(), k);
  solution.coef_low = Matrix(job.problem.m(), k);
  solution.mean_response.resize(k);
  solution.residual_norm.resize(k);
  solution.report.rank = job.problem.m();
  Indices order = first_indices(k);
  if (!std::ranges::is_sorted(lams))
    std::ranges::sort(order, {}, [&](Index t) { return std::pair(lams[t], t); });
  for (auto first = order.begin(); first != order.end();) {
    job.runtime.poll();
    const double lam = lams[*first];
    const auto last = std::find_if(first, order.end(), [&](Index t) { return lams[t] != lam; });
    Request request{{first, last}, lam, prior_mean, wanted};
    climb(job, request, solution);
    first = last;
  }
  solution.report.precision = job.sums.precision();
  solution.report.isa = kernels().name;
  solution.report.threads = job.runtime.threads_used();
  return solution;
}

}  // namespace gramfit::detail
