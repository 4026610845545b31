#include "fixed_effects/level_equations.hpp"

#include <algorithm>

namespace gramfit::detail {
namespace {

// With more edges than this for each node, a factor's diagonal is tried first.
constexpr Index kEdgesOfASparseNode = 32;
// Every so many steps, the preconditioner is improved if all the steps would come to more than
// these.
constexpr int kStepsBetweenChecks = 8;
constexpr double kStepsWorthFactoring = 64;
// The residual understates the error by the root of the condition number, which the steps show.
constexpr double kStepsPerRootCondition = 14;
constexpr int kMostEffectSteps = 20'000;

VecD column_dots(const RowMajor& a, const RowMajor& b) {
  VecD sums = VecD::Zero(a.cols());
  for (Index i = 0; i < a.rows(); ++i) {
    for (Index j = 0; j < a.cols(); ++j) sums[j] += a(i, j) * b(i, j);
  }
  return sums;
}

// Each column of `to` gains that of `from` times its factor.
void add_columns(const RowMajor& from, const VecD& factors, RowMajor& to) {
  for (Index i = 0; i < from.rows(); ++i) {
    for (Index j = 0; j < from.cols(); ++j) to(i, j) += factors[j] * from(i, j);
  }
}

}  // namespace

LevelEquations::LevelEquations(const Factors& factors, const std::optional<Source>& weights,
                               const std::vector<VecD>& level_weights, Runtime& runtime)
    : graph_(factors, weights, level_weights, runtime),
      factors_(factors),
      level_weights_(level_weights),
      runtime_(runtime),
      within_(graph_.others().size()) {
  if (graph_.nodes() == 0) return;
  list_edges();
  precondition(false);
}

void LevelEquations::list_edges() {
  const Index count = std::ssize(within_);
  for (Index a = 0; a < count; ++a) {
    within_[a] = graph_.edges(a, a);
    if (!within_[a]) return;
  }
  if (!factors_.slopes.empty()) return;
  std::vector<Edge> all;
  for (Index a = 0; a < count; ++a) {
    for (Index b = a + 1; b < count; ++b) {
      const std::optional<std::vector<Edge>> own = graph_.edges(a, b);
      if (!own) return;
      all.insert(all.end(), own->begin(), own->end());
    }
  }
  between_ = std::move(all);
}

void LevelEquations::precondition(bool whole) {
  std::vector<Edge> edges;
  VecD diagonal = VecD::Zero(graph_.nodes());
  may_improve_ = false;
  for (Index a = 0; a < std::ssize(within_); ++a) {
    const std::optional<std::vector<Edge>>& listed = within_[a];
    if (listed && (whole || std::ssize(*listed) <= kEdgesOfASparseNode * graph_.count(a))) {
      edges.insert(edges.end(), listed->begin(), listed->end());
    } else if (whole) {
      const std::vector<Edge> sampled = graph_.sampled_edges(a);
      edges.insert(edges.end(), sampled.begin(), sampled.end());
    } else {
      diagonal.segment(graph_.first_node(a), graph_.count(a)) = level_weights_[graph_.others()[a]];
      may_improve_ = true;
    }
  }
  for (Index a = std::ssize(within_); const SlopeColumn* slope : factors_.slopes) {
    diagonal.segment(graph_.first_node(a), graph_.count(a)) = slope->squares;
    ++a;
  }
  preconditioner_.emplace(edges, diagonal, runtime_);
}

RowMajor LevelEquations::times(const RowMajor& x) const {
  if (!between_) return graph_.times(x);
  RowMajor out = RowMajor::Zero(x.rows(), x.cols());
  const auto add = [&](const std::vector<Edge>& edges) {
    kernels().levels.add_flows(edges.data(), std::ssize(edges), x.data(), out.data(), x.cols());
  };
  for (const auto& edges : within_) add(edges.value());
  add(*between_);
  return out;
}

// Each column has its own steps, and takes none once it has converged.
double LevelEquations::iterate(RowMajor residual, const VecD& norms, RowMajor& x) {
  const VecD wanted = (kEffectTolerance * norms).cwiseAbs2();
  RowMajor direction = RowMajor::Zero(x.rows(), x.cols());
  VecD last = VecD::Zero(x.cols());
  VecD open = VecD::Ones(x.cols());
  double distance = 0;  // From the tolerance, as a logarithm, at the last check.
  for (int step = 0;; ++step) {
    runtime_.poll();
    RowMajor smoothed = residual;
    preconditioner_.value().solve(smoothed);
    const VecD left = column_dots(residual, smoothed);
    open = (left.array() > wanted.array()).select(open, 0.0);
    if (open.isZero(0) || step == kMostEffectSteps)
      return std::max(1.0, step / kStepsPerRootCondition) *
             (norms.array() > 0)
                 .select(left.cwiseAbs().cwiseSqrt().cwiseQuotient(norms), 0.0)
                 .maxCoeff();
    if (may_improve_ && step % kStepsBetweenChecks == 0) {
      const double now =
          std::log((open.array() > 0).select(left.cwiseQuotient(wanted), 1.0).maxCoeff());
      const double gain = (std::exchange(distance, now) - now) / kStepsBetweenChecks;
      if (step > 0 && (now > gain * kStepsWorthFactoring || step >= 2 * kStepsWorthFactoring)) {
        precondition(true);
        last.setZero();
        continue;
      }
    }
    add_columns(direction, (last.array() * open.array() > 0).select(left.cwiseQuotient(last), 0.0),
                smoothed);
    direction = std::move(smoothed);
    const RowMajor image = times(direction);
    const VecD curvature = column_dots(direction, image);
    open = (curvature.array() > 0).select(open, 0.0);
    const VecD length = (open.array() > 0).select(left.cwiseQuotient(curvature), 0.0);
    add_columns(direction, length, x);
    add_columns(image, -length, residual);
    last = left;
  }
}

double LevelEquations::solve(std::vector<RowMajor>& sums, const VecD& norms) {
  RowMajor& means = sums[graph_.eliminated()];
  means.array().colwise() /= level_weights_[graph_.eliminated()].array();
  if (graph_.nodes() == 0) return 0;
  Indices tables = graph_.others();
  for (Index f = std::ssize(factors_.codes); f < std::ssize(sums); ++f) tables.push_back(f);
  RowMajor rhs = graph_.against_levels(means);
  for (Index a = 0; a < std::ssize(tables); ++a)
    rhs.middleRows(graph_.first_node(a), graph_.count(a)) += sums[tables[a]];
  // In units of the columns' norms, no square leaves the range.
  const VecD units = norms.unaryExpr(&nearest_power);
  rhs *= units.cwiseInverse().asDiagonal();
  RowMajor x = RowMajor::Zero(rhs.rows(), rhs.cols());
  const double left = iterate(std::move(rhs), norms.cwiseQuotient(units), x);
  x *= units.asDiagonal();
  graph_.subtract_means(x, means);
  for (Index a = 0; a < std::ssize(tables); ++a)
    sums[tables[a]] = x.middleRows(graph_.first_node(a), graph_.count(a));
  // The rounding of the heavy rows' sums may have to pass through a light row.
  return left + kUnitRoundoff * unevenness();
}

}  // namespace gramfit::detail
