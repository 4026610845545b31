// With t = log λ, let fᵢ be one minus the filter factor of loading qᵢ, S = rss + Σqᵢ²fᵢ, and ν the
// rows less the flat-prior parameters. Then −2·log evidence = ν·log 2πσ² − Σ log fᵢ + S/σ² + a
// constant. Each variance is given or follows from t, so the search is over t alone. It may have
// several maxima: the slope is scanned over the whole spectrum, and each one is refined and
// compared.
#include "tuning/evidence.hpp"

#include <algorithm>
#include <numbers>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kFineStep = 0.25;  // Each fᵢ takes about 4 in t to turn from 0 to 1.
constexpr double kCoarseStep = 1.5;
constexpr double kFineMargin = 5;
constexpr double kLimitMargin = 40;  // This far out, t is infinite to double precision.
constexpr int kBisections = 48;
constexpr double kTie = 1e-11;

class Evidence {
 public:
  // Variances are kept as logarithms, in the target's unit.
  Evidence(const Spectrum& spectrum, Index target, std::optional<double> log_noise,
           std::optional<double> log_prior)
      : singular_values_(
            spectrum.singular_values.tail(spectrum.singular_values.size() - spectrum.free)),
        squares_(spectrum.loadings.col(target).tail(singular_values_.size()).cwiseAbs2()),
        rss_(spectrum.rss[target]),
        residual_df_(spectrum.residual_df),
        rows_(residual_df_ + static_cast<double>(singular_values_.size())),
        log_noise_(log_noise),
        log_prior_(log_prior) {}

  [[nodiscard]] double rows() const { return rows_; }

  struct Point {
    double t;
    double log_noise;
    double log_prior;
    double cost;  // −2·log evidence, less the constant.
  };

  [[nodiscard]] Point best() const {
    if (log_noise_ && log_prior_) return at(*log_noise_ - *log_prior_);
    if (log_prior_ == -kInfinity) return at(kInfinity);
    if (log_prior_ == kInfinity)
      return {-kInfinity, std::log(rss_ / residual_df_), kInfinity, kInfinity};
    const bool perfect = !log_noise_ && rss_ == 0;
    if (perfect && (residual_df_ > 0 || squares_.sum() == 0)) return without_noise(-kInfinity);
    if (singular_values_.size() == 0)
      return at(log_prior_ ? std::log(rss_ / rows_) - *log_prior_ : kInfinity);

    const auto [lowest, highest] = range();
    Point best = at(log_prior_ ? highest : kInfinity);
    const auto consider = [&](const Point& point) {
      if (point.cost < best.cost - kTie * (1 + rows_)) best = point;
    };
    if (perfect) consider(without_noise(at(lowest).cost));
    const double fine_from = -2 * std::log(singular_values_.maxCoeff()) - kFineMargin;
    const double fine_to = -2 * std::log(singular_values_.minCoeff()) + kFineMargin;
    bool falling = slope(lowest) < 0;
    for (double t = lowest; t < highest;) {
      const double next =
          t + (t > fine_from - kCoarseStep && t < fine_to ? kFineStep : kCoarseStep);
      const bool still_falling = slope(next) < 0;
      if (falling && !still_falling) consider(at(bisect(t, next)));
      falling = still_falling;
      t = next;
    }
    return best;
  }

 private:
  struct Terms {
    double s;
    double s_slope;
    double kept;  // Σ(1 − fᵢ)
  };

  [[nodiscard]] Eigen::ArrayXd odds(double t) const {
    return (singular_values_.array() * std::exp(t / 4) * std::exp(t / 4)).square().min(1e300);
  }

  [[nodiscard]] Terms terms(double t) const {
    const Eigen::ArrayXd ratio = odds(t);
    const Eigen::ArrayXd kept = (1 + ratio).inverse();
    const Eigen::ArrayXd lost = squares_.array() * (ratio * kept);
    return {rss_ + lost.sum(), (lost * kept).sum(), kept.sum()};
  }

  [[nodiscard]] double noise_at(double t, double s) const {
    if (log_noise_) return *log_noise_;
    return log_prior_ && std::isfinite(t) ? t + *log_prior_ : std::log(s / rows_);
  }

