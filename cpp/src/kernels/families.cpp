// The likelihoods of generalized linear models. Each family gives, for a row of weight 1 with the
// linear predictor η, half its deviance and the derivatives of that by η.
#include "kernels/exponential.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

// Powers of the mean stop here, where no product overflows or becomes subnormal. A row that gets so
// far is either fitted perfectly, or so badly that the step is cut back.
constexpr double kLargestExponent = 340;
// The curvature is kept above these, which bounds the working response. The slope is left as it is,
// so the optimum does not move.
constexpr double kLeastCurvature = 1e-150;
constexpr double kLeastCurvaturePerScore = 1e-12;
// A change of η is that of a weight, relatively. Only far out may its rounding excuse a larger one.
constexpr double kPerLink = 1e-3;

struct Slope {
  Vec score;     // Minus the first derivative.
  Vec observed;  // The second.
  Vec expected;  // Its mean over y.
  Vec skew;      // The third over the second.
};

GRAMFIT_INLINE Vec larger(Vec a, Vec b) { return a < b ? b : a; }
GRAMFIT_INLINE Vec magnitude(Vec x) { return larger(x, -x); }
GRAMFIT_INLINE Vec bounded_exponential(Vec x) {
  return exponential(clamped(x, -kLargestExponent, kLargestExponent));
}
GRAMFIT_INLINE Vec safe_expm1(Vec x) { return exponential_less_one(clamped(x, -708, 708)); }

// y is the share of successes, whose probability is 1/(1 + exp(−η)).
struct Binomial {
  [[nodiscard]] GRAMFIT_INLINE static Slope slope(Vec eta, Vec y) {
    const Vec odds = bounded_exponential(-magnitude(eta));
    const Vec likely = 1.0 / (1.0 + odds);
    const Vec unlikely = odds * likely;
    const Vec success = eta < 0 ? unlikely : likely;
    const Vec failure = eta < 0 ? likely : unlikely;
    return {y * failure - (1.0 - y) * success, likely * unlikely, likely * unlikely,
            failure - success};
  }

  [[nodiscard]] GRAMFIT_INLINE static Vec half_deviance(Vec eta, Vec y) {
    const Vec odds = bounded_exponential(-magnitude(eta));
    const Vec sum = 1.0 + odds;
    const Vec shared = logarithm(sum) + (odds - (sum - 1.0)) / sum;
    const Vec of_success = shared + larger(-eta, Vec{});
    const Vec of_failure = shared + larger(eta, Vec{});
    const Bits inside = (y > 0) & (y < 1);
    const Vec whole = y == 0 ? of_failure : of_success;
    if (sum_lanes(inside ? splat(1.0) : Vec{}) == 0) return whole;
    // In the logarithms of fitted over observed shares, nothing cancels where the two are close.
    const Vec share = inside ? y : splat(0.5);
    const Vec up = -of_success - logarithm(share);
    const Vec down = -of_failure - logarithm(1.0 - share);
    return inside ? y * (safe_expm1(up) - up) + (1.0 - y) * (safe_expm1(down) - down) : whole;
  }

  /// The way in which η can go on for ever and only fit the row better: 1, −1, or 0 for neither.
  [[nodiscard]] GRAMFIT_INLINE static Vec side(Vec y) {
    return y == 0 ? splat(-1.0) : y == 1 ? splat(1.0) : Vec{};
  }
};

// The mean is μ = exp(η), and the variance is in proportion to μ^power.
struct PowerVariance {
  double power;

  [[nodiscard]] GRAMFIT_INLINE Slope slope(Vec eta, Vec y) const {
    const double rise = 2 - power;
    const double fall = power - 1;
    const Vec fitted = rise == 0 ? splat(1.0) : bounded_exponential(rise * eta);
    const Vec seen = fall == 0 ? y : y * bounded_exponential(-fall * eta);
    const Vec observed = rise * fitted + fall * seen;
    return {seen - fitted, observed, fitted,
            (rise * rise * fitted - fall * fall * seen) / larger(observed, splat(kLeastCurvature))};
  }

