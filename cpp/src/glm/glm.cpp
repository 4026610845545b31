// The estimator, and what it makes of Newton's last step.
#include <gramfit/glm.hpp>

#include "glm/likelihood.hpp"
#include "glm/separation.hpp"
#include "glm/warm_start.hpp"
#include "gram/tolerances.hpp"
#include "results/predict.hpp"
#include "scan/scan.hpp"

namespace gramfit {
namespace detail {
namespace {

// A well-conditioned fit takes about so many passes.
constexpr double kUsualGlmPasses = 12;

void check_glm(Family family, const GlmPenalty& penalty) {
  const bool named = family.kind != Family::Kind::tweedie;
  if (named ? family.power != (family.kind == Family::Kind::gamma ? 2 : 1)
            : !(family.power >= 1 && family.power <= 2))
    refuse("the family's power is ", family.power, "; give a Tweedie family one from 1 to 2");
  if (!(penalty.lam >= 0)) refuse("lam is ", penalty.lam, "; it must be from 0 to infinity");
  if (!(penalty.l1_ratio >= 0 && penalty.l1_ratio <= 1))
    refuse("l1_ratio is ", penalty.l1_ratio, "; it must be from 0, for ridge, to 1, for the lasso");
}

// Everything in the covariance is in proportion to the dispersion.
void set_dispersion(double dispersion, GlmFit& fit) {
  const double ratio = dispersion / std::exchange(fit.noise_var[0], dispersion);
  fit.dispersion = dispersion;
  map(fit.variances) *= ratio;
  if (!fit.covariance) return;
  Covariance& covariance = *fit.covariance;
  map(covariance.deviation) *= std::sqrt(ratio);
  map(covariance.unseen_deviation) *= std::sqrt(ratio);
  if (covariance.levels) map(covariance.levels->deviation) *= std::sqrt(ratio);
  if (!covariance.span) return;
  for (double& deviation : covariance.span->prior_deviation) deviation *= std::sqrt(ratio);
}

void add_to_intercept(double value, Fit& fit) {
  Predictor& predictor = fit.predictor;
  fit.intercept[0] += value;
  predictor.mean_response[0] += value;
  RowFunctions& stored = predictor.predictions;
  if (stored.high.size() == 0) return;
  const Index last = stored.high.rows() - 1;
  const Dd sum = Dd(stored.high(last), stored.low.size() > 0 ? stored.low(last) : 0.0) + value;
  stored.high(last) = sum.hi;
  if (stored.low.size() > 0) stored.low(last) = sum.lo;
}

class GlmFitter {
 public:
  GlmFitter(Model& model, Family family, const GlmPenalty& penalty)
      : model_(model),
        given_(model.sample()),
        penalty_(penalty),
        solver_(model, penalty),
        newton_({given_, observations(family)}, solver_) {
    given_.runtime.expect_stages(kUsualGlmPasses);
    GlmRows& rows = newton_.rows;
    if (given_.intercept) offset_origin_ = rows.observations.centre_offsets();
    null_ = rows.observations.null_fit(given_.intercept, given_.runtime);
    if (std::isnan(null_.mean)) require_weight(0);
    if (std::isinf(null_.constant))
      refuse("y is ", null_.mean,
             " in every row, so the intercept would be infinite; give rows with other targets too");
    leave_out_pure_levels(rows);
    if (!warm_start(newton_, null_)) newton_.start(null_);
  }

  /// Leaves the model on the last step's sample.
  GlmFit converge(Precision precision) {
    newton_.converge(precision);
    model_.work_on(&newton_.last->rows->sample);
    GlmFit fit;
    static_cast<AdditiveFit&>(fit) = newton_.last->fit;
    add_statistics(fit);
    return fit;
  }

  void complete(GlmFit& fit) {
    const bool intercept_defined =
        fit.covariance ? fit.covariance->intercept_defined : fit.report.dependent.empty();
    if (model_.robust()) add_robust_errors(fit);
    model_.complete(fit);
    add_to_intercept(-offset_origin_, fit);
    add_separation(intercept_defined || !given_.intercept, fit);
    fit.predictor.response = newton_.rows.observations.response;
  }

