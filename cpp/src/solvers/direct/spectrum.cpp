#include "solvers/direct/spectrum.hpp"

#include <algorithm>

#include "algebra/eigenvalues.hpp"
#include "algebra/jacobi.hpp"
#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "equations/residual.hpp"
#include "gram/tolerances.hpp"
#include "solvers/direct/whiten.hpp"

namespace gramfit::detail {
namespace {

// One minus the filter factor that λ = 0 stands for, in the most penalised direction.
constexpr double kLeastComplement = 1e-30;
// The estimate of the rss's noise is a bound, which errors stay well below.
constexpr double kMostRssNoise = 10 * kRssTolerance;

// Takes the least-squares solution's rss. Returns whether every target's is accurate.
bool settle_rss(Spectrum& spectrum, const VecD& rss, const MatD& solution, const VecD& term_size) {
  bool accurate = true;
  spectrum.rss = rss;
  spectrum.rss_noise = spectrum.moments.error *
                       (solution.colwise().squaredNorm().transpose() + term_size.cwiseAbs2());
  for (Index k = 0; k < rss.size(); ++k) {
    const bool lost = rss[k] <= spectrum.rss_noise[k];
    if (lost) spectrum.rss[k] = 0;
    if (lost && spectrum.residual_df == 0) spectrum.rss_noise[k] = 0;  // The fit interpolates.
    accurate = accurate && spectrum.rss_noise[k] <= kMostRssNoise * spectrum.rss[k];
  }
  return accurate;
}

// Rotates the penalised directions until the penalty, which is the Gram matrix of `penalty_root`,
// is diagonal on them. If `root_scale` is given, the directions are that root with its rows divided
// by it, and need no carrying.
void diagonalise(Spectrum& spectrum, MatD penalty_root, const VecD& root_scale, Runtime& runtime) {
  const Index count = penalty_root.cols();
  const Index k = spectrum.loadings.cols();
  const Index m = root_scale.size() > 0 ? 0 : spectrum.m();
  const Index r = spectrum.extended ? spectrum.rank() : 0;
  MatD rotation = MatD::Identity(r, r);
  MatD carried(m + r + k, count);
  if (r > 0) carried.middleRows(m, r) = rotation.rightCols(count);
  carried.topRows(m) = spectrum.directions.topRightCorner(m, count);
  carried.bottomRows(k) = spectrum.loadings.bottomRows(count).transpose();
  spectrum.singular_values.setZero(spectrum.rank());
  spectrum.singular_values.tail(count) = orthogonalise(penalty_root, carried, runtime);
  spectrum.loadings.bottomRows(count) = carried.bottomRows(k).transpose();
  if (r > 0) {
    rotation.rightCols(count) = carried.middleRows(m, r);
    spectrum.extended->rotation = std::move(rotation);
  }
  if (root_scale.size() > 0) {
    spectrum.directions.rightCols(count) = root_scale.cwiseInverse().asDiagonal() * penalty_root;
  } else {
    spectrum.directions.rightCols(count) = carried.topRows(m);
  }
}

// A rotation that is found in double leaves the rounding of the root, times its condition number,
// off the diagonal. The rotated root is nearly orthogonal, so a second rotation removes that.
// Returns the second one.
MatDd diagonalise_again(Spectrum& spectrum, const MatDd& penalty_root, Runtime& runtime) {
  const Index count = penalty_root.cols();
  const MatD first = spectrum.extended->rotation;
  const MatDd penalised = first.bottomRightCorner(count, count).cast<Dd>();
  diagonalise(spectrum, product(penalty_root, penalised, runtime).cast<double>(), {}, runtime);
  MatD& rotation = spectrum.extended->rotation;
  MatDd second = rotation.cast<Dd>();
  rotation = product(first, rotation, runtime);
  return second;
}

VecD invertible_root(const Penalty& penalty) {
  if (!penalty.is_diagonal() || (penalty.diagonal().array() == 0).any()) return {};
  return penalty.diagonal().cwiseSqrt();
}

template <class T>
Spectrum started(const Problem& problem, const Sums<T>& sums, Index rank) {
  Spectrum spectrum;
  spectrum.moments = sums;
  spectrum.residual_df = sums.residual_df(rank + (problem.intercept ? 1 : 0));
  return spectrum;
}

void measure_directions(Spectrum& spectrum, const Scaling& scaling) {
  const VecD norms = scaling.scaled_norm.cwiseQuotient(scaling.scale);
  spectrum.variance_inflation = (norms.asDiagonal() * spectrum.directions).colwise().squaredNorm();
}

// The error that sums leave in a leverage: independent errors through an inverse of this trace.
double leverage_noise(double error, double trace, Index m) {
  return error * trace / std::sqrt(static_cast<double>(m + 1));
}

// The factors are in double-double, whatever the sums are good to. Also returns whether every rss
// is accurate.
std::pair<Spectrum, bool> decompose_by_whitening(const Problem& problem, const Sums<Dd>& sums,
                                                 Runtime& runtime) {
  const Whitened parts = whiten(sums, problem.penalty, problem.coordinates, runtime);
  const Scaling& scaling = parts.scaling;
  const Indices targets = first_indices(sums.k());
  const Residual start =
      residual_of(sums, targets, sums.in_units(problem.prior_mean, targets), runtime);
  Spectrum spectrum = started(problem, sums, parts.root.cols());
  Spectrum::Extended& extended = spectrum.extended.emplace();
  extended.root = scale_rows(scaling.ratio, parts.root);
  extended.loadings = product(extended.root.transpose(), start.gradient, runtime);
  extended.norms = scaling.scaled_norm.cwiseQuotient(scaling.ratio);
  spectrum.loadings = extended.loadings.cast<double>();
  const MatD root = scaling.scaled_norm.asDiagonal() * parts.root.cast<double>();
  spectrum.noise = kUnitRoundoff * root.norm();
  VecDd rss = start.rss;
  for (Index k = 0; k < sums.k(); ++k) {
    for (Index i = 0; i < root.cols(); ++i)
      rss[k] -= extended.loadings(i, k) * extended.loadings(i, k);
  }
  const bool accurate = settle_rss(spectrum, rss.cast<double>(),
                                   product(root, spectrum.loadings, runtime), start.term_size);
  const MatDd directions = scale_rows(scaling.scale, parts.root);
  spectrum.directions = directions.cast<double>();
  spectrum.prior = scale_rows(scaling.scale, parts.prior);
  MatDd null(sums.m(), parts.common_null.cols() + parts.data_null.cols());
  null << parts.common_null, parts.data_null;
  spectrum.null = NullSpace::of(null, scaling, sums.error);
  spectrum.free = parts.free;
  spectrum.log_free_volume = parts.log_free_volume;
  diagonalise(spectrum, parts.penalty_root.cast<double>(), invertible_root(problem.penalty),
              runtime);
  if (spectrum.noise > kRoundingTolerance || !problem.coordinates.raw()) {
    MatDd rotated = product(directions, MatDd(extended.rotation.cast<Dd>()), runtime);
    if (spectrum.noise > kRoundingTolerance && !problem.penalty.is_diagonal())
      rotated = product(rotated, diagonalise_again(spectrum, parts.penalty_root, runtime), runtime);
    spectrum.directions = rotated.cast<double>();
    spectrum.directions_low = low_parts(rotated);
  }
  measure_directions(spectrum, scaling);
  return {std::move(spectrum), accurate};
}

// The nullity that is certain without looking at the sums' last digits: that of the empty columns,
// and what the terms imply among the others.
Index certain_nullity(const Problem& problem, const Sums<double>& sums, Runtime& runtime) {
  MatD implied = problem.coordinates.from_block() ? MatD() : problem.implied_null;
  Index empty = 0;
  for (Index j = 0; j < sums.m(); ++j) {
    if (sums.norm(j) > 0) continue;
    ++empty;
    if (implied.size() > 0) implied.row(j).setZero();
  }
  return empty + (implied.size() > 0 ? orthonormalise(implied.cast<Dd>(), runtime).root.cols() : 0);
}

// A matrix penalty or a known dependence needs the factors in double-double, but often not the
// sums.
std::optional<Spectrum> decompose_structured(const Problem& problem, const Sums<double>& sums,
                                             Index nullity, Runtime& runtime) {
  auto [spectrum, accurate] = decompose_by_whitening(problem, sums.as<Dd>(), runtime);
  spectrum.noise = leverage_noise(sums.error, spectrum.variance_inflation.sum(), sums.m());
  if (!accurate || !(spectrum.noise <= kInverseTolerance) ||
      sums.m() - spectrum.rank() != nullity) {
    return std::nullopt;
  }
  spectrum.extended.reset();
  return std::move(spectrum);
}

// With a positive diagonal penalty, the directions are the eigenvectors of P^(−1/2)·ΦᵀΦ·P^(−1/2).
// Finding them so saves a factor and two products, but suits only a well-conditioned matrix.
std::optional<Spectrum> decompose_directly(const Problem& problem, const Sums<double>& sums,
                                           Runtime& runtime) {
  const Index m = sums.m();
  const VecD scale = invertible_root(problem.penalty).cwiseInverse();
  if (m < blocking::kFewestForTridiagonal || scale.size() == 0 || (sums.unit.array() != 1).any())
    return std::nullopt;
  const VecD diagonal = sums.xx.diagonal().cwiseProduct(scale.cwiseAbs2());
  if (!(Eigenpairs{diagonal, {}}.relative_error() <= kInverseTolerance) ||
      !(diagonal.maxCoeff() < 1e300 && diagonal.minCoeff() > 1e-280))
    return std::nullopt;
  const MatD gram = sums.full_xx();
  Eigenpairs pairs = eigenpairs(scale.asDiagonal() * gram * scale.asDiagonal(), runtime);
  if (!(pairs.relative_error() <= kInverseTolerance)) return std::nullopt;

  Spectrum spectrum = started(problem, sums, m);
  spectrum.singular_values = pairs.values.cwiseSqrt().cwiseInverse();
  spectrum.directions = std::move(pairs.vectors);
  for (Index i = 0; i < m; ++i)
    spectrum.directions.col(i).array() *= scale.array() * spectrum.singular_values[i];
  spectrum.prior.resize(m, 0);
  const Scaling scaling(sums, problem.penalty, 0);
  measure_directions(spectrum, scaling);
  spectrum.noise = std::max(pairs.relative_error(),
                            leverage_noise(sums.error, spectrum.variance_inflation.sum(), m));
  VecD inverse_diagonal = VecD::Zero(m);
  for (Index i = 0; i < m; ++i)
    inverse_diagonal += spectrum.directions.col(i).cwiseQuotient(scaling.scale).cwiseAbs2();
  if (!scaling.surely_independent(inverse_diagonal)) return std::nullopt;

  // The rss is taken at the solution, where the eigenvectors' errors enter it only as their square.
  const Indices targets = first_indices(sums.k());
  const Residual start =
      residual_of(sums, targets, sums.in_units(problem.prior_mean, targets), runtime);
  const MatD gradient = start.gradient.cast<double>();
  spectrum.loadings = product(spectrum.directions.transpose(), gradient, runtime);
  const MatD solution = product(spectrum.directions, spectrum.loadings, runtime);
  const VecD explained =
      solution.cwiseProduct(2 * gradient - product(gram, solution, runtime)).colwise().sum();
  if (!settle_rss(spectrum, start.rss.cast<double>() - explained,
                  scaling.scale.cwiseInverse().asDiagonal() * solution, start.term_size))
    return std::nullopt;
  return spectrum;
}

}  // namespace

std::optional<Spectrum> decompose(const Problem& problem, const Sums<double>& sums,
                                  Runtime& runtime) {
  const Penalty& penalty = problem.penalty;
  if (!penalty.is_diagonal() || problem.implied_null.cols() > 0)
    return decompose_structured(problem, sums, certain_nullity(problem, sums, runtime), runtime);
  if (auto found = decompose_directly(problem, sums, runtime)) return found;
  const Index m = sums.m();
  const Scaling scaling(sums, penalty, 0);
  // In the order of whiten(): the columns that are penalised least come first.
  const VecD metric = penalty.diagonal().cwiseSqrt().cwiseProduct(scaling.scale);
  Indices order = first_indices(m);
  std::ranges::sort(order, {}, [&](Index j) { return std::tuple(metric[j], scaling.scale[j], j); });
  const MatD gram = scaling.ratio.asDiagonal() * sums.full_xx() * scaling.ratio.asDiagonal();
  const std::optional<Ldlt> factor = Ldlt::factor(gram(order, order), runtime);
  if (!factor) return std::nullopt;
  MatD root(m, m);
  root(order, Eigen::seqN(0, m)) = factor->root(runtime);

  Spectrum spectrum = started(problem, sums, m);
  spectrum.noise = leverage_noise(sums.error, root.squaredNorm(), m);
  if (!(spectrum.noise <= kInverseTolerance) ||
      !scaling.surely_independent(root.rowwise().squaredNorm()))
    return std::nullopt;
  const Indices targets = first_indices(sums.k());
  const Residual start =
      residual_of(sums, targets, sums.in_units(problem.prior_mean, targets), runtime);
  spectrum.loadings = product(
      root.transpose(), MatD(scaling.ratio.asDiagonal() * start.gradient.cast<double>()), runtime);
  const VecD rss = start.rss.cast<double>() - spectrum.loadings.colwise().squaredNorm().transpose();
  if (!settle_rss(spectrum, rss, product(root, spectrum.loadings, runtime), start.term_size))
    return std::nullopt;
  spectrum.directions = scaling.scale.asDiagonal() * root;
  spectrum.prior.resize(m, 0);
  spectrum.free = (metric.array() == 0).count();
  order.resize(spectrum.free);
  spectrum.log_free_volume = problem.coordinates.log_volume_of(order, runtime);
  for (Index i = 0; i < spectrum.free; ++i)
    spectrum.log_free_volume += 2 * std::log(spectrum.directions(order[i], i));
  diagonalise(spectrum, metric.asDiagonal() * root.rightCols(m - spectrum.free),
              invertible_root(penalty), runtime);
  measure_directions(spectrum, scaling);
  return spectrum;
}

Spectrum decompose(const Problem& problem, const Sums<Dd>& sums, Runtime& runtime) {
  return decompose_by_whitening(problem, sums, runtime).first;
}

Spectrum spectrum_of(NormalEquations& equations, Rung first) {
  const Problem& problem = equations.problem;
  Runtime& runtime = equations.runtime;
  const auto attempt = [&](Step step) -> std::optional<Spectrum> {
    if (step.extended()) return decompose(problem, equations.extended(), runtime);
    if (auto found = decompose(problem, equations.rounded(), runtime)) return found;
    const Index nullity = equations.null_vectors().cols();
    return nullity > 0 ? decompose_structured(problem, equations.rounded(), nullity, runtime)
                       : std::nullopt;
  };
  return equations.ladder(first).climb(attempt).value();
}

double Spectrum::log_least_lam() const {
  return std::log(kLeastComplement) - 2 * std::log(singular_values.maxCoeff());
}

Spectrum::Filter Spectrum::filter(const std::vector<double>& lams) const {
  const Index r = rank();
  Filter result{MatD::Ones(r, std::ssize(lams)), MatD::Zero(r, std::ssize(lams))};
  for (Index l = 0; l < std::ssize(lams) && free < r; ++l) {
    const double root_lam =
        std::max(std::sqrt(lams[l]), std::sqrt(kLeastComplement) / singular_values.maxCoeff());
    for (Index i = free; i < r; ++i) {
      const double odds = singular_values[i] > 0
                              ? (root_lam * singular_values[i]) * (root_lam * singular_values[i])
                              : 0.0;
      result.factor(i, l) = 1 / (1 + odds);
      result.complement(i, l) = odds < kInfinity ? odds * result.factor(i, l) : 1.0;
    }
  }
  return result;
}

double Spectrum::error_at(double lam) const {
  const Filter at = filter({lam});
  double error = leverage_noise(moments.error, variance_inflation.dot(at.factor.col(0)), m());
  // In double-double, an rss that is lost in the noise is one of a perfect fit.
  for (Index k = 0; k < rss.size() && moments.error >= kUnitRoundoff; ++k) {
    const double total = rss[k] + loadings.col(k).cwiseProduct(at.complement.col(0)).squaredNorm();
    const double weights =
        loadings.col(k).cwiseProduct(at.factor.col(0)).cwiseAbs2().dot(variance_inflation);
    const double noise_left =
        std::min(rss_noise[k], moments.error * (rss[k] + loadings.col(k).squaredNorm() + weights));
    if (noise_left > 0) error = std::max(error, std::min(1.0, noise_left / total));
  }
  return error;
}

void Spectrum::divide_sums(double ratio) {
  if (ratio == 1) return;
  const double root = std::sqrt(ratio);
  const MatDd longer = precise_directions() * Dd(root);
  directions = longer.cast<double>();
  if (directions_low.size() > 0) directions_low = low_parts(longer);
  singular_values *= root;
  loadings /= root;
  rss /= ratio;
  rss_noise /= ratio;
  log_free_volume += static_cast<double>(free) * std::log(ratio);
  moments.count /= ratio;
  moments.log_weight /= ratio;
  moments.weight = moments.weight / ratio;
  moments.decay_ratio /= ratio;
  extended.reset();
}

}  // namespace gramfit::detail
