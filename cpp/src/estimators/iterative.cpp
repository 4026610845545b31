#include "estimators/iterative.hpp"

#include <gramfit/errors.hpp>

#include "estimators/fitting.hpp"
#include "estimators/path.hpp"
#include "solvers/cg/conjugate.hpp"
#include "tuning/iterated_folds.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMostIterations = 20'000;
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

bool is_bounded(const Penalty& penalty, std::span<const double> lams) {
  return penalty.is_diagonal() && penalty.diagonal().minCoeff() > 0 &&
         std::ranges::all_of(lams, [](double lam) { return lam > 0; });
}

[[noreturn]] void refuse_direct(const Design& design, const char* result, double doubles) {
  throw TooLarge(join(result, " of the sparse X, ", design.all().count, " x ", design.m(),
                      ", needs dense matrices of ", std::ceil(doubles * 8e-8) / 10,
                      " GB, which do not fit in memory; use ridge, or ridge_cv with folds such as "
                      "cv=5, with lam > 0 and a positive diagonal penalty"));
}

// One λ for each target. `coef` is where the iteration starts, and ends.
void fit_at(const SparseJob& job, const SparseRidge& ridge, const std::vector<double>& lams,
            Index most_steps, MatDd& coef, Fit& fit) {
  VecDd level(coef.cols());
  Report& report = fit.report;
  for (Index t = 0; t < coef.cols(); ++t) {
    const SparseRidge::Answer answer =
        ridge.solve(t, lams[t], coef.col(t), kCoefTolerance, most_steps);
    coef.col(t) = answer.coef;
    level[t] = answer.mean_response;
    fit.rss.push_back(answer.rss);
    report.error = std::max(report.error, answer.error);
    report.condition = std::max(report.condition, answer.condition);
    report.refinements = std::max(report.refinements, answer.restarts);
  }
  set_coefficients({}, coef, level, ridge.mean(), false, fit);
  report.rank = job.design.m();
  report.precision = "extended";
  report.isa = kernels().name;
  report.threads = job.runtime.threads_used();
  fit.predictor.layout = job.design.features().layout();
  fit.predictor.has_intercept = job.intercept;
  fit.predictor.threads = job.runtime.threads_asked();
}

}  // namespace

void require_direct(const Design& design, const char* result) {
  if (design.sparse() && !fits_in_memory(direct_doubles(design)))
    refuse_direct(design, result, direct_doubles(design));
}

std::optional<RidgeFit> iterate_ridge(const SparseJob& job, std::span<const double> lams) {
  const Design& design = job.design;
  if (!is_bounded(job.penalty, lams)) {
    require_direct(design, "an unpenalised or coupled fit");
    return std::nullopt;
  }
  const bool fits = fits_in_memory(direct_doubles(design));
  const double steps = direct_cost_in_steps(design);
  if (fits && steps < kUsualSteps) return std::nullopt;
  RidgeFit fit;
  fit.lam = per_target(lams, design.k(), "lam");
  require_memory(cells(design.m(), 6 * design.k() + 40), "a fit of ", design.m(), " features");
  MatDd coef = MatDd::Zero(design.m(), design.k());
  fit_at(job, SparseRidge(design, job.penalty.diagonal(), job.intercept, job.runtime), fit.lam,
         fits ? std::min(kMostIterations, static_cast<Index>(steps)) : kMostIterations, coef, fit);
  if (fits && !fit.report.accurate()) return std::nullopt;
  return fit;
}

std::optional<RidgeCVFit> iterate_ridge_cv(const SparseJob& job, const Search& search) {
  const Design& design = job.design;
  require_not_negative(search.lams, "a value of lams");
  if (search.method == Validation::leave_one_out || search.method == Validation::generalized) {
    require_direct(design, "leave-one-out, or generalized cross-validation,");
    return std::nullopt;
  }
  const double doubles = 8 * cells(std::max<Index>(search.folds, 5), direct_order(design)) *
                         static_cast<double>(direct_order(design));
  const bool fits = fits_in_memory(doubles);
  if (!is_bounded(job.penalty, search.lams)) {
    if (!fits) refuse_direct(design, "an unpenalised or coupled fit", doubles);
    return std::nullopt;
  }
  const double count = search.lams.empty() ? 30 : static_cast<double>(search.lams.size());
  if (fits && kFactorsPerSpectrum * direct_cost_in_steps(design) < count * kUsualSteps)
    return std::nullopt;

  const auto [choice, error] = choose_by_iteration(design, job.penalty.diagonal(), job.intercept,
                                                   search, kMostIterations, job.runtime);
  RidgeCVFit fit;
  record_choice(choice, search, choice.errors, fit);
  // The path needs the rows, so it cannot wait. Each λ starts from the one above it.
  const SparseRidge ridge(design, job.penalty.diagonal(), job.intercept, job.runtime);
  const Index candidates = std::ssize(fit.lams);
  Path path{Matrix(candidates, design.m() * design.k()), Matrix(candidates, design.k())};
  Indices falling = first_indices(candidates);
  std::ranges::sort(falling, std::greater(), [&](Index l) { return fit.lams[l]; });
  MatDd coef = MatDd::Zero(design.m(), design.k());
  MatDd chosen = coef;
  for (const Index l : falling) {
    Fit point;
    fit_at(job, ridge, std::vector(design.k(), fit.lams[l]), kMostIterations, coef, point);
    set_path_row(point, l, path);
    for (Index t = 0; t < design.k(); ++t) {
      if (choice.best[t] == l) chosen.col(t) = coef.col(t);
    }
  }
  fit_at(job, ridge, fit.lam, kMostIterations, chosen, fit);
  fit.report.derived_error = error;
  fit.path = std::move(path.coefs);
  fit.intercept_path = std::move(path.intercepts);
  fit.effective_df.assign(candidates, kNaN);
  return fit;
}

}  // namespace gramfit::detail
