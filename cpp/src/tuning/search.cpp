// All candidates lie on one lattice in log λ that does not depend on the targets. Each curve of
// errors asks for the points that it needs, and chooses among those alone, so the curves share
// their passes over the data without influencing each other.
#include "tuning/search.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace gramfit::detail {
namespace {

// The first grid runs until each direction keeps all, or none, of its loading but for this
// fraction. It is then extended until the error at each end is this close to its limit, relatively.
constexpr double kMargin = 1e-4;
// A filter factor takes about 4 in log λ to turn from 1 to 0, so this step misses no feature.
constexpr double kGridStep = 0.75;
constexpr Index kSubdivisions = 4;
constexpr Index kCoarse = Index{1} << 16;  // The coarse step in lattice points: eight subdivisions.
// A minimum is refined to at least this step, and then until both neighbours are as near as kFlat.
constexpr Index kFine = kCoarse / 64;
constexpr double kFlat = 2e-4;
constexpr double kLogRange = 708;

using Point = Index;
constexpr Point kZero = std::numeric_limits<Point>::min();
constexpr Point kEndless = std::numeric_limits<Point>::max();

double lam_at(Point point) {
  if (point == kZero || point == kEndless) return point == kZero ? 0 : kInfinity;
  return std::exp(static_cast<double>(point) / kCoarse * kGridStep);
}

Point coarse_point(double log_lam) {
  return std::llround(std::clamp(log_lam, -kLogRange, kLogRange) / kGridStep) * kCoarse;
}

// One column for each curve. What is not a number counts as infinitely bad.
MatD curves_of(const Objective& objective, const MatD& errors) {
  const MatD values = objective.weights.size() > 0 ? MatD(errors * objective.weights) : errors;
  return values.array().isNaN().select(kInfinity, values);
}

class Lattice {
 public:
  explicit Lattice(const Objective& objective) : objective_(objective) {}

  void ask(Point point) {
    if (!rows_.contains(point)) waiting_.insert(point);
  }

  // Scores all that was asked for, in one call.
  void score() {
    if (waiting_.empty()) return;
    std::vector<double> lams;
    lams.reserve(waiting_.size());
    for (const Point point : waiting_) lams.push_back(lam_at(point));
    const MatD errors = objective_.errors(lams);
    const MatD values = curves_of(objective_, errors);
    Index l = 0;
    for (const Point point : std::exchange(waiting_, {})) {
      rows_[point] = {errors.row(l), values.row(l)};
      ++l;
    }
  }

  [[nodiscard]] Index curves() const { return rows_.begin()->second.values.size(); }
  [[nodiscard]] double value(Point point, Index curve) const {
    return rows_.at(point).values[curve];
  }

  // The limits were scored only to know where to stop.
  Choice choice(const std::vector<Point>& best) && {
    const Index k = rows_.begin()->second.errors.size();
    rows_.erase(kZero);
    rows_.erase(kEndless);
    Choice result{{}, MatD(rows_.size(), k), Indices(k)};
    std::vector<Point> points;
    for (const auto& [point, row] : rows_) {
      result.errors.row(std::ssize(points)) = row.errors;
      result.lams.push_back(lam_at(point));
      points.push_back(point);
    }
    for (Index t = 0; t < k; ++t)
      result.best[t] =
          std::ranges::lower_bound(points, best[best.size() > 1 ? t : 0]) - points.begin();
    return result;
  }

 private:
  struct Row {
    VecD errors;
    VecD values;
  };

  const Objective& objective_;
  std::map<Point, Row> rows_;
  std::set<Point> waiting_;
};

class Curve {
 public:
  Curve(Lattice& lattice, Index index, Point low, Point high)
      : lattice_(lattice), index_(index), low_(low), high_(high), best_(high) {}

  // Moves each end out by `steps` if the error there is not yet that of its limit.
  void extend(Index steps, Point lowest, Point highest) {
    const auto settled = [&](Point end, Point limit) {
      return value(end) == kInfinity || std::abs(value(end) - value(limit)) <= kMargin * value(end);
    };
    const bool down = !settled(low_, kZero);
    const bool up = !settled(high_, kEndless);
    for (Index i = 0; i < steps; ++i) {
      if (down && low_ > lowest) lattice_.ask(low_ -= kCoarse);
      if (up && high_ < highest) lattice_.ask(high_ += kCoarse);
    }
  }

