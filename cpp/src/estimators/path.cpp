#include "estimators/path.hpp"

#include "algebra/multiply.hpp"
#include "results/assemble.hpp"
#include "results/predict.hpp"
#include "runtime/refuse.hpp"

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
  Job job(inputs.problem, runtime);
  if (inputs.sums) job.sums.adopt_prepared(*inputs.sums);
  for (Index l = 0; l < factor.cols(); ++l) {
    Fit point;
    if (inputs.sums) {
      const Solution solution = solve(job, std::vector<double>(k, lams[l]));
      set_coefficients(coordinates, solution.precise_coef(), solution.mean_response,
                       solution.moments.mean, false, point);
    } else {
      const MatD loadings =
          factor.col(l).asDiagonal() * spectrum.loadings * spectrum.target_units().asDiagonal();
      const VecDd& mean = spectrum.moments.mean;
      set_coefficients(coordinates, product(spectrum.directions, loadings, runtime).cast<Dd>(),
                       mean.tail(k), mean, false, point);
    }
    set_path_row(point, l, path);
  }
  return path;
}

}  // namespace

void set_path_row(const Fit& point, Index l, Path& path) {
  std::copy_n(point.coef.data(), point.coef.size(), path.coefs.data() + l * path.coefs.cols());
  std::ranges::copy(point.intercept, &path.intercepts(l, 0));
}

PathRecipe path_recipe(Job& job, Spectrum spectrum, Index count) {
  const Index m = spectrum.m();
  const bool hard = spectrum.extended || !job.problem.coordinates.raw();
  spectrum.extended.reset();
  PathInputs inputs{job.problem, std::move(spectrum), std::nullopt};
  if (hard && cells(count * m, m * m) <= kMostPathWork) {
    inputs.sums = job.sums.extended();
    inputs.problem.precision = Precision::extended;
  }
  inputs.problem.rows = nullptr;
  return [kept = std::make_shared<const PathInputs>(std::move(inputs))](const RidgeCVFit& fit,
                                                                        const Options& options) {
    Runtime runtime = runtime_for(fit, options);
    return compute_path(*kept, fit.lams, runtime);
  };
}

RidgeCVFit with_path(RidgeCVFit fit, const Options& options) {
  if (!fit.deferred_path) return fit;
  Path path = evaluate_path(fit, options);
  fit.path = std::move(path.coefs);
  fit.intercept_path = std::move(path.intercepts);
  fit.deferred_path = {};
  return fit;
}

Path evaluate_path(const RidgeCVFit& fit, const Options& options) {
  if (!fit.deferred_path) return {fit.path, fit.intercept_path};
  Path path = fit.deferred_path(fit, options);
  // Where a target's λ is the chosen one, the path shows the refined answer itself.
  const Index k = fit.coef.cols();
  for (Index l = 0; l < path.coefs.rows(); ++l) {
    for (Index t = 0; t < k; ++t) {
      if (fit.lams[l] != fit.lam[t]) continue;
      for (Index j = 0; j < fit.coef.rows(); ++j) path.coefs(l, j * k + t) = fit.coef(j, t);
      path.intercepts(l, t) = fit.intercept[t];
    }
  }
  return path;
}

}  // namespace gramfit::detail
