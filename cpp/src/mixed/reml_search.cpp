// Newton's method runs in θ = log(1 + 1/λ). For a small λ that is −log λ, in which the criterion is
// nearly quadratic. For a large one it is the variance 1/λ, so the plateau towards λ = ∞ shrinks to
// a bound at θ = 0 that one step can reach or leave.
//
// The criterion may have several minima. So each λ is also scanned over its whole range. Where the
// terms overlap, each is switched off in turn to let the others take its place, and the best of
// some random starts are followed too.
#include "mixed/reml_search.hpp"

#include <algorithm>
#include <set>

#include "algebra/eigenvalues.hpp"
#include "equations/ladder.hpp"
#include "runtime/random.hpp"

namespace gramfit::detail {
namespace {

// This θ stands for λ = ∞. Nearer to 0, the second derivative would lose its digits.
constexpr double kLeastTheta = 1e-8;
// How far below its least ratio a λ may fall: about as far as the sums can tell it from 0.
template <class T>
constexpr double kLamFloor = kExtended<T> ? 1e-24 : 1e-11;
constexpr double kLongestStep = 5;
constexpr int kMostNewtonSteps = 200;
constexpr int kMostHalvings = 16;
// The gradient that counts as zero, relative to the degrees of freedom, and the same for a trial.
constexpr double kFlatGradient = 1e-10;
constexpr double kRoughGradient = 1e-3;
// Beyond the first relative error, double cannot fix λ to five digits. Beyond the second, to none.
constexpr double kTrustedError = 1e-7;
constexpr double kUselessError = 1e-3;
// Each axis takes about 4 in log λ to turn from free to fixed. The scan goes a little beyond them.
constexpr double kScanStep = 1.5;
constexpr double kScanMargin = 6;
// A start that is worse than the best by more than this is not followed up.
constexpr double kPromising = 12;
constexpr double kSameEvidence = 1e-9;
constexpr double kSamePlace = 0.05;
constexpr int kMostRounds = 4;
// The λs hardly affect each other if their informations correlate less, and each axis has more
// rows.
constexpr double kApart = 3e-3;
constexpr double kRowsToBeApart = 50;
// A large model is explored only where they correlate more, since each start costs it seconds.
constexpr double kApartInLargeModel = 0.2;
// With so many degrees of freedom a λ is well determined, and the fixed point of MacKay (1992) is
// a far better first step than Newton's.
constexpr double kManyDegrees = 30;
// Newton's method squares the error, so a step of less than this in log λ is the last.
constexpr double kLastStep = 1e-5;
// Random starts for each λ, and how many compete to be followed. Large models can afford fewer.
constexpr double kMostStarts = 32;
constexpr double kFewestStarts = 4;
constexpr Index kRivals = 8;
constexpr double kCubesOfTheStarts = 2e7;
// What is left of the information, as a fraction, when it counts as none.
constexpr double kNoInformation = 1e-10;

double theta_of(double lam) { return std::log1p(1 / lam); }

struct Peak {
  VecD theta;
  RemlPoint point;
  bool converged = false;

  [[nodiscard]] Index switched_off() const { return (theta.array() <= kLeastTheta).count(); }
};

class RemlSearch {
 public:
  using Criterion = std::function<RemlPoint(const VecD& lams, bool derivatives)>;

  /// `typical` is the criterion at the typical λs, if that is known.
  RemlSearch(const MixedModel& model, const VecD& fixed, double floor, Criterion criterion,
             const RemlPoint* typical, Runtime& runtime)
      : model_(model),
        fixed_(fixed),
        criterion_(std::move(criterion)),
        typical_(typical),
        runtime_(runtime),
        open_(first_indices(fixed.size())),
        most_theta_((floor * model.least_ratio).unaryExpr(&theta_of)) {
    std::erase_if(open_, [&](Index j) { return !std::isnan(fixed[j]); });
  }

  /// Sets `trusted` unless more digits might give another answer.
  RemlChoice run(bool& trusted) {
    const VecD off = VecD::Constant(fixed_.size(), kLeastTheta);
    const RemlPoint bare = criterion_(lams_of(off, true), open_.empty());
    trusted = !bare.perfect && bare.value < kInfinity;
    if (open_.empty() || bare.perfect || model_.residual_df <= 0)
      return {lams_of(off, true), true, bare.perfect, bare};

    const VecD start = model_.typical_ratio.unaryExpr(&theta_of);
    const Peak typical{start, typical_ != nullptr ? *typical_ : criterion_(lams_of(start), true)};
    best_ = descend(model_.large() ? towards_fixed_point(typical) : typical);
    const bool overlap = open_.size() > 1 && terms_overlap(typical.point);
    if (overlap || !best_.converged) follow_up(model_.least_ratio.unaryExpr(&theta_of));
    if (overlap) explore();
    for (int round = 0; round < kMostRounds && improved_; ++round) {
      improved_ = false;
      for (const Index j : open_) {
        scan(j);
        VecD theta = best_.theta;
        if (overlap && std::exchange(theta[j], kLeastTheta) > kLeastTheta) follow_up(theta, j);
      }
    }
    const auto at_floor = [&](Index j) { return best_.theta[j] >= most_theta_[j]; };
    trusted = best_.converged && best_.point.relative_error < kTrustedError &&
              std::ranges::none_of(open_, at_floor);
    return {lams_of(best_.theta, true), best_.converged, false, best_.point};
  }

