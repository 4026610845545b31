// The Gaussian posterior.
#include "equations/tolerances.hpp"
#include "estimators/fitting.hpp"
#include "runtime/refuse.hpp"
#include "tuning/evidence.hpp"

namespace gramfit::detail {
namespace {

constexpr double kCyclesPerDirection = 3000;  // For one scan of the evidence.

std::vector<std::optional<double>> variances(const std::vector<double>& given, Index k,
                                             const char* name) {
  if (given.empty()) return std::vector<std::optional<double>>(k);
  const std::vector<double> values = per_target(given, k, name);
  return {values.begin(), values.end()};
}

// The posterior precision along a direction is the data's 1/σ² plus the prior's s²/σ_w², where s is
// its singular value.
void set_covariance(const Problem& problem, const Spectrum& spectrum,
                    const std::vector<Hyperparameters>& chosen, Posterior& fit) {
  const Index r = spectrum.rank();
  const Index unspanned = spectrum.prior.cols();
  const Index nullity = spectrum.null.tolerance.size();
  MatDd root(spectrum.m(), r + unspanned);
  root << spectrum.precise_directions(), spectrum.prior;
  set_root(problem.coordinates, root, r, spectrum.moments.mean,
           spectrum.directions_low.size() > 0 && spectrum.noise > kRoundingTolerance, fit);
  Covariance& uncertainty = fit.covariance.value();
  uncertainty.deviation = Matrix(r + unspanned, std::ssize(chosen));
  Indices open;
  for (Index k = 0; k < std::ssize(chosen); ++k) {
    for (Index i = 0; i < r; ++i) {
      const double from_prior =
          i < spectrum.free ? 0.0 : spectrum.singular_values[i] / chosen[k].prior;
      uncertainty.deviation(i, k) = 1 / std::hypot(1 / chosen[k].noise, from_prior);
    }
    // Under a flat prior those directions are reported as dependent instead.
    const bool flat = chosen[k].prior == kInfinity;
    map(uncertainty.deviation).col(k).tail(unspanned).setConstant(flat ? 0.0 : chosen[k].prior);
    open.push_back(flat ? nullity : nullity - unspanned);
  }
  if (!fit.report.dependent.empty())
    set_null(problem.coordinates, spectrum.null, std::move(open), spectrum.moments, fit);
}

// Without noise, a proper prior still decides what the data leaves open: λ → 0 is a limit.
double lam_to_solve(const Spectrum& spectrum, const Hyperparameters& chosen) {
  if (chosen.lam > 0 || chosen.prior == kInfinity || spectrum.prior.cols() == 0) return chosen.lam;
  const double strongest =
      spectrum.rank() > spectrum.free ? spectrum.singular_values.maxCoeff() : 1.0;
  return std::max(std::pow(1e-20 / strongest, 2), 1e-320);
}

}  // namespace

void set_unseen_prior(const Features& features, const VecD& penalty, Posterior& fit) {
  if (std::ranges::none_of(features.terms(), &BoundTerm::allows_unseen)) return;
  Matrix& deviation = fit.covariance->unseen_deviation;
  deviation = Matrix(std::ssize(features.terms()), fit.coef.cols(), kInfinity);
  for (Index t = 0; t < deviation.rows(); ++t) {
    const Span span = features.terms()[t].span;
    const VecD own = span.count > 0 ? VecD(penalty.segment(span.first, span.count)) : VecD::Ones(1);
    if (own.minCoeff() > 0)
      map(deviation).row(t) = (map(fit.prior_var) * own.cwiseInverse().mean()).cwiseSqrt();
  }
}

Posterior fit_bayes(Job& job, const Prior& prior, const MatD& mean) {
  const Problem& problem = job.problem;
  const Index targets = problem.targets;
  const auto noise_var = variances(prior.noise_var, targets, "noise_var");
  const auto prior_var = variances(prior.prior_var, targets, "prior_var");
  for (const double variance : prior.noise_var) {
    if (variance == 0 || variance == kInfinity)
      refuse("noise_var is ", variance, "; it must be positive and finite");
  }
  const MatDd centre = problem.coordinates.from_raw(mean.cast<Dd>());
  Spectrum spectrum = spectrum_of(job, centre);
  const double ratio = spectrum.moments.decay_ratio;
  spectrum.divide_sums(ratio);
  if (prior.weights_repeat_rows) {
    spectrum.residual_df += spectrum.moments.weight.hi - spectrum.moments.count;
    spectrum.moments.count = spectrum.moments.weight.hi;
    spectrum.moments.log_weight = 0;
  }
  std::vector<Hyperparameters> chosen(targets);
  const int threads =
      job.runtime.threads_for(targets, kCyclesPerDirection * cells(targets, problem.m()));
  job.runtime.for_each(targets, threads, [&](Index k, int) {
    chosen[k] = maximise_evidence(spectrum, k, problem.intercept, noise_var[k], prior_var[k]);
  });

  Posterior fit;
  std::vector<double> lams;
  for (Index k = 0; k < targets; ++k) {
    fit.noise_var.push_back(noise_var[k].value_or(chosen[k].noise * chosen[k].noise));
    fit.prior_var.push_back(prior_var[k].value_or(chosen[k].prior * chosen[k].prior));
    if (fit.prior_var[k] == kInfinity && !prior_var[k])
      refuse("prior_var overflows; rescale X and y");
    fit.log_evidence.push_back(chosen[k].log_evidence);
    // A λ that the caller reads, or gives as two variances, refers to the undivided sums.
    const bool given = noise_var[k] && prior_var[k];
    fit.lam.push_back(chosen[k].lam * (given ? 1 : ratio));
    lams.push_back(lam_to_solve(spectrum, chosen[k]) * (given ? 1 : ratio));
    if (given) chosen[k].prior *= std::sqrt(ratio);
  }
  Solution solution = solve(job, lams, centre);
  solution.recentre(spectrum.moments.mean);  // The bands are measured from there.
  present(problem, solution, job.runtime, fit);
  fit.report.derived_error = spectrum.error_at(std::ranges::min(lams) / ratio);
  set_centre(spectrum.moments.mean, spectrum.moments.weight.hi, fit);
  set_covariance(problem, spectrum, chosen, fit);
  fit.covariance->intercept_defined = solution.intercept_defined;
  set_unseen_prior(problem.features,
                   problem.coordinates.raw() ? problem.penalty.diagonal() : problem.raw_penalty,
                   fit);
  return fit;
}

}  // namespace gramfit::detail
