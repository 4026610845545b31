#include "solvers/choose_solver.hpp"

#include <gramfit/errors.hpp>

#include "solvers/cg/conjugate.hpp"

namespace gramfit::detail {
namespace {

// Below this the M × M system is cheap, and sturdier against mixed units.
constexpr Index kFewestWideFeatures = 129;
// Iteration is tried beside a direct route that costs at least this many steps.
constexpr double kUsualSteps = 400;
// The spectra of folds cost about as much as this many factors each.
constexpr double kFactorsPerSpectrum = 12;

// The dense system is the smaller of the two.
Index direct_order(const Design& design) { return std::min(design.m(), design.all().count); }

double direct_doubles(const Design& design) {
  return (design.m() > design.all().count ? 16 : 5) *
         cells(direct_order(design), direct_order(design));
}

double direct_cost_in_steps(const Design& design) {
  const double cycles = cells(direct_order(design), direct_order(design)) *
                        static_cast<double>(design.m()) /
                        (design.m() > design.all().count ? 8 : 24);
  return cycles / SparseRidge::cycles_per_step(design) / static_cast<double>(design.k());
}

bool is_positive(const Penalty& penalty, std::span<const double> lams) {
  return penalty.is_diagonal() && penalty.diagonal().minCoeff() > 0 &&
         std::ranges::all_of(lams, [](double lam) { return lam > 0; });
}

[[noreturn]] void refuse_direct(const Design& design, const char* result, double doubles) {
  throw TooLarge(join(result, " of the sparse X, ", design.all().count, " x ", design.m(),
                      ", needs dense matrices of ", std::ceil(doubles * 8e-8) / 10,
                      " GB, which do not fit in memory; use ridge, or ridge_cv with folds such as "
                      "cv=5, with lam > 0 and a positive diagonal penalty"));
}

// Sparse rows may be too many, in too many columns, for a dense matrix.
void consider_iteration(const Design& design, bool possible, const Penalty& penalty,
                        const Needs& needs, Route& route) {
  const Search* search = needs.search;
  const bool by_rows = search != nullptr && (search->method == Validation::leave_one_out ||
                                             search->method == Validation::generalized);
  const bool by_folds = search != nullptr && !by_rows;
  const double doubles = by_folds
                             ? 8 * cells(std::max<Index>(search->folds, 5), direct_order(design)) *
                                   static_cast<double>(direct_order(design))
                             : direct_doubles(design);
  route.may_fall_back = fits_in_memory(doubles);
  const char* obstacle = needs.wanted == Wanted::covariance ? "the covariance"
                         : by_rows   ? "leave-one-out, or generalized cross-validation,"
                         : !possible ? "absorbing the effects"
                         : !is_positive(penalty, needs.lams) ? "an unpenalised or coupled fit"
                                                             : nullptr;
  if (obstacle != nullptr) {
    if (!route.may_fall_back) refuse_direct(design, obstacle, doubles);
    return;
  }
  const double fits = !by_folds
                          ? 1
                          : (needs.lams.empty() ? 30 : static_cast<double>(needs.lams.size())) /
                                kFactorsPerSpectrum;
  const double steps = direct_cost_in_steps(design);
  if (route.may_fall_back && steps < fits * kUsualSteps) return;
  route.kind = SolverKind::conjugate_gradients;
  route.most_steps = route.may_fall_back && !by_folds
                         ? static_cast<Index>(std::min<double>(kMostIterations, steps))
                         : kMostIterations;
}

}  // namespace

Route choose_solver(const Sample& sample, const Penalty& penalty, const Needs& needs) {
  const Design* rows = sample.given_rows();
  const bool wide = rows != nullptr && rows->scan() == nullptr && rows->m() > rows->count() &&
                    penalty.is_diagonal();
  Route route{wide ? SolverKind::dual : SolverKind::cholesky,
              wide && rows->m() >= kFewestWideFeatures ? SolverKind::dual : SolverKind::cholesky};
  // The lasso's cross-validation follows a path, even where it has no absolute values.
  const bool absolute =
      penalty.l1_ratio &&
      (needs.search != nullptr || (*penalty.l1_ratio > 0 && std::ranges::max(needs.lams) > 0));
  if (absolute || penalty.bounded()) {
    route.kind = SolverKind::active_set;
  } else if (rows != nullptr && rows->sparse()) {
    consider_iteration(*rows, sample.factors() == nullptr, penalty, needs, route);
  }
  return route;
}

}  // namespace gramfit::detail
