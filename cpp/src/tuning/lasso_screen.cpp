#include "tuning/lasso_screen.hpp"

#include "algebra/multiply.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"

namespace gramfit::detail {
namespace {

// A set keeps so many of the steepest held features at hand: this number, and this share of those
// that are free. About as many enter between two checks.
constexpr Index kSpareFeatures = 48;
constexpr double kSpareShare = 1;

}  // namespace

bool LassoScreen::suits(const Problem& problem) {
  const Penalty& penalty = problem.penalty;
  return !problem.rows->structured() && penalty.is_diagonal() && penalty.lower.maxCoeff() <= 0 &&
         penalty.upper.minCoeff() >= 0 && problem.precision != Precision::extended;
}

// Only an intercept makes the residuals sum to 0, so that a shift leaves the slopes as they are.
LassoScreen::LassoScreen(const Design& rows, const FirstMoments& whole, bool intercept, MatD train,
                         MatD test)
    : rows_(rows),
      unit_(whole.unit),
      standard_(standardisation_of(rows, whole.mean * Dd(intercept ? 1.0 : 0.0), whole.unit)),
      train_(std::move(train)),
      test_(std::move(test)) {}

void LassoScreen::check(std::span<Trial> trials, const std::deque<GramColumns>& grams, Index target,
                        Runtime& runtime) const {
  const Index m = rows_.m();
  const Index count = std::ssize(trials);
  const double unit = unit_[m + target];
  // Each point as the columns of a block that it combines. The last has the roots of the weights.
  std::vector<std::vector<std::pair<Index, Pair>>> terms(count);
  for (Index c = 0; c < count; ++c) {
    const Optimum& optimum = trials[c].optimum;
    Dd level = optimum.intercept - standard_.shift[m + target];
    for (const Index j : grams[trials[c].set].known) {
      if (optimum.coef[j].hi == 0) continue;
      level += optimum.coef[j] * standard_.shift[j];
      terms[c].push_back({j, {optimum.coef[j].hi * unit_[j] / unit, 0}});
    }
    terms[c].push_back({m + rows_.k(), {level.hi / unit, 0}});
  }
  require_memory(2 * cells(m, count), "the slopes of ", m, " features");
  Pass pass(rows_, rows_.all(), cells(m, count + 16) / 8, runtime, cells(m, count));
  const VecD sums = pass.sum<double>((m + 1) * count, [&](const Visit& at, double* out) {
    Eigen::Map<MatD> table(out, m + 1, count);
    rows_.pack(at.rows, standard_, false, at.block);
    MatD residuals = values_of(at.block.target(target)).replicate(1, count);
    for (Index c = 0; c < count; ++c) {
      const Columns own{&residuals(0, c), nullptr, 0, residuals.rows(), 1};
      for (const auto& [j, coef] : terms[c])
        kernels().vectors.subtract_combination(columns(at.block.z, j), &coef, own);
      auto r = residuals.col(c).head(at.rows.count);
      table(m, c) += r.cwiseAbs2().dot(test_.col(trials[c].set).segment(at.rows.first, r.size()));
      r.array() *= train_.col(trials[c].set).segment(at.rows.first, r.size()).array();
    }
    multiply<double>(table.topRows(m), Update::add, at.block.values().leftCols(m).transpose(),
                     residuals, runtime);
  });
  const Eigen::Map<const MatD> gradients(sums.data(), m + 1, count);
  const VecD squares = gradients.row(m);
  runtime.for_each(count, runtime.threads_for(count, cells(count, 16 * m)), [&](Index c, int) {
    Trial& trial = trials[c];
    const GramColumns& gram = grams[trial.set];
    double size = gram.norm[m + target] * gram.moments.unit[m + target];
    for (const Index j : gram.known)
      size = hypotenuse(size, trial.optimum.coef[j].hi * gram.spread[j] * gram.moments.unit[j]);
    trial.held_out_squares = squares[c] * unit * unit;
    trial.resolved = kDoubleNoise * size <= kRssTolerance * std::sqrt(squares[c]) * unit;
    judge(trial, gram, gradients.col(c).head(m).cwiseProduct(unit_.head(m)) * unit,
          4 * kDoubleNoise * size);
  });
}

// The arguments are in the data's units, and the noise is for a feature of unit norm.
void LassoScreen::judge(Trial& trial, const GramColumns& gram, const VecD& gradient,
                        double noise) const {
  const Penalty& penalty = gram.problem.penalty;
  const double share = penalty.l1_ratio.value();
  const double cost = share > 0 ? trial.lam * share : 0.0;
  const Index m = rows_.m();
  const auto norm = gram.norm.head(m).array();
  trial.slopes = (gradient.array().abs() - cost * gram.penalty_scale.array()) /
                 (norm * gram.moments.unit.head(m).array());
  for (Index j = 0; j < m; ++j) {
    const double room = (gradient[j] > 0 ? penalty.upper : penalty.lower)[j];
    if (room == 0 || norm[j] == 0 || trial.lam == kInfinity) trial.slopes[j] = -kInfinity;
  }
  trial.slopes(gram.known).setConstant(-kInfinity);
  trial.violators = (trial.slopes.array() * norm > noise * gram.spread.head(m).array()).count();
}

void LassoScreen::widen(const Trial& trial, GramColumns& gram) {
  std::vector<std::pair<double, Index>> ranked;
  for (Index j = 0; j < gram.m(); ++j) {
    if (trial.slopes[j] > -kInfinity) ranked.emplace_back(-trial.slopes[j], j);
  }
  const Index known = std::ssize(gram.known);
  const Index free = trial.optimum.report.rank;
  const Index spare = kSpareFeatures + static_cast<Index>(kSpareShare * static_cast<double>(free));
  // Of the known features that are held, about half have fallen behind.
  const Index count = std::min(
      std::ssize(ranked),
      std::max(std::min(trial.violators, known) + (trial.violators > 0 ? kSpareFeatures : 0),
               spare - (known - free) / 2));
  if (count <= 0) return;
  std::ranges::partial_sort(ranked, ranked.begin() + count);
  Indices features(count);
  for (Index c = 0; c < count; ++c) features[c] = ranked[c].second;
  gram.include(features);
}

}  // namespace gramfit::detail
