#include "solvers/cg/conjugate.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"
#include "equations/residual.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

// In double the recurrence for the residual parts from the true one at about this fraction of its
// start.
constexpr double kDeepestDescent = 1e-13;
constexpr Index kStepsOfAStage = 100;  // For the progress alone.

// Adds Xᵀ·s to `sums`, where s = W·(X·v − offset), and returns Σs. Each row is read once.
double add_normal_product(const SparseRows& rows, const double* weights, const double* v,
                          double offset, double* sums) {
  const std::int32_t* index = rows.index;
  const double* values = rows.hi;
  double total = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    if (weights != nullptr && weights[i] == 0) continue;
    const Index first = rows.starts[i];
    const Index end = rows.starts[i + 1];
    // Separate sums keep the additions from waiting for each other.
    double dots[4] = {-offset, 0, 0, 0};
    Index e = first;
    for (; e + 4 <= end; e += 4) {
      dots[0] += values[e] * v[index[e]];
      dots[1] += values[e + 1] * v[index[e + 1]];
      dots[2] += values[e + 2] * v[index[e + 2]];
      dots[3] += values[e + 3] * v[index[e + 3]];
    }
    for (; e < end; ++e) dots[0] += values[e] * v[index[e]];
    const double s =
        ((dots[0] + dots[1]) + (dots[2] + dots[3])) * (weights != nullptr ? weights[i] : 1.0);
    for (e = first; e < end; ++e) sums[index[e]] += s * values[e];
    total += s;
  }
  return total;
}

}  // namespace

// With A = XᵀWX + λP ⪰ λP and D the columns' norms, an error e with the residual r = A·e has
// ‖D·e‖ ≤ max(D/√(λP))·‖r/√(λP)‖.
struct SparseRidge::Bound {
  Bound(const VecD& column_norms, const VecD& lam_penalty, double target_norm)
      : norms(column_norms),
        shrinkage(lam_penalty),
        inverse_root(lam_penalty.cwiseSqrt().cwiseInverse()),
        gain(norms.cwiseProduct(inverse_root).maxCoeff()),
        least_reference(kNearZero * target_norm * std::pow(gain / hypotenuse(1, gain), 2)) {}

  [[nodiscard]] double relative(const VecD& residual, const VecD& coef, double unit = 1) const {
    const double error = gain * safe_norm(residual.cwiseProduct(inverse_root)) * unit;
    return error == 0 ? 0.0
                      : error / std::max(safe_norm(coef.cwiseProduct(norms)), least_reference);
  }

  VecD norms;
  VecD shrinkage;
  VecD inverse_root;
  double gain;
  double least_reference;
};

SparseRidge::SparseRidge(const Design& design, const VecD& penalty, bool intercept,
                         Runtime& runtime)
    : design_(design), penalty_(penalty), intercept_(intercept), runtime_(runtime) {
  runtime.expect_stages(4);
  measure_columns();
}

double SparseRidge::cycles_per_step(const Design& design) {
  return cells(design.all().count, 4 * design.row_width() + 20) + cells(design.m(), 20);
}

void SparseRidge::measure_columns() {
  const Index m = design_.m();
  const Index count = m + design_.k();
  Pass pass(design_, design_.all(), cells(design_.row_width() + design_.k() + 1, 30), runtime_,
            cells(4, count));
  // Each column's sum and its sum of squares, and then the weight.
  const VecDd totals = pass.sum<Dd>(2 * count + 1, [&](const Visit& at, Dd* sums) {
    const Block& block = at.block;
    design_.pack(at.rows, {}, true, at.block);
    const Columns root = block.root_weights();
    for (Index i = 0; i < at.rows.count; ++i) {
      const Dd factor(root.hi[i], root.lo[i]);
      for_each_value(design_, block, i, [&](Index j, Dd value) {
        sums[2 * j] += design_.weights() ? value * factor : value;
        sums[2 * j + 1] += value * value;
      });
    }
    for (Index t = 0; t < design_.k(); ++t) {
      sums[2 * (m + t)] += dot<Dd>(block.target(t), root);
      sums[2 * (m + t) + 1] += dot<Dd>(block.target(t), block.target(t));
    }
    sums[2 * count] += dot<Dd>(root, root);
  });
  if (!totals.cast<double>().allFinite()) {
    require_valid_rows(design_, runtime_);
    refuse("the sums of squares overflow; rescale X, y or the weights");
  }
  weight_ = totals[2 * count];
  require_weight(weight_.hi);
  mean_.setZero(count);
  norms_.resize(count);
  for (Index j = 0; j < count; ++j) {
    if (intercept_) mean_[j] = totals[2 * j] / weight_;
    const double centred = (totals[2 * j + 1] - totals[2 * j] * mean_[j]).hi;
    norms_[j] = centred > 16 * kExtendedNoise * totals[2 * j + 1].hi ? std::sqrt(centred) : 0.0;
  }
  rounded_mean_ = mean_.head(m).cast<double>();
}

