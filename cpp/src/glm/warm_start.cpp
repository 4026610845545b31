#include "glm/warm_start.hpp"

#include "algebra/multiply.hpp"
#include "equations/single.hpp"
#include "gram/accumulate.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kFewestSampledRows = 8192;
constexpr Index kSampledRowsPerFeature = 96;
constexpr Index kSampleGrowth = 8;
// The sample's own optimum is off by more than the square of this.
constexpr double kSampledStep = 0.3;
// A scan's sample is fitted closely, since that takes no pass.
constexpr double kScannedSampleStep = 1e-5;
// The root mean square error from which the largest change of a row makes a final step.
constexpr double kChordGoal = 3e-10;
constexpr int kMostChordSteps = 16;

class Chord {
 public:
  explicit Chord(Newton& newton) : newton_(newton), m_(newton.rows.design.m()) {}

  /// Takes the Hessian at the present point, from about so many rows.
  bool take_hessian(Index count) {
    Newton part = newton_;
    if (count < newton_.rows.design.all().count) part.rows = newton_.rows.thinned(count);
    const auto working = part.working(false, false, Precision::standard);
    const Features& features = newton_.rows.space->design.features();
    const Design& design = *working->sample.rows(features);
    std::optional<Sums<double>> sums;
    if (single_pays(design, runtime())) sums = accumulate_single(design, runtime());
    if (!sums) sums = accumulate<double>(design, design.all(), runtime());
    sums->error = kDoubleNoise;  // Its errors only slow the steps down.
    gram_ = sums->full_xx();
    sums_.emplace(SumsAbout{features, sums->as<Dd>()});
    from_shift_ =
        (sums->mean.head(m_) - newton_.rows.space->standard.shift.cast<Dd>()).cast<double>();
    return sums->unit.isOnes(0);
  }

  /// The sums' products with the target are set to those that give this gradient at this point.
  [[nodiscard]] std::optional<Link> step(const VecDd& gradient) {
    Sums<Dd>& sums = sums_.value().sums;
    const VecD coef = newton_.link.head(m_).cast<double>();
    const VecD explained = product(gram_, coef, runtime());
    const VecD centred = gradient.head(m_).cast<double>() - from_shift_ * gradient[m_].hi;
    if (!centred.allFinite()) return std::nullopt;
    sums.xy = (explained + centred).cast<Dd>();
    sums.yy[0] = 2 * (coef.dot(explained) + sums.weight.hi);
    sums.mean[m_] = newton_.link[m_] + from_shift_.dot(coef) + gradient[m_] / sums.weight;
    Sample sample(sums_.value(), newton_.rows.given->intercept, runtime());
    const Fit fit = newton_.solver->solve(sample, Wanted::coefficients, newton_.lams, 1.0).fit;
    if (!fit.report.dependent.empty()) return std::nullopt;
    return newton_.rows.space->link_of(fit) - newton_.link;
  }

  /// The weighted root mean square of what it does to the rows.
  [[nodiscard]] double size_of(const Link& step) const {
    const VecD coef = step.head(m_).cast<double>();
    const double squares = coef.dot(VecD(product(gram_, coef, runtime())));
    return std::hypot(std::sqrt(std::abs(squares) / sums_.value().sums.weight.hi),
                      step[m_].hi + from_shift_.dot(coef));
  }

 private:
  [[nodiscard]] Runtime& runtime() const { return newton_.rows.runtime(); }

  Newton& newton_;
  Index m_;
  std::optional<SumsAbout> sums_;
  MatD gram_;
  VecD from_shift_;  // To the weighted mean of the features.
};

// In passes that take only the gradient.
double cost_of_hessian(const Design& design, Index count) {
  return (2 + static_cast<double>(design.row_width()) / 48) * static_cast<double>(count) /
         static_cast<double>(design.all().count);
}

void take_chord_steps(Newton& newton, Index sampled) {
  const Design& design = newton.rows.design;
  const Index n = design.all().count;
  // A Hessian is off by its sampling, and by the error of the point at which it is taken.
  const auto rate_with = [&](Index count, double error) {
    return std::max(error, std::sqrt(cells(design.m(), n - count) / cells(count, n)));
  };
  Chord chord(newton);
  if (!chord.take_hessian(sampled)) return;
  double rate = 2 * rate_with(sampled, 0);
  double before = 1;
  Link previous = newton.link;
  for (int count = 0, age = 0; count < kMostChordSteps; ++count, ++age) {
    const std::optional<Link> step = chord.step(newton.rows.gradient(newton.link));
    const double size = step ? chord.size_of(*step) : kNaN;
    if (!(size < before)) {
      newton.link = previous;
      newton.distance = 1;
      return;
    }
    if (age > 0) rate = size / before;
    before = size;
    previous = newton.link;
    newton.link += step.value();
    const double error = size * rate;
    newton.distance = std::sqrt(8 * error);
    if (error < kChordGoal || newton.tuning) return;

    const auto steps_at = [&](double own) {
      return std::ceil(std::log(kChordGoal / error) / std::log(std::clamp(own, 1e-12, 0.9)));
    };
    const Index larger = 2 * kSampleGrowth * sampled > n ? n : kSampleGrowth * sampled;
    const double better = rate_with(larger, error);
    const double with_better = cost_of_hessian(design, larger) + steps_at(better);
    const double after_one_more =
        cost_of_hessian(design, larger) + 1 +
        std::ceil(std::log(kChordGoal / (error * rate)) /
                  std::log(std::clamp(rate_with(larger, error * rate), 1e-12, 0.9)));
    if (with_better >= std::min(steps_at(rate), after_one_more)) continue;
    sampled = larger;
    if (!chord.take_hessian(sampled)) return;
    rate = better;
    age = -1;
  }
}

bool starts_from(const GlmRows& sample, double size, const NullFit& null, Newton& newton) {
  Newton part(sample, *newton.solver);
  part.start(null);
  if (!part.approach(size)) return false;
  newton.link = part.link;
  newton.lams = part.lams;
  newton.last = part.last;
  newton.dispersion = part.dispersion;
  newton.rows.extended = part.rows.extended;
  return true;
}

bool starts_scan(Newton& newton, const NullFit& null) {
  const Scan& scan = *newton.rows.design.scan();
  const GlmRows sample = newton.rows.thinned(scan.sample().count);
  if (!starts_from(sample, kScannedSampleStep, null, newton)) return false;
  newton.distance = scan.sample().count == scan.present() ? kScannedSampleStep : 1;
  if (!newton.rows.extended) newton.hurry(sample);
  return true;
}

}  // namespace

bool warm_start(Newton& newton, const NullFit& null) {
  const Design& design = newton.rows.design;
  if (newton.rows.factors || !design.features().thread_safe()) return false;
  try {
    if (design.scan() != nullptr) return starts_scan(newton, null);
    for (Index count = std::max(kFewestSampledRows, kSampledRowsPerFeature * design.m());
         4 * count <= design.all().count; count *= 4) {
      if (!starts_from(newton.rows.thinned(count), kSampledStep, null, newton)) continue;
      if (!newton.rows.extended) take_chord_steps(newton, count);
      return true;
    }
  } catch (const std::invalid_argument&) {
    // A sample may lack what all the rows have. If they lack it too, they will say so. What a scan
    // has said of its rows, it may not say again.
    if (design.scan() != nullptr && newton.last) throw;
  }
  return false;
}

}  // namespace gramfit::detail