 private:
  [[nodiscard]] VecD lams_of(const VecD& theta, bool final = false) const {
    VecD lams = fixed_;
    for (const Index j : open_)
      lams[j] = final && theta[j] <= kLeastTheta ? kInfinity : 1 / std::expm1(theta[j]);
    return lams;
  }

  // Negative curvature is turned into positive, which keeps the step downhill.
  [[nodiscard]] VecD newton_step(const Peak& from, const Indices& moving) const {
    const Index n = std::ssize(moving);
    const VecD lams = lams_of(from.theta)(moving);
    const VecD rate = lams.array() + 1;  // −d(log λ)/dθ
    const VecD downhill = rate.cwiseProduct(from.point.gradient(moving));
    MatD hessian = rate.asDiagonal() * MatD(from.point.hessian(moving, moving)) * rate.asDiagonal();
    hessian.diagonal() += lams.cwiseProduct(downhill);
    const VecD scale = hessian.diagonal()
                           .cwiseAbs()
                           .cwiseMax(downhill.cwiseAbs() / kLongestStep)
                           .cwiseMax(1e-200)
                           .cwiseSqrt()
                           .cwiseInverse();
    const Eigenpairs pairs =
        eigenpairs(scale.asDiagonal() * hessian * scale.asDiagonal(), runtime_);
    VecD step = VecD::Zero(n);
    for (Index i = 0; i < n; ++i) {
      const VecD axis = scale.cwiseProduct(pairs.vectors.col(i));
      step += axis * (axis.dot(downhill) / std::max(std::abs(pairs.values[i]), 1e-8));
    }
    return step * std::min(1.0, kLongestStep / step.cwiseAbs().maxCoeff());
  }

  [[nodiscard]] Peak peak_at(const VecD& theta) const {
    return {theta, criterion_(lams_of(theta), true)};
  }

  // At the optimum each penalty's share of D, in noises, equals its degrees of freedom.
  [[nodiscard]] Peak towards_fixed_point(const Peak& from) const {
    if (!(from.point.value < kInfinity)) return from;
    VecD theta = from.theta;
    const VecD lams = lams_of(theta);
    for (const Index j : open_) {
      const double edf = from.point.edf[j];
      const double share = from.point.gradient[j] + edf;
      if (edf > kManyDegrees && share > 0)
        theta[j] = std::clamp(theta_of(lams[j] * edf / share), kLeastTheta, most_theta_[j]);
    }
    if (theta == from.theta) return from;
    const Peak next = peak_at(theta);
    return next.point.value < from.point.value ? next : from;
  }

  // Takes the step without a look at where it leads, if that is as good as known.
  [[nodiscard]] bool finishes(Peak& at, const Indices& moving, const VecD& step) const {
    const VecD moved = at.theta(moving) + step;
    const VecD in_logs = (lams_of(at.theta)(moving).array() + 1) * step.array();
    if (!model_.large() || in_logs.cwiseAbs().maxCoeff() > kLastStep ||
        (moved.array() <= kLeastTheta || moved.array() >= most_theta_(moving).array()).any())
      return false;
    at.theta(moving) = moved;
    at.point.value -= in_logs.dot(at.point.gradient(moving)) / 2;
    return at.converged = true;
  }

  [[nodiscard]] Peak descend(Peak at, Index held = -1, double tolerance = kFlatGradient) const {
    at.converged = false;
    for (int count = 0; count < kMostNewtonSteps && at.point.value < kInfinity; ++count) {
      const RemlPoint& point = at.point;
      Indices moving = open_;
      std::erase_if(moving, [&](Index j) {
        const double slope = point.gradient[j];
        return j == held || (slope <= 0 && at.theta[j] <= kLeastTheta) ||
               (slope >= 0 && at.theta[j] >= most_theta_[j]);
      });
      // Where the data has no say, a penalty's degrees of freedom are themselves rounding errors.
      const auto flat = [&](Index j) {
        return std::abs(point.gradient[j]) <=
               std::max(tolerance, point.relative_error) * point.edf[j] +
                   point.relative_error * std::min(1.0, at.theta[j]);
      };
      at.converged = point.relative_error > kUselessError || std::ranges::all_of(moving, flat);
      if (at.converged) break;
      const VecD step = newton_step(at, moving);
      if (finishes(at, moving, step)) break;
      Peak next = at;
      bool better = false;
      for (int halvings = 0; halvings < kMostHalvings && !better; ++halvings) {
        for (Index i = 0; i < step.size(); ++i) {
          const Index j = moving[i];
          next.theta[j] =
              std::clamp(at.theta[j] + std::ldexp(step[i], -halvings), kLeastTheta, most_theta_[j]);
        }
        next.point = criterion_(lams_of(next.theta), true);
        better = next.point.value <= point.value + 2 * point.error;
      }
      if (!better) break;
      at = std::move(next);
    }
    return at;
  }

