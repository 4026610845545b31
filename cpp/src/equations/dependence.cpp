#include "equations/dependence.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"

namespace gramfit::detail {
namespace {

constexpr double kAlike = 1e-6;

}  // namespace

NullSpace NullSpace::of(const MatDd& null, const Scaling& scaling, double error) {
  const MatD v = null.cast<double>();
  return {
      scaling.scale.asDiagonal() * v,
      kStoredRounding * v.cwiseAbs().transpose() * scaling.sensitivity +
          std::sqrt(error) * (scaling.scaled_norm.asDiagonal() * v).colwise().norm().transpose()};
}

Dependence explain(const Problem& problem, const MatDd& null, const Scaling& scaling,
                   const FirstMoments& moments) {
  const Index m = problem.m();
  const VecD inverse =
      scaling.scale.unaryExpr([](double scale) { return scale > 0 ? 1 / scale : 0.0; });
  const VecD norms = scaling.scaled_norm.cwiseProduct(inverse);
  VecD distance(m);  // From where the intercept is measured to the mean.
  for (Index j = 0; j < m; ++j) distance[j] = (moments.mean[j] - problem.coordinates.at_zero(j)).hi;
  const Features& features = problem.features;
  const auto parts =
      features.raw() ? std::nullopt : std::optional(features.about({}).map_to(features));
  std::vector<bool> named(m);
  Dependence result;
  std::optional<Elimination> implied;
  for (Index c = 0; c < null.cols(); ++c) {
    const VecDd direction = scale_rows(scaling.scale, null.col(c));
    auto [v, block_norms] = problem.coordinates.block_direction(direction, norms);
    // Each implied null vector is taken off by the column in it that has the most data.
    if (!implied) {
      implied.emplace(block_norms);
      for (const auto& vector : problem.implied_null.colwise()) implied->add(vector);
    }
    implied->reduce(v);
    if (v.isZero(0)) continue;
    const VecD moved = problem.coordinates.from_block() ? VecD(direction.cast<double>()) : v;
    const double sizes =
        moved.cwiseAbs().dot(norms / std::sqrt(moments.weight.hi) + distance.cwiseAbs());
    result.moves_intercept =
        result.moves_intercept || std::abs(moved.dot(distance)) > 1e-10 * sizes;
    // A column about an origin is made of raw ones, which are named with it.
    if (parts) v = times(parts->matrix, v.cast<Dd>()).cast<double>();
    for (Index j = 0; j < m; ++j) named[j] = named[j] || v[j] != 0;
  }
  // The one column that an implied null vector gave up is as open as all the others in it.
  for (const auto& vector : problem.implied_null.colwise()) {
    Indices rest;
    for (Index j = 0; j < m; ++j) {
      if (vector[j] != 0 && !named[j]) rest.push_back(j);
    }
    if (rest.size() == 1 && (vector.array() != 0).count() > 1 && problem.absorbed.spread.size() > 0)
      named[rest[0]] = true;
  }
  for (Index j = 0; j < m; ++j) {
    if (named[j]) result.columns.push_back(j);
  }
  return result;
}

bool spans_constant(const Sums<double>& centred, const MatD& root, Runtime& runtime) {
  const Index m = centred.m();
  for (Index j = 0; j < m; ++j) {
    if (centred.norm(j) == 0 && centred.mean[j].hi != 0) return true;
  }
  // Regress a column of ones on Φ: the fit must be perfect, by way of terms that cancel.
  const VecD ones = centred.mean.head(m).cast<double>() * std::sqrt(centred.weight.hi);
  const MatD loadings = product(root.transpose(), ones, runtime);
  if (loadings.squaredNorm() < 1 - kAlike) return false;
  const VecD weights = product(root, loadings, runtime).cwiseProduct(centred.unit.head(m));
  const double variation = weights.dot(product(centred.full_xx(), weights, runtime).col(0));
  return variation <= 1e-12 * weights.cwiseAbs2().dot(centred.xx.diagonal());
}

}  // namespace gramfit::detail