// The centring is implicit, since it would fill X in.
VecD SparseRidge::gram_times(const VecD& v) const {
  const Index m = design_.m();
  const double offset = rounded_mean_.dot(v);
  Pass pass(design_, design_.all(), cells(4, design_.row_width() + 5), runtime_,
            static_cast<double>(m));
  VecD product = pass.sum<double>(m + 1, [&](const Visit& at, double* sums) {
    design_.x().sparse()->load_as_stored(at.rows, false, at.block.sparse);
    double* weights = design_.weights() ? at.block.storage.reserve(at.rows.count) : nullptr;
    if (weights != nullptr)
      design_.weights()->load(at.rows, 0, nullptr, {weights, nullptr, 0, at.rows.count, 1});
    sums[m] += add_normal_product(at.block.sparse, weights, v.data(), offset, sums);
  });
  return product.head(m) - product[m] * rounded_mean_;
}

VecD SparseRidge::measure(Index target, const VecD& shrinkage, Answer& answer) const {
  const Index m = design_.m();
  answer.mean_response = mean_[m + target];
  Dd intercept = answer.mean_response;
  for (Index j = 0; j < m; ++j) intercept -= mean_[j] * answer.coef[j];
  const Residual found = measure_residual(design_.with_targets({target}), {}, answer.coef,
                                          VecDd::Constant(1, intercept), true, runtime_);
  answer.rss = found.rss[0].hi;
  VecD residual = VecD::Zero(m);
  // A constant column has no say, and only noise would come of its sums.
  for (Index j = 0; j < m; ++j) {
    if (norms_[j] > 0 && shrinkage[j] < kInfinity)
      residual[j] =
          (found.gradient(j) - mean_[j] * found.sum[0] - answer.coef[j] * shrinkage[j]).hi;
  }
  return residual;
}

// The preconditioner is A's diagonal.
Index SparseRidge::iterate(VecD residual, const Bound& bound, double tolerance, Index most_steps,
                           VecDd& coef) const {
  const Runtime::Stage stage(runtime_, kStepsOfAStage * design_.all().count);
  const VecD start = coef.cast<double>();
  const VecD inverse_diagonal =
      (bound.norms.array() > 0)
          .select((bound.norms.cwiseAbs2() + bound.shrinkage).cwiseInverse(), 0.0);
  const double unit = nearest_power(safe_norm(residual.cwiseProduct(inverse_diagonal.cwiseSqrt())));
  residual /= unit;
  VecD moved = VecD::Zero(start.size());
  VecD direction = residual.cwiseProduct(inverse_diagonal);
  double square = residual.dot(direction);
  Index steps = 0;
  while (steps++ < most_steps) {
    const VecD image =
        (bound.norms.array() > 0)
            .select(gram_times(direction) + bound.shrinkage.cwiseProduct(direction), 0.0);
    const double length = square / direction.dot(image);
    if (!(length > 0 && length < kInfinity)) break;
    moved += length * direction;
    residual -= length * image;
    const double before = std::exchange(square, residual.cwiseAbs2().dot(inverse_diagonal));
    if (square < kDeepestDescent * kDeepestDescent ||
        bound.relative(residual, start + unit * moved, unit) < tolerance / 2)
      break;
    direction = residual.cwiseProduct(inverse_diagonal) + square / before * direction;
  }
  coef += (unit * moved).cast<Dd>();
  return steps;
}

SparseRidge::Answer SparseRidge::solve(Index target, double lam, const VecDd& start,
                                       double tolerance, Index most_steps) const {
  const Index m = design_.m();
  const Bound bound(norms_.head(m), lam * penalty_, norms_[m + target]);
  Answer answer;
  answer.coef = start.size() > 0 && lam < kInfinity ? start : VecDd::Zero(m);
  answer.condition = hypotenuse(1, bound.gain);
  // The bound of a poor answer may be far above 1, so progress is judged on the residual itself.
  for (double before = kInfinity;; ++answer.restarts) {
    const VecD residual = measure(target, bound.shrinkage, answer);
    const double error = bound.relative(residual, answer.coef.cast<double>());
    const double size = safe_norm(residual.cwiseProduct(bound.inverse_root));
    answer.error = error < 1 ? std::max(error, kUnitRoundoff) : 1.0;
    if (error <= tolerance || most_steps <= 0 || !(size < std::exchange(before, size) / 2))
      return answer;
    most_steps -= iterate(residual, bound, tolerance, most_steps, answer.coef);
  }
}

Solution SparseRidge::solve(std::span<const double> lams, const MatDd& start,
                            Index most_steps) const {
  Solution solution(design_.features(), design_.k(), intercept_);
  Report& report = solution.report;
  MatDd coef(design_.m(), design_.k());
  for (Index t = 0; t < coef.cols(); ++t) {
    const Answer answer = solve(t, lams[t], start.size() > 0 ? VecDd(start.col(t)) : VecDd(),
                                kCoefTolerance, most_steps);
    coef.col(t) = answer.coef;
    solution.mean_response[t] = answer.mean_response;
    solution.residual_norm[t] = std::sqrt(answer.rss);
    report.error = std::max(report.error, answer.error);
    report.condition = std::max(report.condition, answer.condition);
    report.refinements = std::max(report.refinements, answer.restarts);
  }
  solution.set_coef(coef);
  solution.moments.mean = mean_;
  solution.moments.count = count_present(design_);
  report.rank = design_.m();
  report.precision = "extended";
  return solution;
}

}  // namespace gramfit::detail
