// Sample j of each moon uses draws 2j and 2j + 1 of that moon's stream. Since the samples are
// independent, shuffling only has to choose which rows go to which moon.
#include <algorithm>
#include <array>
#include <cmath>
#include <gramfit/halfmoon.hpp>
#include <random>

#include "kernels/circle.hpp"
#include "runtime/random.hpp"
#include "runtime/refuse.hpp"
#include "runtime/runtime.hpp"

namespace gramfit {
namespace {

using detail::RandomStream;
using detail::refuse;

constexpr Index kBatch = 256;
constexpr Index kTaskRows = 64 * kBatch;
constexpr double kCyclesPerRow = 40;

void check(Index n, const MoonOptions& options) {
  if (n < 1) refuse("n is ", n, "; ask for at least one sample");
  if (!(options.radius > 0 && options.radius < 1e300))
    refuse("radius is ", options.radius, "; it must be positive and finite");
  if (!(options.width >= 0 && options.width <= 2 * options.radius)) {
    refuse("width is ", options.width, "; it must be from 0 to twice the radius, ",
           2 * options.radius);
  }
  if (!(std::abs(options.distance) < 1e300))
    refuse("distance is ", options.distance, "; it must be finite");
}

// Each row joins the upper moon with the chance that leaves every order equally likely. Returns the
// upper rows before each task.
std::vector<Index> draw_labels(std::span<double> t, bool shuffle, const RandomStream& stream,
                               detail::Runtime& runtime) {
  const Index n = std::ssize(t);
  std::vector<Index> before;
  Index upper = 0;
  for (Index i = 0; i < n; ++i) {
    if (i % kTaskRows == 0) {
      runtime.poll();
      before.push_back(upper);
    }
    const auto passed =
        static_cast<Index>(shuffle ? stream.uniform(i) * static_cast<double>(n - i) : 0);
    const Index joins = passed < (n + 1) / 2 - upper ? 1 : 0;
    upper += joins;
    t[i] = static_cast<double>(2 * joins - 1);
  }
  return before;
}

void draw_points(const double* t, Index rows, std::array<Index, 2>& drawn,
                 const std::array<RandomStream, 2>& streams, const MoonOptions& options,
                 double* x) {
  // Copies, so that the compiler knows that writing to x does not change them.
  const double radius = options.radius;
  const double width = options.width;
  const double distance = options.distance;
  std::array<double, kBatch> radial{};
  std::array<double, kBatch> angular{};
  for (Index i = 0; i < rows; ++i) {
    const std::size_t moon = t[i] < 0 ? 1 : 0;
    radial[i] = streams[moon].uniform(2 * drawn[moon]);
    angular[i] = streams[moon].uniform(2 * drawn[moon]++ + 1);
  }
  for (Index i = 0; i < rows; ++i) {
    const double rho = radius + width * (radial[i] - 0.5);
    const auto [sin, cos] = detail::on_circle(angular[i] / 2);
    x[2 * i] = rho * cos + radius * (0.5 - 0.5 * t[i]);
    x[2 * i + 1] = t[i] * (rho * sin + distance / 2);
  }
}

}  // namespace

void halfmoon_into(std::span<double> x, std::span<double> t, const MoonOptions& options) {
  const Index n = std::ssize(t);
  check(n, options);
  detail::require_size(x.size(), n, 2);
  std::uint64_t seed = options.seed.value_or(0);
  if (!options.seed) {
    std::random_device device;
    seed = std::uniform_int_distribution<std::uint64_t>()(device);
  }
  const std::array streams{RandomStream(seed, 0), RandomStream(seed, 1)};
  detail::Runtime runtime(0, &options.cancel);
  const std::vector<Index> before = draw_labels(t, options.shuffle, RandomStream(seed, 2), runtime);
  const Index tasks = std::ssize(before);
  runtime.for_each(
      tasks, runtime.threads_for(tasks, kCyclesPerRow * static_cast<double>(n)),
      [&](Index task, int) {
        std::array drawn{before[task], task * kTaskRows - before[task]};
        for (Index i = task * kTaskRows; i < std::min(n, (task + 1) * kTaskRows); i += kBatch) {
          draw_points(&t[i], std::min(kBatch, n - i), drawn, streams, options, &x[2 * i]);
        }
      });
}

Moons halfmoon(Index n, const MoonOptions& options) {
  check(n, options);
  Moons moons{Matrix(n, 2), Matrix(n, 1)};
  halfmoon_into({moons.x.data(), moons.x.size()}, {moons.t.data(), moons.t.size()}, options);
  return moons;
}

std::vector<double> decision_line(const Fit& fit, std::span<const double> x1) {
  const detail::Layout& layout = fit.predictor.layout;
  const Index m = fit.coef.rows();
  // Any basis will do whose features are x₁ and x₂, and perhaps the ones.
  std::vector<std::string> inputs(layout.inputs);
  for (Index j = 0; j < layout.inputs; ++j) inputs[j] = detail::join("x", j);
  const std::vector<std::string> names = fit.feature_names(inputs);
  const auto place = [&](const char* name) {
    return std::ranges::find(names, name) - names.begin();
  };
  const Index ones = place(layout.inputs == 3 && !fit.predictor.has_intercept ? "x2" : "1");
  const bool linear = place("x0") < m && place("x1") < m && m == (ones < m ? 3 : 2) &&
                      layout.inputs <= m && (layout.inputs == 2 || !fit.predictor.has_intercept);
  if (!linear || fit.coef.cols() != 1) {
    refuse("decision_line got a fit of ", fit.coef.cols(), " targets on ", m,
           " features; it needs a linear fit of one "
           "target on two columns, or on three with no intercept, the third being the ones");
  }
  const double slope = fit.coef(place("x0"));
  const double rise = fit.coef(place("x1"));
  if (rise == 0)
    refuse("the coefficient of the second column is 0, so the boundary is not a function of x1");
  const double offset = fit.intercept.at(0) + (ones < m ? fit.coef(ones) : 0.0);
  std::vector<double> x2(x1.size());
  std::ranges::transform(x1, x2.begin(), [&](double x) { return -(slope * x + offset) / rise; });
  return x2;
}

}  // namespace gramfit
