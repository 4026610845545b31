#include "tuning/lasso_search.hpp"

namespace gramfit::detail {
namespace {

// The lattice, and the steps on it. The usual path has 100 values over three decades.
constexpr double kPlacesInDecade = 512;
constexpr int kFineSpacing = 16;
constexpr int kFinePoints = 100;
constexpr int kCoarseSpacing = 128;
constexpr int kMostCoarsePoints = 160;
// A penalty this small beside every feature and the residuals changes no score. The residuals count
// as at least the second number times the target.
constexpr double kNoPenalty = 1e-7;
constexpr double kLeastResidual = 1e-12;
// A quadratic penalty this large beside the trace leaves nothing of any coefficient.
constexpr double kAllPenalty = 1e4;
// Between neighbours whose scores differ by less than this, there is no more to gain.
constexpr double kLevelScores = 5e-4;
// Where each value takes passes, the path goes down by this many at a time.
constexpr int kPointsAtATime = 8;
// It ends once the score has clearly risen, if so many coefficients are free, or this share of the
// rows. Before that, the rise may only be that of the first few features to fit noise.
constexpr double kManyFree = 1000;
constexpr double kManyFreePerRow = 0.25;
constexpr double kClearRise = 1.05;

double lam_at(int place) { return std::pow(10.0, place / kPlacesInDecade); }
int place_of(double lam) {
  return static_cast<int>(
      std::lround(std::log10(std::clamp(lam, 1e-300, 1e300)) * kPlacesInDecade));
}
int step_below(int place, int step) {
  return static_cast<int>(std::floor((place - 1.0) / step)) * step;
}

// Whether a smaller λ could still be the best.
bool is_promising(const LassoPoints& points, double rows) {
  const LassoFolds::Point& last = points.begin()->second;
  const double best = points.at(best_lam(points)).score;
  if (static_cast<double>(last.free) > std::min(kManyFree, kManyFreePerRow * rows) &&
      last.score > kClearRise * best)
    return false;
  // With more features than rows the path ends in a perfect fit. The way that is left to it is in
  // proportion to the residuals, and ten times those is generous.
  const double way_left = 10 * std::sqrt(last.training_score / last.score);
  return way_left > kLevelScores && last.score * (1 - way_left) < best;
}

// The middles of the intervals in which a score could dip below the best so far.
std::vector<double> middles(const LassoPoints& points) {
  const double best = points.at(best_lam(points)).score;
  const auto first = points.upper_bound(0.0);
  std::vector<double> lams;
  for (auto at = first; at != points.end(); ++at) {
    const auto lower = at == first ? at : std::prev(at);
    const auto upper = std::next(at) == points.end() ? at : std::next(at);
    const double score = at->second.score;
    const auto [least, most] = std::minmax(lower->second.score, upper->second.score);
    if (least < score || score - (most - score) >= best * (1 - kLevelScores)) continue;
    for (const auto neighbour : {lower, upper})
      lams.push_back(lam_at((place_of(at->first) + place_of(neighbour->first)) / 2));
  }
  return lams;
}

}  // namespace

void add_points(LassoFolds& folds, std::vector<double> lams, LassoPoints& points) {
  std::erase_if(lams, [&](double lam) { return points.contains(lam); });
  if (lams.empty()) return;
  std::ranges::sort(lams, std::greater());
  erase_repeats(lams);
  std::vector<LassoFolds::Point> found = folds.evaluate(lams);
  for (std::size_t l = 0; l < lams.size(); ++l) points[lams[l]] = std::move(found[l]);
}

double best_lam(const LassoPoints& points) {
  double best = kNaN;
  double least = kInfinity;
  for (const auto& [lam, point] : points) {
    if (point.score <= least) std::tie(best, least) = std::pair(lam, point.score);
  }
  if (!(least < kInfinity))
    refuse("no value of lams has a finite score; give more rows or larger lams, or rescale y");
  return best;
}

LassoPoints search_lasso(LassoFolds& folds, Index target, double l1_ratio) {
  const double slope = folds.begin(target).second;
  const Index m = folds.whole().m();
  const bool partial = folds.whole().partial();
  VecD norms = folds.whole().norm.cwiseProduct(folds.whole().moments.unit);
  const VecD& scale = folds.whole().penalty_scale;
  norms.head(m) = (scale.array() > 0).select(norms.head(m).cwiseQuotient(scale), 0.0);
  const double least_norm = (norms.head(m).array() > 0).select(norms.head(m), kInfinity).minCoeff();
  const double top =
      std::min(slope / l1_ratio, kAllPenalty * norms.head(m).squaredNorm() / (1 - l1_ratio));
  const auto is_negligible = [&](double lam, const LassoFolds::Point& last) {
    const double residual =
        std::max(std::sqrt(last.training_score * folds.whole().moments.weight.hi),
                 kLeastResidual * norms[m + target]);
    const double pull = l1_ratio + (1 - l1_ratio) * norms[m + target] / least_norm;
    return lam * pull < kNoPenalty * least_norm * residual;
  };
  LassoPoints points;
  if (!(slope > 0 && top > 0)) {
    add_points(folds, {1.0}, points);
    return points;
  }
  std::vector<double> lams;
  int place = step_below(place_of(top) + 1, kFineSpacing) + kFineSpacing;
  for (int l = 0; l < kFinePoints + kMostCoarsePoints; ++l) {
    lams.push_back(lam_at(place));
    place = step_below(place, l + 1 < kFinePoints ? kFineSpacing : kCoarseSpacing);
    if ((l + 1) % kPointsAtATime != 0 || (!partial && l < kFinePoints)) continue;
    add_points(folds, std::exchange(lams, {}), points);
    if (partial && !is_promising(points, folds.fewest_rows())) break;
    if (l >= kFinePoints && is_negligible(lam_at(place), points.begin()->second)) break;
  }
  if (!partial && folds.fewest_rows() > static_cast<double>(m)) lams.push_back(0);
  add_points(folds, lams, points);
  for (std::size_t before = 0; points.size() > before;) {
    before = points.size();
    add_points(folds, middles(points), points);
  }
  return points;
}

}  // namespace gramfit::detail
