#include "solvers/direct/spectral_solve.hpp"

#include "algebra/multiply.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {

// x = D·diag(f)·Dᵀb, and one step of refinement against the sums removes the errors of D. The error
// model is that of error_model.hpp in the columns' own norms, with the inverse bounded by its
// trace.
Indices solve_by_spectrum(NormalEquations& equations, const Spectrum& spectrum, Indices targets,
                          std::span<const double> lams, Solution& solution) {
  const Problem& problem = equations.problem;
  Runtime& runtime = equations.runtime;
  const Index m = problem.m();
  if (spectrum.extended || spectrum.rank() < m || !problem.coordinates.raw() ||
      !problem.intercept || !problem.penalty.is_diagonal() || problem.prior_mean.size() > 0 ||
      (spectrum.moments.unit.array() != 1).any() || spectrum.moments.decay_ratio != 1 ||
      equations.starts_extended())
    return targets;
  const Sums<double>& sums = equations.rounded();
  Indices left;
  std::erase_if(targets, [&](Index k) {
    if (lams[k] == kInfinity) left.push_back(k);
    return lams[k] == kInfinity;
  });
  std::vector<double> own;
  for (const Index k : targets) own.push_back(lams[k]);
  const MatD filter = spectrum.filter(own).factor;
  const MatD gram = sums.full_xx();
  const MatD rhs = sums.xy(Eigen::seqN(0, m), targets);
  const auto inverse_times = [&](const MatD& b) {
    return product(spectrum.directions,
                   MatD(filter.cwiseProduct(product(spectrum.directions.transpose(), b, runtime))),
                   runtime);
  };
  MatD x = inverse_times(rhs);
  const MatD step =
      inverse_times(rhs - product(gram, x, runtime) -
                    problem.penalty.diagonal().asDiagonal() * x * map(own).asDiagonal());
  x += step;
  const MatD explained = product(gram, x, runtime);
  const VecD norms = gram.diagonal().cwiseSqrt();
  const double noise = std::max(sums.error, kDoubleNoise);

  solution.recentre(sums.mean);
  Report& report = solution.report;
  for (Index t = 0; t < std::ssize(targets); ++t) {
    const Index k = targets[t];
    const double size = x.col(t).cwiseProduct(norms).norm();
    const double terms = sums.norm(m + k);
    const double gain = spectrum.variance_inflation.dot(filter.col(t));
    const double moved = step.col(t).cwiseProduct(norms).norm() / size;
    const double error =
        kErrorMargin * gain * noise * (1 + terms * target_noise_share(sums.count) / size) +
        moved * moved;
    const double rss = sums.yy[k] - x.col(t).dot(2 * rhs.col(t) - explained.col(t));
    const double rss_error = noise * (size * size + terms * terms) / rss;
    if (!(error <= kCoefTolerance && rss_error >= 0 && rss_error <= kRssTolerance)) {
      left.push_back(k);
      continue;
    }
    map(solution.coef).col(k) = x.col(t);
    solution.mean_response[k] = sums.mean[m + k];
    solution.residual_norm[k] = std::sqrt(rss);
    solution.note_terms(size, sums.target_spread[k]);
    report.error = std::max(report.error, error);
    report.rss_error = std::max(report.rss_error, rss_error);
  }
  return left;
}

}  // namespace gramfit::detail
