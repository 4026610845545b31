#include "solvers/direct/many_right_sides.hpp"

#include "algebra/columns.hpp"
#include "runtime/refuse.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

// What is kept of each target's solution x beside its coefficients.
enum Measure : unsigned char { kExplained, kMagnitude, kSize, kMeasures };

// The scaled Φᵀt of some targets, one a row, with rows of zeros up to whole vectors.
MatD right_hand_sides(const Sums<double>& sums, std::span<const Index> targets, const VecD& ratio) {
  const Index count = std::ssize(targets);
  MatD rows(round_up(count, kPad), sums.m());
  rows.bottomRows(rows.rows() - count).setZero();
  for (Index first = 0, end = 1; first < count; first = end++) {
    while (end < count && targets[end] == targets[end - 1] + 1) ++end;
    const Strided run{reinterpret_cast<const char*>(&sums.xy(0, targets[first])),
                      end - first,
                      sums.m(),
                      8 * sums.m(),
                      8,
                      false};
    kernels().pack.to_columns(run, nullptr, &rows(first, 0), rows.rows());
  }
  kernels().pack.standardise({rows.data(), nullptr, rows.rows(), rows.rows(), rows.cols()}, nullptr,
                             nullptr, ratio.data());
  return rows;
}

// Writes the targets' coefficients, and adds to their measures.
void solve_strip(const System& system, const Sums<double>& sums, std::span<const Index> targets,
                 double largest_norm, Matrix& coef, Eigen::Ref<MatD> measures, Runtime& runtime) {
  const Index count = std::ssize(targets);
  const Scaling& scaling = system.scaling;
  MatD rhs = right_hand_sides(sums, targets, scaling.ratio);
  MatD x = rhs;
  system.solve_rows(x, runtime);
  // The rss is ‖t‖² − xᵀ(Φᵀt + λPx).
  system.add_penalty_gradient(x, rhs, runtime);
  const bool adjacent = targets.back() - targets.front() == count - 1;
  VecD units(count);
  for (Index t = 0; t < count; ++t) units[t] = sums.unit[sums.m() + targets[t]];
  for (Index j = 0; j < sums.m(); ++j) {
    const auto own = x.col(j).head(count).array();
    measures.col(kExplained).array() += own * rhs.col(j).head(count).array();
    measures.col(kSize).array() += (own * (scaling.scaled_norm[j] / largest_norm)).square();
    if (system.coupled()) measures.col(kMagnitude).array() += own.square();
    const auto values = own * scaling.scale[j] * units.array();
    if (adjacent) Eigen::Map<Eigen::ArrayXd>(&coef(j, targets.front()), count) = values;
    for (Index t = 0; t < count && !adjacent; ++t) coef(j, targets[t]) = values[t];
  }
}

}  // namespace

Indices solve_many_right_sides(const Problem& problem, const System& system,
                               const Sums<double>& sums, const Indices& targets, double lam,
                               Solution& solution, Runtime& runtime) {
  const Index m = sums.m();
  const Index count = std::ssize(targets);
  const ErrorModel model(problem, system, sums, lam);
  if (model.largest_norm == 0) return targets;
  MatD measures = MatD::Zero(count, kMeasures);
  const Index strip = std::min(blocking::kTile, round_up(divide_up(count, 2), kPad));
  const Index strips = divide_up(count, strip);
  const int threads = runtime.threads_for(
      strips, cells(count, m) * (static_cast<double>(m) / 8 + 8), 2 * cells(strip, m));
  runtime.for_each(strips, threads, [&](Index s, int) {
    const Index first = s * strip;
    const Index rows = std::min(strip, count - first);
    solve_strip(system, sums, std::span(targets).subspan(first, rows), model.largest_norm,
                solution.coef, measures.middleRows(first, rows), runtime);
  });
  measures.rightCols(2) = measures.rightCols(2).cwiseSqrt();
  if (!system.coupled()) measures.col(kMagnitude) = measures.col(kSize) * model.largest_norm;

  Indices left;
  Report& report = solution.report;
  for (Index t = 0; t < count; ++t) {
    const Index k = targets[t];
    const double unit = sums.unit[m + k];
    const double norm = sums.norm(m + k);
    const double rss = sums.yy[k] - measures(t, kExplained);
    const double reference = model.reference(measures(t, kSize), norm);
    const double error =
        norm > 0 ? model.error(model.equation_noise(measures(t, kMagnitude), norm)) / reference
                 : 0.0;
    const double rss_error = norm > 0 ? model.rss_noise(measures(t, kMagnitude), norm) / rss : 0.0;
    const double tolerance = problem.intercept
                                 ? kCoefTolerance
                                 : ErrorModel::tolerance(sums.target_spread[k], norm * unit);
    if (!(error <= tolerance && rss_error >= 0 && rss_error <= kRssTolerance)) {
      left.push_back(k);
      continue;
    }
    solution.mean_response[k] = sums.mean[m + k];
    solution.residual_norm[k] = std::sqrt(rss) * unit;
    solution.note_terms(reference * model.largest_norm * unit, sums.target_spread[k]);
    report.error = std::max({report.error, error, kUnitRoundoff});
    report.rss_error = std::max({report.rss_error, rss_error, kUnitRoundoff});
  }
  return left;
}

}  // namespace gramfit::detail
