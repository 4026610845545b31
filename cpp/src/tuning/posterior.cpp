// The Gaussian posterior, at the variances that the evidence favours.
#include "solvers/direct/cholesky.hpp"
#include "tuning/evidence.hpp"
#include "tuning/tune.hpp"

namespace gramfit::detail {
namespace {

constexpr double kCyclesPerDirection = 3000;  // For one scan of the evidence.

std::vector<std::optional<double>> given_variances(const std::vector<double>& given, Index k,
                                                   const char* name) {
  if (given.empty()) return std::vector<std::optional<double>>(k);
  const std::vector<double> values = per_target(given, k, name);
  return {values.begin(), values.end()};
}

// The posterior precision along a direction is the data's 1/σ² plus the prior's s²/σ_w², where s is
// its singular value.
CovarianceFactor posterior_factor(const Spectrum& spectrum,
                                  const std::vector<Hyperparameters>& chosen, bool dependent) {
  const Index r = spectrum.rank();
  const Index unspanned = spectrum.prior.cols();
  const Index nullity = spectrum.null.tolerance.size();
  CovarianceFactor factor;
  factor.root.resize(spectrum.m(), r + unspanned);
  factor.root << spectrum.precise_directions(), spectrum.prior;
  factor.needs_low_parts =
      spectrum.directions_low.size() > 0 && spectrum.noise > kRoundingTolerance;
  factor.null = spectrum.null;
  factor.prior_deviation.resize(std::ssize(chosen));
  factor.rest.whitened = r;
  Matrix& deviation = factor.rest.deviation = Matrix(r + unspanned, std::ssize(chosen));
  for (Index k = 0; k < std::ssize(chosen); ++k) {
    const double prior = factor.prior_deviation[k] = chosen[k].prior;
    for (Index i = 0; i < r; ++i)
      deviation(i, k) =
          1 / std::hypot(1 / chosen[k].noise,
                         i < spectrum.free ? 0.0 : spectrum.singular_values[i] / prior);
    // Under a flat prior those directions are reported as dependent instead.
    map(deviation).col(k).tail(unspanned).setConstant(prior == kInfinity ? 0.0 : prior);
    if (dependent) factor.open.push_back(prior == kInfinity ? nullity : nullity - unspanned);
  }
  return factor;
}

// Without noise, a proper prior still decides what the data leaves open: λ → 0 is a limit.
double lam_to_solve(const Spectrum& spectrum, const Hyperparameters& chosen) {
  if (chosen.lam > 0 || chosen.prior == kInfinity || spectrum.prior.cols() == 0) return chosen.lam;
  const double strongest =
      spectrum.rank() > spectrum.free ? spectrum.singular_values.maxCoeff() : 1.0;
  return std::max(std::pow(1e-20 / strongest, 2), 1e-320);
}

// An unseen level gets the prior of its term's other levels, on average.
Matrix unseen_deviation(const Features& features, const VecD& penalty, const VecD& prior_var) {
  if (std::ranges::none_of(features.terms(), &BoundTerm::allows_unseen)) return {};
  Matrix deviation(std::ssize(features.terms()), prior_var.size(), kInfinity);
  for (Index t = 0; t < deviation.rows(); ++t) {
    const Span span = features.terms()[t].span;
    const VecD own = span.count > 0 ? VecD(penalty.segment(span.first, span.count)) : VecD::Ones(1);
    if (own.minCoeff() > 0)
      map(deviation).row(t) = (prior_var * own.cwiseInverse().mean()).cwiseSqrt();
  }
  return deviation;
}

Solution posterior_of(NormalEquations& equations, const Prior& prior, Variances& variances) {
  const Problem& problem = equations.problem;
  const Index targets = problem.targets;
  const auto noise_var = given_variances(prior.noise_var, targets, "noise_var");
  const auto prior_var = given_variances(prior.prior_var, targets, "prior_var");
  for (const double variance : prior.noise_var) {
    if (variance == 0 || variance == kInfinity)
      refuse("noise_var is ", variance, "; it must be positive and finite");
  }
  Spectrum spectrum = spectrum_of(equations);
  const double ratio = spectrum.moments.decay_ratio;
  spectrum.divide_sums(ratio);
  if (prior.weights_repeat_rows) {
    spectrum.residual_df += spectrum.moments.weight.hi - spectrum.moments.count;
    spectrum.moments.count = spectrum.moments.weight.hi;
    spectrum.moments.log_weight = 0;
  }
  std::vector<Hyperparameters> chosen(targets);
  const int threads =
      equations.runtime.threads_for(targets, kCyclesPerDirection * cells(targets, problem.m()));
  equations.runtime.for_each(targets, threads, [&](Index k, int) {
    chosen[k] = maximise_evidence(problem, spectrum, k, noise_var[k], prior_var[k]);
  });

  variances = {};
  std::vector<double> lams;
  for (Index k = 0; k < targets; ++k) {
    variances.noise_var.push_back(noise_var[k].value_or(chosen[k].noise * chosen[k].noise));
    variances.prior_var.push_back(prior_var[k].value_or(chosen[k].prior * chosen[k].prior));
    if (variances.prior_var[k] == kInfinity && !prior_var[k])
      refuse("prior_var overflows; rescale X and y");
    variances.log_evidence.push_back(chosen[k].log_evidence);
    const double shrunk = spectrum.filter({chosen[k].lam}).complement.sum();
    const double flat =
        chosen[k].prior == kInfinity ? 0.0 : static_cast<double>(spectrum.rank() - spectrum.free);
    variances.residual_df.push_back(spectrum.residual_df + shrunk);
    variances.df_bands.push_back(
        noise_var[k] ? kInfinity
                     : posterior_df(spectrum.residual_df + shrunk, spectrum.residual_df + flat));
    // A λ that the caller reads, or gives as two variances, refers to the undivided sums.
    const bool given = noise_var[k] && prior_var[k];
    variances.lam.push_back(chosen[k].lam * (given ? 1 : ratio));
    lams.push_back(lam_to_solve(spectrum, chosen[k]) * (given ? 1 : ratio));
    if (given) chosen[k].prior *= std::sqrt(ratio);
  }
  Solution solution =
      solve_by_cholesky(equations, lams, Wanted::coefficients, ratio == 1 ? &spectrum : nullptr);
  solution.recentre(spectrum.moments.mean);  // The bands are measured from there.
  solution.least_lam = std::ranges::min(variances.lam);
  solution.report.derived_error = spectrum.error_at(std::ranges::min(lams) / ratio);
  solution.covariance = posterior_factor(spectrum, chosen, !solution.report.dependent.empty());
  return solution;
}

}  // namespace

Solution tune(Sample& sample, const Penalty& penalty, const Prior& prior, Variances& variances) {
  Solution solution =
      factor(sample, penalty, choose_solver(sample, penalty, {{}, Wanted::covariance}),
             [&](NormalEquations& equations) { return posterior_of(equations, prior, variances); });
  solution.covariance->rest.unseen_deviation =
      unseen_deviation(sample.features(), penalty.diagonal(), map(variances.prior_var));
  return solution;
}

}  // namespace gramfit::detail
