#include "glm/likelihood.hpp"

#include <numbers>

#include "results/distributions.hpp"

namespace gramfit::detail {
namespace {

// From here Stirling's series has all its digits.
constexpr Index kFewestForStirling = 40;

// log x! − x·log x + x, which is all that a saturated count has beside terms that cancel.
double stirling_rest(double x) {
  if (x == 0) return 0;
  if (x < kFewestForStirling) return log_gamma(x + 1) - x * std::log(x) + x;
  const double r = 1 / (x * x);
  return std::log(2 * std::numbers::pi * x) / 2 +
         (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / x;
}

}  // namespace

double log_likelihood(const Observations& observations, double deviance, Runtime& runtime) {
  using Kind = Family::Kind;
  const Family family = observations.response.family;
  if (family.kind == Kind::tweedie && family.power < 2) return kNaN;
  if (!observations.response.classes.empty()) return -deviance / 2;
  std::array<double, kFewestForStirling> of_counts{};
  for (Index k = 1; k < kFewestForStirling; ++k)
    of_counts[k] =
        of_counts[k - 1] + 1 +
        (k > 1 ? static_cast<double>(k - 1) * std::log1p(-1 / static_cast<double>(k)) : 0.0);
  const auto rest = [&](double x) {
    const Index whole = x < kFewestForStirling ? static_cast<Index>(x) : 0;
    return x == static_cast<double>(whole) ? of_counts[whole] : stirling_rest(x);
  };
  const VecD sums = observations.sum(2, runtime, [&](const Observed& seen, double* out) {
    double saturated = 0;
    double total = 0;
    for (Index i = 0; i < seen.count; ++i) {
      const double weight = seen.weights[i];
      const double y = seen.y[i];
      total += weight;
      saturated += family.kind == Kind::binomial
                       ? rest(weight) - rest(weight * y) - rest(weight * (1 - y))
                   : family.kind == Kind::poisson ? -weight * rest(y)
                                                  : -weight * std::log(y);
    }
    out[0] += saturated;
    out[1] += total;
  });
  if (!family.has_dispersion()) return sums[0] - deviance / 2;
  const double shape = sums[1] / deviance;
  if (shape == kInfinity) return kInfinity;
  return sums[0] + sums[1] * (std::log(shape) - stirling_rest(shape) - 0.5);
}

}  // namespace gramfit::detail
