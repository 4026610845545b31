// The public estimators: from the caller's data to a job, by the tall route or the wide one.
#include <algorithm>
#include <array>
#include <gramfit/estimators.hpp>

#include "design/model_frame.hpp"
#include "equations/tolerances.hpp"
#include "estimators/additive_fit.hpp"
#include "estimators/bounded.hpp"
#include "estimators/dual_to_primal.hpp"
#include "estimators/fitting.hpp"
#include "estimators/inference.hpp"
#include "estimators/iterative.hpp"
#include "estimators/path.hpp"
#include "gram/accumulate.hpp"
#include "gram/origin.hpp"
#include "runtime/refuse.hpp"
#include "solvers/dual/dual_ridge.hpp"
#include "tuning/validation.hpp"

namespace gramfit {
namespace detail {
namespace {

// Up to here a wide problem in wildly mixed units can fall back on the M × M system.
constexpr Index kMostFallbackFeatures = 2048;
// The wide route reads raw columns. In double-double it can afford to lose this factor to an
// offset.
constexpr double kMostWideGrowth = 1e6;

double least_lam(const LeastSquaresFit& /*fit*/) { return 0; }
template <class Penalised>
double least_lam(const Penalised& fit) {
  return std::ranges::min(fit.lam);
}

// The wide route, which gives nothing where the tall one is safer and affordable.
template <class Estimator>
auto estimate_wide(const Design& design, const Penalty& penalty, const MatD& mean, bool intercept,
                   const Options& options, Runtime& runtime, Estimator fit)
    -> std::optional<std::invoke_result_t<Estimator, Job&, const MatD&>> {
  const bool may_fall_back = design.m() <= kMostFallbackFeatures;
  if (may_fall_back && choose_origin(design, kMostWideGrowth)) return std::nullopt;
  DualReduction reduction(design, penalty, mean, intercept, runtime);
  const bool standard = options.precision == Precision::standard;
  for (bool extended = options.precision == Precision::extended || !reduction.reduce<double>();;
       extended = true) {
    if (extended) reduction.reduce<Dd>();
    const Design reduced = reduction.design();
    Job job(reduced, reduction.penalty(), intercept,
            extended ? Precision::extended : options.precision, runtime);
    auto result = fit(job, MatD());
    result.report.error = std::max(result.report.error, reduction.error(least_lam(result)));
    if (!result.report.accurate() && !standard && !extended) continue;
    // At λ = 0 the answer has the least norm, not the least penalty, which the reduction finds.
    const bool wrong_norm =
        least_lam(result) == 0 && penalty.diagonal().minCoeff() != penalty.diagonal().maxCoeff();
    if (may_fall_back && (wrong_norm || (!result.report.accurate() && !standard)))
      return std::nullopt;
    DualToPrimal{reduction, design.features().layout(), mean, options}(result);
    if constexpr (std::is_same_v<decltype(result), Posterior>)
      set_unseen_prior(design.features(), penalty.diagonal(), result);
    result.report.threads = runtime.threads_used();
    return result;
  }
}

// What only some estimators have, and by which they may take another route.
struct Arguments {
  std::span<const double> lams{};  // NOLINT(readability-redundant-member-init)
  const Search* search = nullptr;
  const Prior* prior = nullptr;
};

template <class Result>
std::optional<Result> estimate_sparse(const SparseJob& job, const Arguments& arguments) {
  if constexpr (std::is_same_v<Result, RidgeCVFit>) return iterate_ridge_cv(job, *arguments.search);
  if constexpr (std::is_same_v<Result, RidgeFit>) {
    if (!arguments.lams.empty()) return iterate_ridge(job, arguments.lams);
  }
  require_direct(job.design, std::is_same_v<Result, RidgeFit> ? "leave-one-out" : "the covariance");
  return std::nullopt;
}

// Calls fit(job, prior mean), unless the estimator has a better route, and returns what it does.
template <class Estimator>
auto route(Design design, const Options& options, const Arguments& arguments, Runtime& runtime,
           Estimator fit) {
  using Result = std::invoke_result_t<Estimator, Job&, const MatD&>;
  Penalty penalty(options.penalty, design.features(), runtime);
  const MatD mean = arguments.prior != nullptr
                        ? read_prior_mean(*arguments.prior, design.m(), design.k())
                        : MatD();
  const bool intercept = wants_intercept(options, design.features());
  if (design.sparse()) {
    if (auto result = estimate_sparse<Result>({design, penalty, intercept, runtime}, arguments))
      return *std::move(result);
  }
  if constexpr (std::is_same_v<Result, RidgeFit>) {
    const double one_lam = arguments.lams.size() == 1 ? arguments.lams[0] : 0.0;
    if (auto result = dual_ridge(design, penalty, one_lam, intercept, options.precision, runtime))
      return *std::move(result);
  }
  if (DualReduction::suits(design, penalty)) {
    if (auto result = estimate_wide(design, penalty, mean, intercept, options, runtime, fit))
      return *std::move(result);
  }
  if (std::optional<Features> moved = choose_origin(design))
    design = design.with_features(*std::move(moved));
  if constexpr (std::is_same_v<Result, LeastSquaresFit>) penalty = no_penalty(design.features());
  Job job(design, std::move(penalty), intercept, options.precision, runtime);
  return fit(job, mean);
}

// The λs come from the sums alone, so there is nothing to refine: where sums in double fall short,
// they are taken again in double-double.
AdditiveFit estimate_additive(const Design& given, const Lams& lams, const Options& options,
                              Runtime& runtime) {
  require_no_penalty_option(options);
  require_no_bounds(options);
  const AdditivePlan plan(choose_origin(given).value_or(given.features()), lams, given.k(),
                          wants_intercept(options, given.features()), true, runtime);
  const Design rest = given.with_features(plan.rest);
  const bool automatic = options.precision == Precision::automatic;
  const bool cheap = cells(rest.all().count, rest.row_width() * (rest.row_width() + rest.k())) <
                     blocking::kCheapExtendedProducts;
  if (plan.eliminated_term >= 0) {
    require_memory(16 * cells(plan.levels.count, rest.m() + rest.k() + 2), "the products of ",
                   plan.levels.count, " levels with ", rest.m(), " other terms");
    runtime.expect_stages(2);
  }
  for (bool extended = automatic ? cheap || plan.eliminated_term >= 0
                                 : options.precision == Precision::extended;
       ; extended = true) {
    Sums<Dd> sums = extended ? accumulate<Dd>(rest, rest.all(), runtime)
                             : accumulate<double>(rest, rest.all(), runtime).as<Dd>();
    std::optional<LevelSums> levels;
    if (plan.eliminated_term >= 0) {
      levels = sum_levels(given.with_features(plan.features), plan.eliminated_term,
                          plan.intercept ? sums.mean : VecDd::Zero(sums.mean.size()), runtime);
    }
    AdditiveFit fit = fit_additive(plan, std::move(sums), levels ? &*levels : nullptr, runtime);
    const Report& report = fit.report;
    const bool settled = report.accurate() && report.dependent.empty() && fit.converged &&
                         std::max(report.rss_error, report.derived_error) <= kRssTolerance;
    if (settled || extended || !automatic) return fit;
  }
}

// Calls fit(design, runtime) on the rows that take part.
template <class Estimator>
auto with_rows(const Data& x, const Data& y, const Options& options, Estimator fit) {
  require_classical(options);
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  const ModelFrame frame(x, &y, options.basis, options, runtime);
  frame.require_rows();
  const Design design = frame.design(runtime);
  auto result = fit(design, runtime);
  result.n_dropped = frame.dropped(runtime);
  result.predictor.drops_missing = options.missing == Missing::drop;
  runtime.finish();
  return result;
}

ConstrainedProblem constrained_problem(const Design& design, const Options& options,
                                       Runtime& runtime) {
  return pose_constrained(design.features(), choose_origin(design).value_or(design.features()),
                          design.k(), options, runtime);
}

template <class Estimator>
auto estimate(const Data& x, const Data& y, const Options& options, const Arguments& arguments,
              Estimator fit) {
  using Result = std::invoke_result_t<Estimator, Job&, const MatD&>;
  return with_rows(x, y, options, [&](const Design& design, Runtime& runtime) {
    design.features().require_no_penalties();
    const auto unbounded = [&] { return route(design, options, arguments, runtime, fit); };
    if constexpr (std::is_same_v<Result, RidgeFit> || std::is_same_v<Result, LeastSquaresFit>) {
      if (!options.bounds.empty()) {
        const ConstrainedProblem posed = constrained_problem(design, options, runtime);
        Loss loss = Loss::of(posed, design, runtime);
        const bool affordable = !(loss.partial() && design.structured());
        return fit_bounded(loss, arguments.lams,
                           affordable ? std::function(unbounded) : std::function<Result()>());
      }
    }
    require_no_bounds(options);
    return unbounded();
  });
}

// Calls fit(problem, design, runtime).
template <class Estimator>
auto estimate_lasso(const Data& x, const Data& y, const Options& options, Estimator fit) {
  return with_rows(x, y, options, [&](const Design& design, Runtime& runtime) {
    design.features().require_no_penalties();
    return fit(constrained_problem(design, options, runtime), design, runtime);
  });
}

}  // namespace
}  // namespace detail

using detail::Job;
using detail::MatD;

LeastSquaresFit least_squares(const Data& x, const Data& y, const Options& options) {
  if (options.penalty) detail::refuse("least_squares takes no penalty; use ridge");
  if (!detail::is_classical(options.inference)) return detail::fit_with_inference(x, y, options);
  const double lam = 0;
  return detail::estimate(x, y, options, {.lams = {&lam, 1}},
                          [](Job& job, const MatD&) { return fit_least_squares(job); });
}

RidgeFit ridge(const Data& x, const Data& y, std::span<const double> lam, const Options& options) {
  detail::require_not_negative(lam, "lam");
  return detail::estimate(x, y, options, {.lams = lam},
                          [&](Job& job, const MatD&) { return fit_ridge(job, lam); });
}

RidgeFit ridge(const Data& x, const Data& y, double lam, const Options& options) {
  return ridge(x, y, std::span(&lam, 1), options);
}

RidgeCVFit ridge_cv(const Data& x, const Data& y, const Search& search, const Options& options) {
  return detail::with_path(detail::ridge_cv_deferring_path(x, y, search, options), options);
}

RidgeCVFit detail::ridge_cv_deferring_path(const Data& x, const Data& y, const Search& search,
                                           const Options& options) {
  if (search.relative)
    refuse("Search::relative is for lasso_cv; give ridge_cv the lams themselves");
  return estimate(x, y, options, {.search = &search},
                  [&](Job& job, const MatD&) { return fit_ridge_cv(job, search); });
}

Matrix detail::held_out_residuals(const Data& x, const Data& y, std::span<const double> lams,
                                  const Options& options) {
  require_not_negative(lams, "a value of lams");
  if (lams.empty()) refuse("lams is empty; give at least one value");
  require_no_bounds(options);
  Matrix residuals;
  // The fit at the least λ decides whether the wide route is accurate enough.
  estimate(x, y, options, {}, [&](Job& job, const MatD&) {
    residuals = Matrix(job.problem.rows->all().count, job.problem.targets * std::ssize(lams), kNaN);
    const Validator validator = leave_one_out(job, &residuals);
    validator.errors(validator.spectrum, {lams.begin(), lams.end()});
    return fit_ridge(job, std::array{std::ranges::min(lams)});
  });
  return residuals;
}

LassoFit lasso(const Data& x, const Data& y, std::span<const double> lam, double l1_ratio,
               const Options& options) {
  detail::check_lasso(lam, "lam", l1_ratio, options);
  if (detail::is_ridge(lam, l1_ratio, options))
    return detail::as_lasso(ridge(x, y, lam, options), l1_ratio);
  return detail::estimate_lasso(x, y, options, [&](auto&& posed, auto& design, auto& runtime) {
    detail::Loss loss = detail::Loss::of(posed, design, runtime);
    return fit_lasso(loss, lam, l1_ratio);
  });
}

LassoFit lasso(const Data& x, const Data& y, double lam, double l1_ratio, const Options& options) {
  return lasso(x, y, std::span(&lam, 1), l1_ratio, options);
}

LassoCVFit lasso_cv(const Data& x, const Data& y, const Search& search, double l1_ratio,
                    const Options& options) {
  detail::check_lasso(search.lams, "a value of lams", l1_ratio, options);
  return detail::estimate_lasso(x, y, options, [&](auto&& posed, auto& design, auto& runtime) {
    return fit_lasso_cv(posed, design, search, l1_ratio, runtime);
  });
}

Posterior bayes(const Data& x, const Data& y, const Prior& prior, const Options& options) {
  return detail::estimate(x, y, options, {.prior = &prior},
                          [&](Job& job, const MatD& mean) { return fit_bayes(job, prior, mean); });
}

AdditiveFit additive(const Data& x, const Data& y, const Lams& lams, const Options& options) {
  return detail::with_rows(x, y, options,
                           [&](const detail::Design& design, detail::Runtime& runtime) {
                             return detail::estimate_additive(design, lams, options, runtime);
                           });
}

Matrix gram(const Data& x, const Options& options) {
  detail::Runtime runtime(options.threads, &options.cancel, &options.progress);
  const detail::ModelFrame frame(x, nullptr, options.basis, options, runtime);
  frame.require_rows();
  const detail::Design design = frame.design(runtime);
  const auto sums =
      detail::accumulate<double>(design, design.all(), runtime, detail::About::origin);
  detail::require_weight(sums.weight.hi);
  runtime.finish();
  return sums.true_xx();
}

}  // namespace gramfit