  void consider(Peak candidate) {
    const double gain = best_.point.value - candidate.point.value;
    const double doubt = kSameEvidence + candidate.point.error +
                         (best_.point.value < kInfinity ? best_.point.error : 0.0);
    const auto merit = [](const Peak& each) {
      return std::pair(each.converged, each.switched_off());
    };
    if (gain > doubt || (gain >= -doubt && merit(candidate) > merit(best_))) {
      best_ = std::move(candidate);
      improved_ = true;
    }
  }

  void follow_up(const VecD& start, Index held = -1) {
    const Peak rough = descend(peak_at(start), held, kRoughGradient);
    const bool known = best_.converged &&
                       (rough.theta - best_.theta)(open_).cwiseAbs().maxCoeff() < kSamePlace &&
                       rough.point.value > best_.point.value;
    if (!known && rough.point.value < best_.point.value + kPromising) consider(descend(rough));
  }

  [[nodiscard]] bool terms_overlap(const RemlPoint& point) const {
    const double rows_needed =
        kRowsToBeApart * static_cast<double>(model_.size() + model_.counts.size());
    if (!(point.relative_error < kTrustedError) ||
        (!model_.large() && model_.residual_df < rows_needed))
      return true;
    const double apart = model_.large() ? kApartInLargeModel : kApart;
    const MatD& information = point.information;
    for (const Index j : open_) {
      for (const Index other : open_) {
        if (other < j && information(j, other) >
                             apart * std::sqrt(information(j, j) * information(other, other)))
          return true;
      }
    }
    return false;
  }

  void explore() {
    const double cubes = cells(model_.size() * std::ssize(open_),
                               model_.size() * (model_.size() + model_.counts.size()));
    const auto count =
        static_cast<Index>(std::clamp(kCubesOfTheStarts / cubes, kFewestStarts, kMostStarts)) *
        std::ssize(open_);
    const RandomStream stream(0);
    std::vector<VecD> starts(count, best_.theta);
    VecD values(count);
    for (Index i = 0; i < count; ++i) {
      for (const Index j : open_) {
        const double least = std::log(model_.least_ratio[j]) - kScanMargin;
        starts[i][j] = theta_of(
            std::exp(std::lerp(least, kScanMargin / 2, stream.uniform(i * fixed_.size() + j))));
      }
      values[i] = criterion_(lams_of(starts[i]), false).value;
    }
    // The best starts tend to share one basin, so each competes only with those of like strength.
    Indices order = first_indices(count);
    std::ranges::sort(order, {}, [&](Index i) { return std::pair(starts[i](open_).sum(), i); });
    for (Index first = 0; first + kRivals <= count; first += kRivals)
      follow_up(starts[std::ranges::min(std::span(order).subspan(first, kRivals), {},
                                        [&](Index i) { return values[i]; })]);
  }

  // Fills in the points between two that are known, where θ rises from the first to the last. None
  // of them has less misfit than the last, nor less of the rest than the first. If that rules them
  // all out, their values stay infinite.
  void bisect(const std::function<void(std::size_t)>& evaluate,
              const std::vector<RemlPoint>& points, std::size_t first, std::size_t last) const {
    if (last - first < 2) return;
    const RemlPoint& stiff = points[first];
    const RemlPoint& loose = points[last];
    const double least = loose.misfit + (stiff.value - stiff.misfit) - stiff.error - loose.error;
    if (model_.large() && least > best_.point.value + kPromising) return;
    const std::size_t middle = (first + last) / 2;
    evaluate(middle);
    bisect(evaluate, points, first, middle);
    bisect(evaluate, points, middle, last);
  }