 private:
  [[nodiscard]] Observations observations(Family family) const {
    const Options& options = model_.options();
    const Design& rows = *given_.given_rows();
    std::optional<Source> offset;
    if (options.offset) offset = offset_column(*options.offset, rows.x().rows());
    return {{family, offset.has_value(), {}},
            options.weights ? Observations::Classes::or_shares : Observations::Classes::to_find,
            rows.y().value(),
            rows.weights(),
            std::move(offset),
            given_.runtime,
            rows.scan()};
  }

  // A singleton is fitted exactly by its own effect, so it counts in no statistic.
  [[nodiscard]] Observations counted() const {
    const GlmRows& rows = newton_.rows;
    Observations all = rows.observations;
    if (!rows.factors || rows.factors->singletons == 0) return all;
    all.left_out = [&rows](Rows block, std::uint8_t* marks) {
      for (Index i = 0; i < block.count; ++i)
        marks[i] |= rows.factors->counts(rows.design.key_row(block[i])) ? 0 : 1;
      if (rows.observations.left_out) rows.observations.left_out(block, marks);
    };
    return all;
  }

  void add_statistics(GlmFit& fit) const {
    const Family family = newton_.rows.family();
    const Factors* factors = newton_.rows.factors.get();
    const double alone = factors != nullptr ? static_cast<double>(factors->singletons) : 0.0;
    const double df_resid = fit.count - fit.edf[0];
    const Observations rows = counted();
    const bool constant = given_.intercept || given_.features().constant_combinations().cols() > 0;
    fit.count -= alone;
    fit.edf[0] -= alone;
    fit.lam = penalty_.lam;
    fit.l1_ratio = penalty_.l1_ratio;
    fit.deviance = std::max(0.0, newton_.measured.deviance);
    fit.null_deviance = rows.left_out || constant != given_.intercept
                            ? rows.null_fit(constant, given_.runtime).deviance
                            : null_.deviance;
    fit.log_likelihood = log_likelihood(rows, fit.deviance, given_.runtime);
    fit.aic = {2 * (fit.edf[0] + (family.has_dispersion() ? 1 : 0) - fit.log_likelihood)};
    fit.r2 = {fit.null_deviance > 0 ? 1 - fit.deviance / fit.null_deviance : kNaN};
    fit.df_bands = {family.has_dispersion() ? df_resid : kInfinity};
    for (double& evidence : fit.log_evidence) evidence += fit.log_likelihood;
    set_dispersion(!family.has_dispersion() ? 1.0
                   : df_resid > 0           ? newton_.measured.pearson / df_resid
                                            : kNaN,
                   fit);
    add_convergence(fit);

    // Smooths are centred under the caller's weights, and not under the working ones.
    for (const BoundTerm& bound : given_.features().terms()) {
      if (!bound.term->is_smooth() || !bound.term->sums_to_one() || !solver_.mixed()) continue;
      Eigen::Map<VecD>(&fit.predictor.effect_centre[bound.span.first], bound.span.count) =
          given_.means_of(bound);
    }
  }

  void add_convergence(GlmFit& fit) const {
    const double step = std::min(1.0, newton_.distance);
    Report& report = fit.report;
    fit.n_iterations = newton_.steps;
    report.error =
        std::max(report.error, newton_.converged ? report.condition * step * step : step);
    report.derived_error = std::max(report.derived_error, step);
    fit.converged = newton_.converged && !newton_.tuning && report.error <= kGlmTolerance;
    if (!newton_.search) return;
    fit.converged = fit.converged && newton_.search->converged;
    fit.confounded = newton_.search->confounded;
    for (Index j = 0; j < fit.variances.rows(); ++j) {
      if (std::isnan(newton_.search->variances(j))) fit.variances(j) = kNaN;
    }
  }

