#include "tuning/iterated_folds.hpp"

#include <map>

#include "equations/residual.hpp"
#include "solvers/cg/conjugate.hpp"
#include "tuning/fold_weights.hpp"

namespace gramfit::detail {
namespace {

constexpr double kFoldTolerance = 1e-9;
// The search walks down from where the penalty leaves a thousandth of any direction.
constexpr double kFirstShrinkage = 1e3;
constexpr double kStride = 4;
constexpr int kMostStrides = 80;
constexpr int kStridesPastBest = 3;
constexpr double kNoGain = 1e-5;  // Of a score, relative.
constexpr int kHalvings = 4;

class FoldScorer {
 public:
  FoldScorer(const Design& design, const VecD& penalty, bool intercept, const Search& search,
             Runtime& runtime)
      : design_(design),
        penalty_(penalty),
        intercept_(intercept),
        by_r2_(search.by_r2),
        runtime_(runtime),
        partitions_(partitions_of(search, design, runtime)) {}

  /// K scores.
  const VecD& operator()(double lam) {
    if (const auto known = scores_.find(lam); known != scores_.end()) return known->second;
    VecD errors = VecD::Zero(design_.k());
    double divisor = 0;
    Index number = 0;
    for_each_fold(design_, partitions_, [&](const VecD& train, const VecD& test) {
      divisor += add_fold(train, test, lam, number++, errors);
    });
    return scores_[lam] = errors / divisor;
  }

  [[nodiscard]] std::vector<double> tried() const {
    std::vector<double> lams;
    lams.reserve(scores_.size());
    for (const auto& [lam, scores] : scores_) lams.push_back(lam);
    return lams;
  }
  [[nodiscard]] double error() const { return error_; }

 private:
  // Returns what the fold adds to the divisor.
  double add_fold(const VecD& train, const VecD& test, double lam, Index number, VecD& errors) {
    const Design fitted = weighted_by(design_, train);
    const Design held_out = weighted_by(design_, test);
    const SparseRidge ridge(fitted, penalty_, intercept_, runtime_);
    const Index m = design_.m();
    const VecD spread = by_r2_ ? SparseRidge(held_out, penalty_, true, runtime_).norms() : VecD();
    for (Index t = 0; t < design_.k(); ++t) {
      VecDd& coef = last_[{number, t}];
      SparseRidge::Answer answer = ridge.solve(t, lam, coef, kFoldTolerance, kMostIterations);
      error_ = std::max(error_, answer.error);
      coef = std::move(answer.coef);
      for (Index j = 0; j < m; ++j) {
        if (ridge.mean()[j].hi != 0) answer.mean_response -= ridge.mean()[j] * coef[j];
      }
      const double squares =
          measure_residual(held_out.with_targets({t}), {}, coef,
                           VecDd::Constant(1, answer.mean_response), true, runtime_)
              .rss[0]
              .hi;
      // A constant target has an R² of 0, unless it is predicted exactly.
      errors[t] += !by_r2_ || squares == 0 ? squares
                   : spread[m + t] == 0    ? 1.0
                                           : squares / std::pow(spread[m + t], 2);
    }
    return by_r2_ ? 1.0 : test.sum();
  }

  const Design& design_;
  const VecD& penalty_;
  bool intercept_;
  bool by_r2_;
  Runtime& runtime_;
  std::vector<Partition> partitions_;
  std::map<double, VecD> scores_;
  std::map<std::pair<Index, Index>, VecDd> last_;  // By fold and target.
  double error_ = 0;
};

// The fits get slower as λ falls, so the walk ends once the score has stopped improving. But
// features in smaller units come in only at smaller λs, so it then goes on from where the next of
// them does. `onsets` are the λs at which each feature on its own is shrunk by half, in rising
// order. Halving the stride about the best then finds the optimum.
void walk(const std::function<double(double)>& score, double first,
          const std::vector<double>& onsets) {
  double best = first;
  double lam = first;
  for (int stride = 0, idle = 0; stride < kMostStrides; ++stride) {
    const double before = score(lam);
    lam /= kStride;
    const bool moved = std::abs(score(lam) - score(first)) > 100 * kNoGain * score(first);
    idle = !moved || score(lam) < before * (1 - kNoGain) ? 0 : idle + 1;
    if (score(lam) < score(best)) best = lam;
    const auto next = std::ranges::lower_bound(onsets, lam);
    const bool waiting = next != onsets.begin();
    if (waiting && (idle > 0 || !moved) && (next == onsets.end() || *next > kFirstShrinkage * lam))
      lam = std::min(lam, kFirstShrinkage * next[-1]);
    if (idle >= kStridesPastBest && !waiting) break;
  }
  double ratio = kStride;
  for (int halving = 0; halving < kHalvings; ++halving) {
    ratio = std::sqrt(ratio);
    for (const double near : {best * ratio, best / ratio}) {
      if (score(near) < score(best)) best = near;
    }
  }
}

}  // namespace

IteratedChoice choose_by_iteration(const Design& design, const VecD& penalty, bool intercept,
                                   const Search& search, Runtime& runtime) {
  // This also finds bad values before any fold does.
  const SparseRidge whole(design, penalty, intercept, runtime);
  FoldScorer scorer(design, penalty, intercept, search, runtime);
  std::vector<double> falling = search.lams;
  std::ranges::sort(falling, std::greater());
  for (const double lam : falling) scorer(lam);
  if (search.lams.empty()) {
    // The trace bounds the greatest eigenvalue.
    std::vector<double> onsets =
        to_vector(whole.norms().head(design.m()).cwiseAbs2().cwiseQuotient(penalty));
    const double trace = map(onsets).sum();
    std::erase(onsets, 0.0);
    std::ranges::sort(onsets);
    scorer(kInfinity);
    for (Index t = 0; t < (search.per_target ? design.k() : 1) && trace > 0; ++t) {
      walk([&](double lam) { return search.per_target ? scorer(lam)[t] : scorer(lam).sum(); },
           kFirstShrinkage * trace, onsets);
    }
  }
  const Objective objective{[&](const std::vector<double>& lams) {
                              MatD scores(std::ssize(lams), design.k());
                              for (Index l = 0; l < scores.rows(); ++l)
                                scores.row(l) = scorer(lams[l]);
                              return scores;
                            },
                            VecD::Ones(search.per_target ? 0 : design.k())};
  Choice choice = choose_among(objective, search.lams.empty() ? scorer.tried() : search.lams);
  return {std::move(choice), scorer.error()};
}

}  // namespace gramfit::detail