  void find_minima() {
    for (Point point = low_; point <= high_; point += kCoarse) consider(point);
    for (Point point = low_ + kCoarse; point < high_; point += kCoarse) {
      if (value(point) <= value(point - kCoarse) && value(point) < value(point + kCoarse))
        minima_.push_back(point);
    }
  }

  // Asks for the points between each minimum and its neighbours, which lie `step` away. It gives up
  // on minima that are flat, or too shallow to beat the best.
  void ask_around(Index step) {
    std::erase_if(minima_, [&](Point point) {
      const double depth = std::max(value(point - step), value(point + step)) - value(point);
      const bool flat = step <= kFine && depth <= kFlat * value(point);
      return flat || (point != best_ && !(value(point) - depth < (1 - kMargin) * value(best_)));
    });
    for (const Point point : minima_) {
      for (Index i = 1 - kSubdivisions; i < kSubdivisions; ++i)
        lattice_.ask(point + i * step / kSubdivisions);
    }
  }

  void move_minima(Index step) {
    for (Point& point : minima_) {
      const Point centre = point;
      for (Index i = 1 - kSubdivisions; i < kSubdivisions; ++i) {
        if (const Point near = centre + i * step / kSubdivisions; better(near, point)) point = near;
      }
      consider(point);
    }
  }

  [[nodiscard]] Point best() const { return best_; }

 private:
  [[nodiscard]] double value(Point point) const { return lattice_.value(point, index_); }
  [[nodiscard]] bool better(Point a, Point b) const {
    return std::pair(value(a), -a) < std::pair(value(b), -b);
  }
  void consider(Point point) { best_ = better(point, best_) ? point : best_; }

  Lattice& lattice_;
  Index index_;
  Point low_;
  Point high_;
  Point best_;
  std::vector<Point> minima_;
};

}  // namespace

Choice choose_among(const Objective& objective, const std::vector<double>& lams) {
  Choice choice{lams, objective.errors(lams), {}};
  const MatD values = curves_of(objective, choice.errors);
  const Indices all = first_indices(values.rows());
  for (Index c = 0; c < values.cols(); ++c) {
    choice.best.push_back(
        std::ranges::min(all, {}, [&](Index l) { return std::pair(values(l, c), -lams[l]); }));
  }
  choice.best.resize(choice.errors.cols(), choice.best[0]);
  return choice;
}

Choice search_all(const Objective& objective, const SingularRange& range) {
  if (range.greatest == 0) return choose_among(objective, {1.0});  // λ changes nothing.
  const Point low = coarse_point(std::log(kMargin) - 2 * std::log(range.greatest));
  const Point high = coarse_point(-std::log(kMargin) - 2 * std::log(range.least));
  Lattice lattice(objective);
  for (Point point = low; point <= high; point += kCoarse) lattice.ask(point);
  lattice.ask(kZero);
  lattice.ask(kEndless);
  lattice.score();

  std::vector<Curve> curves;
  curves.reserve(lattice.curves());
  for (Index c = 0; c < lattice.curves(); ++c) curves.emplace_back(lattice, c, low, high);
  // The strides double, so that ten rounds cross the whole range of doubles.
  for (Index steps = 4; steps <= 2048; steps *= 2) {
    for (Curve& curve : curves)
      curve.extend(steps, coarse_point(range.log_least_lam), coarse_point(kLogRange));
    lattice.score();
  }
  for (Curve& curve : curves) curve.find_minima();
  for (Index step = kCoarse; step > 1; step /= kSubdivisions) {
    for (Curve& curve : curves) curve.ask_around(step);
    lattice.score();
    for (Curve& curve : curves) curve.move_minima(step);
  }
  std::vector<Point> best(curves.size());
  std::ranges::transform(curves, best.begin(), &Curve::best);
  return std::move(lattice).choice(best);
}

}  // namespace gramfit::detail