  // Descends from each other minimum along one λ.
  void scan(Index j) {
    VecD theta = best_.theta;
    const double present = theta[j];
    std::vector<double> places{kLeastTheta};
    const double step = model_.large() ? 2 * kScanStep : kScanStep;
    const double steps = (2 * kScanMargin - std::log(model_.least_ratio[j])) / step;
    for (int i = 0; i <= steps; ++i) places.push_back(theta_of(std::exp(kScanMargin - i * step)));
    const std::size_t known = std::ranges::lower_bound(places, present) - places.begin();
    if (present > kLeastTheta) places.insert(places.begin() + static_cast<Index>(known), present);
    std::vector<RemlPoint> points(places.size());
    const auto evaluate = [&](std::size_t i) {
      theta[j] = places[i];
      points[i] = i == known ? best_.point : criterion_(lams_of(theta), false);
    };
    for (const std::size_t i : std::set{std::size_t{0}, known, places.size() - 1}) evaluate(i);
    bisect(evaluate, points, 0, known);
    bisect(evaluate, points, known, places.size() - 1);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const double value = points[i].value;
      const double doubt = kSameEvidence + 2 * points[i].error;
      const bool falls = i == 0 || value < points[i - 1].value - doubt;
      const bool rises = i + 1 == places.size() || value <= points[i + 1].value + doubt;
      if (places[i] == present || !falls || !rises || !(value < best_.point.value + kPromising))
        continue;
      theta[j] = places[i];
      consider(descend(peak_at(theta)));
    }
  }

  const MixedModel& model_;
  const VecD& fixed_;
  Criterion criterion_;
  const RemlPoint* typical_;
  Runtime& runtime_;
  Indices open_;
  VecD most_theta_;
  Peak best_;
  bool improved_ = true;
};

// See fit_mixed() for the two targets, whose misfits are subtracted.
RemlPoint less_misfit(RemlPoint point, const RemlPoint& other) {
  if (!(point.value < kInfinity && other.value < kInfinity)) return {};
  point.value -= other.misfit;
  point.misfit -= other.misfit;
  point.error += other.error;
  if (point.gradient.size() == 0) return point;
  point.gradient -= other.misfit_gradient;
  point.hessian -= other.misfit_hessian;
  return point;
}

template <class T>
RemlChoice search_in(const MixedModel& model, Index target, const VecD& fixed,
                     const RemlPoint* typical, bool& trusted, Runtime& runtime) {
  const bool skewed = model.noise_var && model.squares.size() > 1;
  const Reml<T> reml(model, skewed ? 1 : target, runtime);
  std::optional<Reml<T>> correction;
  if (skewed) correction.emplace(model, 2, runtime);
  const auto criterion = [&](const VecD& lams, bool derivatives) {
    RemlPoint point = reml.at(lams, derivatives);
    return skewed ? less_misfit(std::move(point), correction->at(lams, derivatives)) : point;
  };
  if (skewed) typical = nullptr;
  return RemlSearch(model, fixed, kLamFloor<T>, criterion, typical, runtime).run(trusted);
}

}  // namespace

RemlChoice maximise_reml(const MixedModel& model, Index target, const VecD& fixed,
                         const RemlPoint* typical, Runtime& runtime) {
  // Sums in double have no more digits to give.
  const Ladder ladder{Rung::rounded, model.noise < kUnitRoundoff ? Rung::extended : Rung::rounded};
  RemlChoice choice;
  ladder.climb([&](Step step) {
    bool trusted = false;
    choice = step.extended() ? search_in<Dd>(model, target, fixed, nullptr, trusted, runtime)
                             : search_in<double>(model, target, fixed, typical, trusted, runtime);
    return trusted;
  });
  return choice;
}

RemlPoint typical_point(const MixedModel& model, const VecD& fixed, Runtime& runtime) {
  if (!fixed.hasNaN()) return {};
  return Reml<double>(model, 0, runtime)
      .at(fixed.array().isNaN().select(model.typical_ratio, fixed), true);
}

std::vector<Confusion> confusions(const MixedModel& model, const VecD& fixed,
                                  const RemlPoint& typical) {
  std::vector<Confusion> found;
  const auto informed = [&](Index j) { return typical.edf[j] > kNoInformation; };
  for (Index j = 0; j < fixed.size() && typical.relative_error < kTrustedError; ++j) {
    if (!std::isnan(fixed[j])) continue;
    if (!informed(j)) {
      found.push_back({{j}, {}});
      for (Index i = 0; i < model.size(); ++i) {
        if (model.strengths.row(i).isZero(0) && typical.leaning(i, j) > kNoInformation)
          found.back().axes.push_back(i);
      }
      continue;
    }
    const MatD& information = typical.information;
    // These two are the sums of a matrix's eigenvalues and of their squares.
    if (!model.noise_var &&
        std::pow(typical.edf[j], 2) > (1 - kNoInformation) * model.residual_df * information(j, j))
      found.push_back({{j}, {}, true});
    for (Index other = 0; other < j; ++other) {
      if (std::isnan(fixed[other]) && informed(other) &&
          information(j, other) >
              (1 - kNoInformation) * std::sqrt(information(j, j) * information(other, other)))
        found.push_back({{other, j}, {}});
    }
  }
  return found;
}

}  // namespace gramfit::detail
