#include "glm/step_solver.hpp"

#include "results/assemble.hpp"
#include "results/predict.hpp"
#include "tuning/tune.hpp"

namespace gramfit::detail {
namespace {

// Deviations are those under the caller's weights, so that every step has the same penalty.
Penalty penalty_of(Model& model, const GlmPenalty& given) {
  Sample& sample = model.sample();
  Penalty penalty = model.penalty(given.l1_ratio > 0);
  if (given.lam == 0) return Penalty::none(model.options().bounds, sample.m());
  if (penalty.standardizes) penalty.deviations = standard_scales(sample);
  if (given.l1_ratio == 0) return in_data_units(sample, std::move(penalty));
  penalty.l1_ratio = given.l1_ratio;
  return penalty;
}

void add_absorbed(const Sample& sample, Fit& fit) {
  if (const Absorbed* absorbed = sample.absorbed(fit.predictor.layout))
    absorbed->add_effects(prediction_functions(fit).topRows(sample.m()), {0}, fit);
}

// With the covariance, if there is one, for a dispersion of 1.
AdditiveFit presented(Solution& solution, double residual_df) {
  AdditiveFit fit;
  fit.count = solution.moments.count;
  fit.edf = {fit.count - residual_df};
  fit.noise_var = {1.0};
  present(solution, fit);
  return fit;
}

}  // namespace

StepSolver::StepSolver(Model& model, const GlmPenalty& given)
    : given_(given),
      mixed_(model.sample().features().penalties() > 0),
      robust_(model.robust()),
      penalty_(penalty_of(model, given)) {
  if (!mixed_ && !given.lams.empty())
    refuse("lams has ", given.lams.size(),
           " values, and no term has a penalty of its own; for ridge or the lasso give lam");
}

AdditiveFit StepSolver::posterior(Sample& sample) const {
  Penalty prior = penalty_;
  prior.is_prior = true;
  Variances variances;
  Solution solution = tune(sample, prior, Prior{{1.0}, {1 / given_.lam}}, variances);
  return presented(solution, variances.residual_df[0]);
}

NewtonStep StepSolver::solve(Sample& sample, Wanted wanted, const Lams& lams,
                             std::optional<double> dispersion) const {
  NewtonStep step;
  const std::span lam(&given_.lam, 1);
  const bool last = wanted == Wanted::covariance;
  const SolverKind kind = choose_solver(sample, penalty_, {lam, Wanted::coefficients}).kind;
  if (mixed_) {
    step.fit = fit_mixed(sample, lams, last && robust_ ? &step.shrinkage : nullptr, dispersion);
  } else if (given_.lam == 0) {
    Solution solution = detail::solve(sample, penalty_, lam, wanted);
    if (robust_ && sample.precision == Precision::extended) solution.keep_low_parts();
    if (solution.covariance) map(solution.covariance->rest.deviation).setOnes();
    step.fit = presented(solution, solution.residual_df());
  } else if (last && (kind == SolverKind::cholesky || kind == SolverKind::dual)) {
    step.fit = posterior(sample);
  } else {
    // The free coefficients count the degrees of freedom only if nothing else shrinks them.
    Solution solution = detail::solve(sample, penalty_, lam);
    step.fit = presented(solution, given_.l1_ratio == 1 ? solution.residual_df() : kNaN);
  }
  add_absorbed(sample, step.fit);
  return step;
}

Fit StepSolver::solve_unpenalised(Sample& sample, bool unending) const {
  Fit fit;
  if (mixed_) {
    Lams lams(sample.features().penalties(), kInfinity);
    for (std::size_t j = 0; j < given_.lams.size(); ++j) {
      if (given_.lams[j] == 0.0) lams[j] = 0.0;
    }
    fit = fit_mixed(sample, lams, nullptr, 1.0);
  } else {
    Penalty penalty = penalty_;
    if (penalty.l1_ratio) penalty = in_data_units(sample, std::move(penalty));
    penalty.l1_ratio.reset();
    for (VecD* limits : {&penalty.lower, &penalty.upper})
      *limits = unending ? VecD(limits->array().isFinite().select(0.0, *limits)) : VecD();
    const double lam = given_.lam > 0 ? kInfinity : 0.0;
    Solution solution = detail::solve(sample, penalty, {&lam, 1});
    present(solution, fit);
  }
  fit.covariance.reset();
  add_absorbed(sample, fit);
  return fit;
}

}  // namespace gramfit::detail