  [[nodiscard]] GRAMFIT_INLINE Vec half_deviance(Vec eta, Vec y) const {
    const double rise = 2 - power;
    const Vec log_y = logarithm(y > 0 ? y : splat(1.0));
    const Vec t = eta - log_y;
    const Vec scale = power == 1 ? y : rise == 0 ? splat(1.0) : bounded_exponential(rise * log_y);
    const Vec at_zero = rise == 0 ? Vec{} : exponential(clamped(rise * eta, -708, 708)) / rise;
    return y > 0 ? scale * (growth(rise, t) - growth(1 - power, t)) : at_zero;
  }

  [[nodiscard]] GRAMFIT_INLINE static Vec side(Vec y) { return y == 0 ? splat(-1.0) : Vec{}; }

  // The integral of exp(rate·x) from 0 to t.
  GRAMFIT_INLINE static Vec growth(double rate, Vec t) {
    return rate == 0 ? t : safe_expm1(rate * t) * (1 / rate);
  }
};

// Calls visit(family, i, η, y, weights) for each vector of rows. An absent row has η = 0.
template <class Visitor>
GRAMFIT_INLINE void for_each_vector(const FamilyRows rows, Visitor visit) {
  const auto run = [&](auto family) {
    for (Index i = 0; i < rows.count; i += kLanes) {
      const Vec weights = load(rows.weights + i);
      const Vec eta = load(rows.link + i) + load(rows.offset + i);
      visit(family, i, weights != 0 ? eta : Vec{}, load(rows.y + i), weights);
    }
  };
  if (rows.logit) return run(Binomial{});
  run(PowerVariance{rows.power});
}

void derivatives(const FamilyRows& rows, bool expected, double* score, double* curvature,
                 double* skew) {
  for_each_vector(rows, [=](auto family, Index i, Vec eta, Vec y, Vec weights) {
    const Slope slope = family.slope(eta, y);
    const Vec least =
        larger(magnitude(slope.score) * kLeastCurvaturePerScore, splat(kLeastCurvature));
    store(score + i, weights * slope.score);
    store(curvature + i, weights * larger(expected ? slope.expected : slope.observed, least));
    if (skew != nullptr) store(skew + i, slope.skew);
  });
}

double deviances(const FamilyRows& rows, double* out) {
  Vec sum{};
  for_each_vector(rows, [&](auto family, Index i, Vec eta, Vec y, Vec weights) {
    const Vec each = 2.0 * weights * family.half_deviance(eta, y);
    store(out + i, each);
    sum += each;
  });
  return sum_lanes(sum);
}

double pearson(const FamilyRows& rows) {
  Vec sum{};
  for_each_vector(rows, [&](auto family, Index, Vec eta, Vec y, Vec weights) {
    const Slope slope = family.slope(eta, y);
    sum += weights * (slope.score / slope.expected * slope.score);
  });
  return sum_lanes(sum);
}

void widen_movement(const FamilyRows& rows, const double* step, double* toward,
                    Movement& movement) {
  Vec most_toward{};
  Vec most_against{};
  Vec most_relative{};
  for_each_vector(rows, [&](auto family, Index i, Vec eta, Vec y, Vec weights) {
    const Vec change = weights != 0 ? load(step + i) : Vec{};
    const Vec side = family.side(y);
    store(toward + i, side * change);
    most_toward = larger(most_toward, side * change);
    most_against = larger(most_against, side == 0 ? magnitude(change) : -side * change);
    most_relative = larger(most_relative, magnitude(change) / (1.0 + magnitude(eta) * kPerLink));
  });
  const auto raise = [](double& most, Vec values) {
    for (int lane = 0; lane < kLanes; ++lane) most = values[lane] > most ? values[lane] : most;
  };
  raise(movement.toward, most_toward);
  raise(movement.against, most_against);
  raise(movement.relative, most_relative);
}

void means(bool logit, double* values, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    const Vec eta = load(values + i);
    // As a square, the result reaches both 0 and infinity.
    const Vec root = exponential(clamped(logit ? -magnitude(eta) : eta, -800, 800) * 0.5);
    const Vec value = root * root;
    store(values + i, logit ? (eta < 0 ? value : splat(1.0)) / (1.0 + value) : value);
  }
}

}  // namespace

constinit const FamilyKernels kFamilies{derivatives, deviances, pearson, widen_movement, means};

}  // namespace gramfit::detail::GRAMFIT_ISA