  [[nodiscard]] double slope(double t) const {
    const Terms sums = terms(t);
    const double precision = std::exp(-noise_at(t, sums.s));
    return sums.s_slope * precision - sums.kept + (log_prior_ ? rows_ - sums.s * precision : 0.0);
  }

  [[nodiscard]] Point at(double t) const {
    const double s = terms(t).s;
    const double log_noise = noise_at(t, s);
    const double log_prior = log_prior_.value_or(log_noise - t);
    if (log_noise == -kInfinity) return {t, log_noise, log_prior, -kInfinity};
    double cost = rows_ * (std::log(2 * std::numbers::pi) + log_noise) + s * std::exp(-log_noise);
    for (const double singular_values : singular_values_) {
      const double log_odds = t + 2 * std::log(singular_values);
      cost += std::max(0.0, -log_odds) + std::log1p(std::exp(-std::abs(log_odds)));
    }
    return {t, log_noise, log_prior, cost};
  }

  // The limit of a perfect fit, where the prior's variance is that of the coefficients.
  [[nodiscard]] Point without_noise(double cost) const {
    const double norm = safe_norm(squares_.cwiseSqrt().cwiseProduct(singular_values_));
    const double fitted =
        norm > 0 ? 2 * std::log(norm) - std::log(singular_values_.size()) : -kInfinity;
    const double log_prior = log_prior_.value_or(fitted);
    return {log_prior > -kInfinity ? -kInfinity : kInfinity, -kInfinity, log_prior, cost};
  }

  // Beyond these the slope keeps its sign.
  [[nodiscard]] std::pair<double, double> range() const {
    const double strongest = -2 * std::log(singular_values_.maxCoeff());
    const double total = std::log(rss_ + squares_.sum());
    const double noise = log_noise_.value_or(std::log(rss_ / rows_));
    double lowest = strongest;
    double highest = -2 * std::log(singular_values_.minCoeff());
    const double prior = log_prior_.value_or(kNaN);
    for (const double landmark : {strongest + noise - total, noise - prior, total - prior}) {
      if (!std::isfinite(landmark)) continue;
      lowest = std::min(lowest, landmark);
      highest = std::max(highest, landmark);
    }
    return {lowest - kLimitMargin, highest + kLimitMargin};
  }

  [[nodiscard]] double bisect(double low, double high) const {
    for (int i = 0; i < kBisections; ++i) {
      const double middle = (low + high) / 2;
      (slope(middle) < 0 ? low : high) = middle;
    }
    return low;
  }

  VecD singular_values_;
  VecD squares_;
  double rss_;
  double residual_df_;
  double rows_;
  std::optional<double> log_noise_;
  std::optional<double> log_prior_;
};

}  // namespace

Hyperparameters maximise_evidence(const Problem& problem, const Spectrum& spectrum, Index target,
                                  std::optional<double> noise_var,
                                  std::optional<double> prior_var) {
  const double log_unit = std::log(spectrum.moments.unit[spectrum.m() + target]);
  const auto in_unit = [&](std::optional<double> variance) {
    return variance ? std::optional(std::log(*variance) - 2 * log_unit) : std::nullopt;
  };
  const Evidence evidence(spectrum, target, in_unit(noise_var), in_unit(prior_var));
  if (!noise_var &&
      (evidence.rows() <= 0 || (prior_var == kInfinity && spectrum.residual_df <= 0))) {
    refuse("noise_var cannot be estimated from ", spectrum.moments.count,
           " rows, which the flat prior fits exactly; give noise_var, or more rows");
  }
  const Evidence::Point best = evidence.best();
  const double constant = spectrum.moments.log_weight + spectrum.log_free_volume -
                          problem.absorbed.log_det -
                          (problem.intercept ? std::log(spectrum.moments.weight.hi) : 0.0);
  const double lam = noise_var && prior_var ? *noise_var / *prior_var : std::exp(best.t);
  if (std::isfinite(best.t) && !(lam > 0 && lam < kInfinity)) {
    refuse("noise_var / prior_var is out of range; rescale X to between 1e-150 and 1e150");
  }
  return {std::exp(best.log_noise / 2 + log_unit), std::exp(best.log_prior / 2 + log_unit), lam,
          (constant - best.cost) / 2 - evidence.rows() * log_unit};
}

}  // namespace gramfit::detail
