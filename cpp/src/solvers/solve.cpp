#include "solvers/solve.hpp"

#include "basis/implied.hpp"
#include "gram/chosen_products.hpp"
#include "solvers/active_set/constrained.hpp"
#include "solvers/cg/conjugate.hpp"
#include "solvers/direct/cholesky.hpp"
#include "solvers/dual/dual_ridge.hpp"

namespace gramfit::detail {
namespace {

bool lies_within(const Solution& solution, const Penalty& penalty) {
  const MatD coef = solution.coordinates.to_raw(solution.precise_coef()).cast<double>();
  return (coef.rowwise().minCoeff().array() >= penalty.lower.array()).all() &&
         (coef.rowwise().maxCoeff().array() <= penalty.upper.array()).all();
}

// Where the optimum is not unique or the raw features are poor, the solution without bounds is
// taken if it lies within them, since it has the least norm and works about an origin.
Solution solve_by_active_set(Sample& sample, const Penalty& penalty, std::span<const double> lams,
                             Wanted wanted) {
  NormalEquations equations = constrained_equations(sample, penalty);
  const Design* rows = equations.problem.rows;
  GramColumns gram(equations, rows != nullptr && GramColumns::prefers_columns(*rows));
  std::vector<Optimum> optima;
  optima.reserve(lams.size());
  for (Index t = 0; t < std::ssize(lams); ++t)
    optima.push_back(ConstrainedSolver(gram, t).solve(lams[t], ConstrainedSolver::Goal::fit));
  const bool doubtful =
      !equations.problem.exact.empty() || !std::ranges::all_of(optima, &Optimum::unique);
  if (doubtful && !penalty.l1_ratio && !(gram.partial() && rows->structured())) {
    Penalty unbounded = penalty;
    unbounded.lower = unbounded.upper = VecD();
    Solution solution = solve(sample, unbounded, lams, wanted);
    solution.covariance.reset();
    if (lies_within(solution, penalty)) return solution;
  }
  return solution_of(gram, optima);
}

std::optional<Solution> solve_by_iteration(Sample& sample, const Penalty& penalty,
                                           std::span<const double> lams, const Route& route) {
  require_memory(cells(sample.m(), 6 * sample.k() + 40), "a fit of ", sample.m(), " features");
  Solution solution =
      SparseRidge(*sample.given_rows(), penalty.diagonal(), sample.intercept, sample.runtime)
          .solve(lams, {}, route.most_steps);
  if (route.may_fall_back && !solution.report.accurate()) return std::nullopt;
  return solution;
}

}  // namespace

VecD standard_scales(Sample& sample) {
  ColumnNorms found;
  if (const Design* rows = sample.given_rows()) {
    found = column_norms(*rows, sample.runtime);
  } else {
    const Sums<Dd> sums = sample.sums(sample.features().about({}), true);
    found = {sums, VecD::NullaryExpr(sample.m(), [&](Index j) { return sums.norm(j); })};
  }
  const FirstMoments& moments = found.moments;
  return VecD::NullaryExpr(sample.m(), [&](Index j) {
    return standard_scale(found.norms[j] * moments.unit[j], moments.weight.hi,
                          !sample.intercept && moments.mean[j].hi != 0);
  });
}

Penalty in_data_units(Sample& sample, Penalty penalty) {
  if (!penalty.standardizes) return penalty;
  return penalty.standardized(penalty.deviations.size() > 0 ? penalty.deviations
                                                            : standard_scales(sample));
}

Solution factor(Sample& sample, const Penalty& penalty, const Route& route, const Method& method) {
  if (route.direct == SolverKind::dual) {
    if (std::optional<Solution> found = solve_dual(sample, penalty, method))
      return *std::move(found);
  }
  NormalEquations equations(sample, sample.about_origin(), penalty);
  return method(equations);
}

Solution solve(Sample& sample, const Penalty& penalty, std::span<const double> lams,
               Wanted wanted) {
  const Route route = choose_solver(sample, penalty, {lams, wanted});
  if (route.kind == SolverKind::active_set)
    return solve_by_active_set(sample, penalty, lams, wanted);
  if (penalty.standardizes) return solve(sample, in_data_units(sample, penalty), lams, wanted);
  const bool wide = route.kind == SolverKind::dual || route.direct == SolverKind::dual;
  if (route.kind == SolverKind::conjugate_gradients) {
    if (auto found = solve_by_iteration(sample, penalty, lams, route)) return *std::move(found);
  }
  if (wide && std::ranges::min(lams) == std::ranges::max(lams)) {
    if (auto found = dual_ridge(sample, penalty, lams[0])) return *std::move(found);
  }
  Solution solution = factor(sample, penalty, route, [&lams, wanted](NormalEquations& equations) {
    return solve_by_cholesky(equations, lams, wanted);
  });
  if (std::ranges::max(lams) == 0) constrain_products(sample, solution);
  return solution;
}

void constrain_products(const Sample& sample, Solution& solution, const Indices& absent) {
  if (sample.features().plain() || solution.coordinates.from_block() ||
      (solution.covariance && solution.covariance->rest.span))
    return;
  const Features features = sample.features().about(solution.layout.origin);
  if (!Hierarchy::matters(features)) return;
  const MatDd null = implied_null(features, solution.intercept, absent).cast<Dd>();
  solution.impose(sample.hierarchy(features).constraints(null, sample.runtime, absent),
                  sample.runtime);
}

void require_not_negative(std::span<const double> values, const char* name) {
  for (const double value : values) {
    if (!(value >= 0)) refuse(name, " is ", value, "; it must be from 0 to infinity");
  }
}

std::vector<double> per_target(std::span<const double> values, Index k, const char* name) {
  if (values.size() != 1 && std::ssize(values) != k) {
    refuse(name, " has ", values.size(), " values for ", k, " targets; give one, or one for each");
  }
  require_not_negative(values, name);
  return values.size() == 1 ? std::vector<double>(k, values[0])
                            : std::vector(values.begin(), values.end());
}

}  // namespace gramfit::detail
