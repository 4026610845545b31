// The estimators on Moments.
#include "estimators/additive_fit.hpp"
#include "estimators/bounded.hpp"
#include "estimators/fitting.hpp"
#include "estimators/path.hpp"
#include "gram/moments.hpp"
#include "runtime/refuse.hpp"
#include "solvers/batched/in_place.hpp"

namespace gramfit {

using namespace detail;

namespace {

// Calls fit(sums, runtime).
template <class Estimator>
auto with_sums(const Moments::Impl& moments, const Options& options, Estimator fit) {
  require_classical(options);
  std::optional<SumsAbout> room;
  const SumsAbout& total = moments.shown(room);
  if (total.sums.weight.hi == 0)
    refuse("the moments are empty; call update with rows of positive weight first");
  if (!options.basis.terms().empty() || options.weights) {
    refuse(
        "moments take their basis when they are made and their weights in update; leave both out "
        "here");
  }
  Runtime runtime(options.threads, &options.cancel);
  auto result = fit(total, runtime);
  result.n_dropped = moments.dropped.value_or(0);
  result.predictor.drops_missing = moments.dropped.has_value();
  return result;
}

// Calls fit(loss), on the sums of the raw features.
template <class Estimator>
auto with_loss(const SumsAbout& total, const Options& options, Runtime& runtime, Estimator fit) {
  const ConstrainedProblem posed =
      pose_constrained(total.features.about({}), total.features, total.sums.k(), options, runtime);
  Loss loss(posed, nullptr, total.raw(), runtime);
  return fit(loss);
}

// Only least squares and ridge have `lams`, and may have bounds.
template <class Estimator>
auto estimate_streamed(const Moments::Impl& moments, const Options& options, Estimator fit,
                       std::span<const double> lams = {}) {
  using Result = std::invoke_result_t<Estimator, Job&>;
  return with_sums(moments, options, [&](const SumsAbout& total, Runtime& runtime) {
    constexpr bool kPenalised = !std::is_same_v<Result, LeastSquaresFit>;
    const Features& features = total.features;
    features.require_no_penalties();
    const auto unbounded = [&] {
      Job job(total.sums, features,
              kPenalised ? Penalty(options.penalty, features, runtime) : no_penalty(features),
              wants_intercept(options, features), runtime);
      return fit(job);
    };
    if constexpr (!kPenalised || std::is_same_v<Result, RidgeFit>) {
      if (!options.bounds.empty()) {
        return with_loss(total, options, runtime,
                         [&](Loss& loss) { return fit_bounded<Result>(loss, lams, unbounded); });
      }
    }
    require_no_bounds(options);
    return unbounded();
  });
}

}  // namespace

Status Moments::solve(double lam, std::span<double> coef, std::span<double> intercept) noexcept {
  Impl& self = *impl_;
  if (!self.online()) return Status::unprepared;
  if (std::ssize(coef) != self.total.sums.xy.size() ||
      (!intercept.empty() && std::ssize(intercept) != self.targets))
    return Status::wrong_size;
  const DefaultRounding rounding;
  return solve_in_place(self.total.sums, lam, coef.data(),
                        intercept.empty() ? nullptr : intercept.data(), self.scratch.data());
}

LeastSquaresFit Moments::least_squares(const Options& options) const {
  if (options.penalty) refuse("least_squares takes no penalty; use ridge");
  return estimate_streamed(*impl_, options, fit_least_squares, std::array{0.0});
}

RidgeFit Moments::ridge(std::span<const double> lam, const Options& options) const {
  return estimate_streamed(*impl_, options, [&](Job& job) { return fit_ridge(job, lam); }, lam);
}

RidgeFit Moments::ridge(double lam, const Options& options) const {
  return ridge(std::span(&lam, 1), options);
}

LassoFit Moments::lasso(std::span<const double> lam, double l1_ratio,
                        const Options& options) const {
  check_lasso(lam, "lam", l1_ratio, options);
  if (is_ridge(lam, l1_ratio, options)) return as_lasso(ridge(lam, options), l1_ratio);
  return with_sums(*impl_, options, [&](const SumsAbout& total, Runtime& runtime) {
    total.features.require_no_penalties();
    return with_loss(total, options, runtime,
                     [&](Loss& loss) { return fit_lasso(loss, lam, l1_ratio); });
  });
}

LassoFit Moments::lasso(double lam, double l1_ratio, const Options& options) const {
  return lasso(std::span(&lam, 1), l1_ratio, options);
}

Posterior Moments::bayes(const Prior& prior, const Options& options) const {
  return estimate_streamed(*impl_, options, [&](Job& job) {
    return fit_bayes(job, prior, read_prior_mean(prior, job.problem.m(), job.problem.targets));
  });
}

AdditiveFit Moments::additive(const Lams& lams, const Options& options) const {
  require_no_penalty_option(options);
  require_no_bounds(options);
  return with_sums(*impl_, options, [&](const SumsAbout& total, Runtime& runtime) {
    const Features& features = total.features;
    const AdditivePlan plan(features, lams, total.sums.k(), wants_intercept(options, features),
                            false, runtime);
    const bool moved = plan.features.layout().origin != features.layout().origin;
    return fit_additive(plan,
                        moved ? total.sums.mapped(features.map_to(plan.features)) : total.sums,
                        nullptr, runtime);
  });
}

RidgeCVFit Moments::ridge_cv(const Search& search, const Options& options) const {
  return with_path(ridge_cv_deferring_path(search, options), options);
}

RidgeCVFit Moments::ridge_cv_deferring_path(const Search& search, const Options& options) const {
  if (search.method != Validation::leave_one_out && search.method != Validation::generalized) {
    refuse("moments have no rows to hold out; use Validation::generalized");
  }
  return estimate_streamed(*impl_, options, [&](Job& job) { return fit_ridge_cv(job, search); });
}

}  // namespace gramfit
