#include "results/distributions.hpp"

#include <numbers>

#include "algebra/dense.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The series below take about the root of the degrees of freedom in steps.
constexpr double kMostDf = 1e12;

// log Γ(a + b) − log Γ(a), by Stirling's series. The two logarithms themselves would cancel.
double log_gamma_gain(double a, double b) {
  double steps = 0;
  while (std::min(a, a + b) < 40) {
    steps -= std::log1p(b / a);
    a += 1;
  }
  const auto rest = [](double x) {
    const double r = 1 / (x * x);
    return (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / x;
  };
  return steps + (a - 0.5) * std::log1p(b / a) + b * (std::log(a + b) - 1) + rest(a + b) - rest(a);
}

// The continued fraction of the incomplete beta function (DLMF 8.17.22), from the bottom up.
double beta_fraction(double a, double b, double x) {
  double tail = 1;
  for (int i = 50 + static_cast<int>(3 * std::sqrt(a + b)); i >= 0; --i) {
    const double even = (i + 1) * (b - i - 1) * x / ((a + 2 * i + 1) * (a + 2 * i + 2));
    const double odd = -(a + i) * (a + b + i) * x / ((a + 2 * i) * (a + 2 * i + 1));
    tail = 1 + odd / (1 + even / tail);
  }
  return 1 / (a * tail);
}

}  // namespace

double log_gamma(double x) { return log_gamma_gain(2, x) - std::log(x) - std::log1p(x); }

// The series and the continued fraction of the incomplete gamma function (DLMF 8.7.1 and 8.9.2).
double chi_square_tail(double statistic, double df) {
  if (std::isnan(statistic) || !(df > 0 && df < kMostDf)) return kNaN;
  if (statistic == kInfinity) return 0;
  const double a = df / 2;
  const double x = std::max(0.0, statistic / 2);
  const double front = std::exp(a * std::log(x) - x - log_gamma(a));
  const bool series = x < a + 1;
  double tail = series ? 1 : x;
  for (int i = 100 + static_cast<int>(10 * std::sqrt(a)); i > 0; --i)
    tail = series ? 1 + tail * x / (a + i) : x + (i - a) / (1 + i / tail);
  return series ? 1 - front * tail / a : front / tail;
}

double two_sided(double t, double df) {
  if (std::isnan(t) || !(df > 0)) return kNaN;
  if (std::isinf(t * t)) return 0;
  if (df > 1e6) {  // A normal with the first correction, which leaves an error of order 1/df².
    return std::erfc(std::abs(t) * (1 - 0.25 / df) / std::sqrt(2 + t * t / df));
  }
  const double a = df / 2;
  const double y = t * t / (df + t * t);
  const double front = std::exp(log_gamma_gain(a, 0.5) - a * std::log1p(t * t / df)) *
                       std::sqrt(y / std::numbers::pi);
  if (y > 1.5 / (a + 2.5)) return front * beta_fraction(a, 0.5, df / (df + t * t));
  return 1 - front * beta_fraction(0.5, a, y);
}

double critical_value(double level, double df) {
  if (!(level > 0 && level < 1)) refuse("level is ", level, "; it must be between 0 and 1");
  if (!(df > 0)) return kNaN;
  double low = 0;
  double high = 1;
  while (two_sided(high, df) > 1 - level) high *= 2;
  for (int i = 0; i < 64; ++i) {
    const double middle = (low + high) / 2;
    (two_sided(middle, df) > 1 - level ? low : high) = middle;
  }
  return high;
}

double f_tail(double f, double df_tested, double df_resid) {
  if (std::isnan(f) || !(df_resid > 0 && df_tested > 0 && df_tested < kMostDf)) return kNaN;
  if (f == kInfinity) return 0;
  if (df_resid >= kMostDf) return chi_square_tail(f * df_tested, df_tested);
  const double a = df_resid / 2;
  const double b = df_tested / 2;
  const double odds = f * df_tested / df_resid;
  const double log_front =
      log_gamma_gain(a, b) - log_gamma(b) - a * std::log1p(odds) - b * std::log1p(1 / odds);
  const double y = odds / (1 + odds);
  if (y > (b + 1) / (a + b + 2)) return std::exp(log_front) * beta_fraction(a, b, 1 / (1 + odds));
  return 1 - std::exp(log_front) * beta_fraction(b, a, y);
}

}  // namespace gramfit::detail
