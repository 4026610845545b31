#include "solvers/dual/dual.hpp"

#include "algebra/multiply.hpp"
#include "solvers/dual/reduction.hpp"

namespace gramfit::detail {
namespace {

// Up to here a wide problem in wildly mixed units can fall back on the M × M system.
constexpr Index kMostFallbackFeatures = 2048;
// The reduction reads raw columns. In double-double it can afford to lose this factor to an offset.
constexpr double kMostWideGrowth = 1e6;

// A path's M × K matrices, one a row, as one matrix of M × (L·K).
MatD side_by_side(const Matrix& path, Index k) {
  MatD result(path.cols() / k, path.rows() * k);
  for (Index l = 0; l < path.rows(); ++l)
    result.middleCols(l * k, k) =
        Eigen::Map<const RowMajor>(path.data() + l * path.cols(), result.rows(), k);
  return result;
}

// Mapping back needs the rows. So the recipe keeps either the path or the map, whichever is
// smaller.
void path_to_primal(const DualReduction& reduction, int threads, Solution& solution) {
  const Index k = solution.coef.cols();
  const Index reduced = solution.coef.rows();
  const Index count = solution.path_length;
  solution.spectral_path.reset();
  const bool defer = count * k > reduced;
  const MatD kept = defer ? MatD::Identity(reduced, reduced)
                          : side_by_side(solution.path({.threads = threads}).coefs, k);
  solution.path =
      [expanded = std::make_shared<const MatD>(reduction.expand(kept.cast<Dd>()).cast<double>()),
       inner = defer ? solution.path : PathRecipe(), mean = reduction.mean(), k,
       count](const Options& options) {
        Runtime runtime(options.threads, &options.cancel);
        const MatD steps = inner ? side_by_side(inner(options).coefs, k) : MatD();
        Path path{Matrix(count, expanded->rows() * k), Matrix(count, k)};
        for (Index l = 0; l < count; ++l) {
          const MatD coef = inner ? product(*expanded, steps.middleCols(l * k, k), runtime)
                                  : MatD(expanded->middleCols(l * k, k));
          set_path_row({}, coef.cast<Dd>(), mean.tail(k), mean, l, path);
        }
        return path;
      };
}

// The root stays that of the reduced problem, and gets a map to the features.
void covariance_to_primal(const DualReduction& reduction, Index m, CovarianceFactor& factor) {
  Covariance& rest = factor.rest;
  const Index k = rest.deviation.cols();
  const VecD& prior = factor.prior_deviation;
  factor.needs_low_parts = false;
  factor.open.clear();
  rest.whitened = 0;
  // Where nothing is known of the noise, no map of the size of X is worth keeping.
  if (rest.deviation.size() > 0 && map(rest.deviation).array().isNaN().all()) {
    factor.root.setZero(m, 1);
    rest.deviation = Matrix(1, k, kNaN);
    return;
  }
  const Index reduced = factor.root.rows();
  RowSpan& span = rest.span.emplace();
  span.map = to_matrix(reduction.expand(MatDd::Identity(reduced, reduced)).cast<double>());
  span.spanned = reduced - std::ssize(reduction.free());
  span.prior_scale = to_vector(reduction.prior_scale());
  span.flat.assign(k, 1);
  for (Index t = 0; t < prior.size(); ++t) {
    span.flat[t] = prior[t] == kInfinity ? 1 : 0;
    span.prior_deviation.push_back(prior[t] == kInfinity ? 0.0 : prior[t]);
  }
}

// Without a penalty, every column of a wide design depends on the others.
void dependence_to_primal(const DualReduction& reduction, Index m, Solution& solution) {
  const VecD prior = solution.covariance ? solution.covariance->prior_deviation : VecD();
  Report& report = solution.report;
  if (prior.size() > 0 ? !prior.allFinite() : solution.least_lam == 0) {
    report.dependent = first_indices(m);
    solution.intercept_defined = false;
    return;
  }
  const Indices& free = reduction.free();
  const Index first_free = solution.coef.rows() - std::ssize(free);
  report.rank += m - solution.coef.rows();
  std::erase_if(report.dependent, [&](Index j) { return j < first_free; });
  for (Index& j : report.dependent) j = free[j - first_free];
}

void to_primal(const DualReduction& reduction, const Sample& sample, const MatD& prior_mean,
               Solution& solution) {
  dependence_to_primal(reduction, sample.m(), solution);
  if (solution.covariance) covariance_to_primal(reduction, sample.m(), *solution.covariance);
  if (solution.path) path_to_primal(reduction, sample.runtime.threads_asked(), solution);
  MatDd coef = reduction.expand(solution.needs_low_parts ? solution.precise_coef()
                                                         : MatDd(map(solution.coef).cast<Dd>()));
  if (prior_mean.size() > 0) coef += prior_mean.cast<Dd>();
  solution.set_coef(coef);
  solution.in_double = false;
  solution.needs_low_parts = solution.needs_low_parts || reduction.extended();
  solution.moments.mean = reduction.mean();
  solution.mean_response = reduction.mean().tail(sample.k());
  solution.layout = sample.features().layout();
}

}  // namespace

std::optional<Solution> solve_dual(Sample& sample, const Penalty& penalty, const Method& method) {
  const bool may_fall_back = sample.m() <= kMostFallbackFeatures;
  if (may_fall_back && choose_origin(*sample.given_rows(), kMostWideGrowth)) return std::nullopt;
  // Absorbed rows depend on each other, which only double-double can tell.
  if (sample.factors() != nullptr) sample.precision = Precision::extended;
  const Penalty least_norm(VecD::Ones(sample.m()));
  const Penalty& metric = penalty.absent ? least_norm : penalty;
  DualReduction reduction(*sample.rows(sample.features()), metric, sample.intercept,
                          sample.runtime);
  const bool standard = sample.precision == Precision::standard;
  Solution solution;
  const Ladder ladder{sample.precision == Precision::extended ? Rung::extended : Rung::rounded,
                      Rung::extended};
  const bool settled = ladder.climb([&](Step step) {
    if (!(step.extended() ? reduction.reduce<Dd>() : reduction.reduce<double>())) return false;
    const Design rows = reduction.design();
    Sample reduced(rows, nullptr, sample.intercept,
                   step.extended() ? Precision::extended : sample.precision, sample.runtime);
    NormalEquations equations(reduced, rows.features(), reduction.penalty());
    if (const Absorbed* effects = sample.absorbed(sample.features().layout()))
      equations.problem.absorbed = {effects->summary().df, effects->summary().log_det, {}, {}};
    solution = method(equations);
    solution.report.error = std::max(solution.report.error, reduction.error(solution.least_lam));
    return solution.report.accurate() || standard;
  });
  // At λ = 0 the answer has the least norm, not the least penalty, which the reduction finds.
  const bool wrong_norm =
      solution.least_lam == 0 && metric.diagonal().minCoeff() != metric.diagonal().maxCoeff();
  if (may_fall_back && (wrong_norm || !settled)) return std::nullopt;
  to_primal(reduction, sample, penalty.mean, solution);
  return solution;
}

}  // namespace gramfit::detail
