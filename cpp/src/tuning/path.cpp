#include "tuning/path.hpp"

#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"
#include "solvers/direct/cholesky.hpp"

namespace gramfit::detail {
namespace {

constexpr double kMostPathWork = 2e9;  // L·M³ up to which an ill-conditioned path is solved λ by λ.

struct PathInputs {
  Problem problem;
  Spectrum spectrum;
  std::optional<Sums<Dd>> sums;  // For solving λ by λ.
};

Path compute_path(const PathInputs& inputs, const std::vector<double>& lams, Runtime& runtime) {
  const Spectrum& spectrum = inputs.spectrum;
  const Coordinates& coordinates = inputs.problem.coordinates;
  const Index k = inputs.problem.targets;
  const MatD factor = spectrum.filter(lams).factor;
  Path path{Matrix(factor.cols(), spectrum.m() * k), Matrix(factor.cols(), k)};
  NormalEquations equations(inputs.problem, runtime);
  if (inputs.sums) equations.adopt_prepared(*inputs.sums);
  for (Index l = 0; l < factor.cols(); ++l) {
    if (inputs.sums) {
      const Solution point = solve_by_cholesky(equations, std::vector<double>(k, lams[l]));
      set_path_row(coordinates, point.precise_coef(), point.mean_response, point.moments.mean, l,
                   path);
      continue;
    }
    const MatD loadings =
        factor.col(l).asDiagonal() * spectrum.loadings * spectrum.target_units().asDiagonal();
    const VecDd& mean = spectrum.moments.mean;
    set_path_row(coordinates, product(spectrum.directions, loadings, runtime).cast<Dd>(),
                 mean.tail(k), mean, l, path);
  }
  return path;
}

Path expand_path(const SpectralPath& factors, Runtime& runtime) {
  const Index count = factors.filter.rows();
  const Index m = factors.directions.rows();
  const Index r = factors.directions.cols();
  const Index k = factors.loadings.cols();
  if (factors.filter.cols() != r || factors.loadings.rows() != r ||
      std::ssize(factors.means) != m + k)
    refuse(
        "the factors of the fit's path do not suit each other; use a fit as an estimator returned "
        "it");
  require_memory(cells(count, m * k), "the path of ", count, " values of lams");
  Path path{Matrix(count, m * k), Matrix(count, k)};
  const VecDd mean = map(factors.means).cast<Dd>();
  for (Index l = 0; l < count; ++l) {
    const MatD loadings = map(factors.filter).row(l).asDiagonal() * map(factors.loadings);
    set_path_row({}, product(map(factors.directions), loadings, runtime).cast<Dd>(), mean.tail(k),
                 mean, l, path);
  }
  return path;
}

}  // namespace

std::optional<SpectralPath> spectral_path(const Spectrum& spectrum,
                                          const std::vector<double>& lams) {
  const Index k = spectrum.loadings.cols();
  const Index count = std::ssize(lams);
  if (cells(spectrum.rank(), spectrum.m() + count + k) >= cells(count, spectrum.m() * k) / 2)
    return std::nullopt;
  return SpectralPath{to_matrix(spectrum.directions),
                      to_matrix(spectrum.filter(lams).factor.transpose()),
                      to_matrix(spectrum.loadings * spectrum.target_units().asDiagonal()),
                      to_vector(spectrum.moments.mean.cast<double>())};
}

PathRecipe path_recipe(NormalEquations& equations, Spectrum spectrum,
                       const std::vector<double>& lams) {
  const Index m = spectrum.m();
  const bool hard = spectrum.extended || !equations.problem.coordinates.raw();
  spectrum.extended.reset();
  PathInputs inputs{equations.problem, std::move(spectrum), std::nullopt};
  if (hard && cells(std::ssize(lams) * m, m * m) <= kMostPathWork) {
    inputs.sums = equations.extended();
    inputs.problem.precision = Precision::extended;
  }
  inputs.problem.rows = nullptr;
  return
      [kept = std::make_shared<const PathInputs>(std::move(inputs)), lams](const Options& options) {
        Runtime runtime(options.threads, &options.cancel);
        return compute_path(*kept, lams, runtime);
      };
}

void show_chosen(const Fit& fit, const std::vector<double>& chosen, const std::vector<double>& lams,
                 Path& path) {
  const Index k = fit.coef.cols();
  for (Index l = 0; l < path.coefs.rows(); ++l) {
    for (Index t = 0; t < k; ++t) {
      if (lams[l] != chosen[t]) continue;
      for (Index j = 0; j < fit.coef.rows(); ++j) path.coefs(l, j * k + t) = fit.coef(j, t);
      path.intercepts(l, t) = fit.intercept[t];
    }
  }
}

Path evaluate_path(const RidgeCVFit& fit, const Options& options) {
  if (!fit.deferred_path && !fit.spectral_path) return {fit.path, fit.intercept_path};
  const int threads = options.threads != 0 ? options.threads : fit.predictor.threads;
  Runtime runtime(threads, &options.cancel);
  Path path = fit.spectral_path ? expand_path(*fit.spectral_path, runtime)
                                : fit.deferred_path({.threads = threads, .cancel = options.cancel});
  if (path.coefs.rows() != std::ssize(fit.lams) ||
      path.coefs.cols() != fit.coef.rows() * fit.coef.cols())
    refuse("the fit's path does not suit its coefficients; use a fit as an estimator returned it");
  show_chosen(fit, fit.lam, fit.lams, path);
  return path;
}

RidgeCVFit with_path(RidgeCVFit fit, const Options& options) {
  if (!fit.deferred_path && !fit.spectral_path) return fit;
  Path path = evaluate_path(fit, options);
  fit.path = std::move(path.coefs);
  fit.intercept_path = std::move(path.intercepts);
  fit.deferred_path = {};
  fit.spectral_path.reset();
  return fit;
}

}  // namespace gramfit::detail