  // The scores of the last step's least squares are those of the likelihood.
  void add_robust_errors(GlmFit& fit) const {
    const auto refit = [this](Sample& smaller) -> Fit {
      const Source& weights = smaller.given_rows()->weights().value();
      Newton other = newton_;
      other.rows.leave_out([&weights](Rows block, std::uint8_t* marks) {
        Observed::Values own;
        weights.load(block, 0, nullptr, {own.data(), nullptr, 0, block.count, 1});
        for (Index i = 0; i < block.count; ++i) marks[i] |= own[i] == 0 ? 1 : 0;
      });
      leave_out_pure_levels(other.rows);
      other.distance = kInfinity;
      other.converge(smaller.precision);
      if (!other.converged)
        refuse("without one of the clusters the fit does not converge; use plain clustered errors");
      return other.last->fit;
    };
    // The solvers work on the residuals of the step, whose squares are about the dispersion each.
    const double spread = std::sqrt(fit.rss[0] + std::max(0.0, fit.null_deviance - fit.deviance));
    model_.set_robust_errors(
        {fit.count, VecD::Constant(1, fit.count - fit.edf[0]), VecD::Constant(1, spread),
         newton_.last->shrinkage.of_target, refit, nullptr, false},
        fit);
    for (const Index clusters : fit.cluster_counts)
      fit.df_bands[0] = std::min(fit.df_bands[0], static_cast<double>(clusters - 1));
  }

  void add_separation(bool intercept_defined, GlmFit& fit) const {
    fit.n_given = given_.given_rows()->count();
    fit.separated = newton_.rows.observations.list_left_out(given_.runtime);
    if (fit.separated.empty()) return;
    if (const Factors* factors = given_.factors()) factors->add_lacking_levels(fit, false);
    fit.escapes = newton_.escapes;
    for (Fit& escape : fit.escapes) escape.predictor.drops_missing = fit.predictor.drops_missing;
    if (fit.report.dependent.empty()) return;
    if (fit.predictor.predictions.high.size() == 0)
      fit.predictor.predictions.high = to_matrix(prediction_functions(fit).cast<double>());
    for (const Index j : fit.report.dependent) fit.coef(j) = kNaN;
    if (!intercept_defined) fit.intercept[0] = kNaN;
  }

  Model& model_;
  Sample& given_;
  const GlmPenalty& penalty_;
  StepSolver solver_;
  Newton newton_;
  NullFit null_;
  double offset_origin_ = 0;  // It goes into the intercept at the end, so that nothing cancels.
};

GlmFit fit_glm(const Given& given, Family family, const GlmPenalty& penalty,
               const Options& options) {
  check_glm(family, penalty);
  // Real counts are overdispersed, which classical errors would hide.
  Options chosen = options;
  if (options.inference.errors == Errors::usual && family.kind == Family::Kind::poisson &&
      penalty.lam == 0 && options.bounds.empty())
    chosen.inference.errors = Errors::hc1;
  Model model(kGlm | (penalty.lam > 0 ? kPositiveLam : kNoChoice) |
                  (penalty.lam > 0 && penalty.l1_ratio > 0 ? kAbsoluteValues : kNoChoice),
              given, chosen);
  std::optional<GlmFitter> fitter;
  return model.fit([&] {
    for (;; fitter.reset()) {
      const Precision precision = model.sample().precision;
      if (!fitter) fitter.emplace(model, family, penalty);
      GlmFit fit = fitter->converge(precision);
      if (model.enlarges_smooths(penalty.lams, fit)) continue;
      fitter->complete(fit);
      return fit;
    }
  });
}

}  // namespace
}  // namespace detail

GlmFit glm(const Data& x, const Data& y, Family family, const GlmPenalty& penalty,
           const Options& options) {
  return detail::fit_glm({x, y}, family, penalty, options);
}

GlmFit glm(RowSource& rows, Family family, const GlmPenalty& penalty, const Options& options) {
  detail::Scan scan(rows, options);
  return detail::fit_glm(scan, family, penalty, options);
}

}  // namespace gramfit
