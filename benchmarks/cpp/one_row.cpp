// One row of a loaded fit of ten numbers, two smooths and a category, beside a loop written by hand
// for that model.
#include <array>
#include <cmath>
#include <cstdio>
#include <gramfit/gramfit.hpp>
#include <random>
#include <unordered_map>

#include "timing.hpp"

namespace {

using gramfit::Basis;
using gramfit::Index;

constexpr Index kRows = 2000;
constexpr int kNumbers = 10;
constexpr int kSplines = 20;
constexpr int kCities = 30;
constexpr int kEntries = kNumbers + 2 * 4 + 1;

struct Row {
  std::array<double, kNumbers + 2> x;
  std::string city;
};

// The smooths are cubic, on equal cells from 0 to 1.
struct ByHand {
  template <class Visitor>
  void for_each_feature(const Row& row, Visitor visit) const {
    for (int j = 0; j < kNumbers; ++j) visit(j, row.x[j]);
    for (int s = 0; s < 2; ++s) {
      const double place = row.x[kNumbers + s] * (kSplines - 3);
      const int cell = std::clamp(static_cast<int>(place), 0, kSplines - 4);
      const double t = place - cell;
      const double u = 1 - t;
      const int first = kNumbers + s * kSplines + cell;
      visit(first, u * u * u * (1.0 / 6));
      visit(first + 1, (t * t * (3 * t - 6) + 4) * (1.0 / 6));
      visit(first + 2, (u * u * (3 * u - 6) + 4) * (1.0 / 6));
      visit(first + 3, t * t * t * (1.0 / 6));
    }
    visit(cities.at(row.city), 1.0);
  }

  [[nodiscard]] double value(const Row& row) const {
    double sum = fit.intercept[0];
    for_each_feature(row, [&](int j, double feature) { sum += feature * fit.coef(j); });
    return sum;
  }

  [[nodiscard]] double deviation(const Row& row) const {
    std::array<std::pair<int, double>, kEntries> entries;
    auto* next = entries.data();
    for_each_feature(row, [&](int j, double feature) { *next++ = {j, feature}; });
    double sum = constant;
    for (const auto& [i, a] : entries) {
      double inner = 2 * with_intercept(i);
      for (const auto& [j, b] : entries) inner += cov(i, j) * b;
      sum += a * inner;
    }
    return std::sqrt(sum);
  }

  const gramfit::AdditiveFit& fit;
  std::unordered_map<std::string, int> cities;
  gramfit::Matrix cov = fit.cov();
  gramfit::Matrix with_intercept = fit.intercept_cov();
  double constant = std::pow(fit.intercept_standard_error()[0], 2) + fit.noise_var[0];
};

// Returns whether the two agree.
template <class Ours, class Theirs>
bool compare(const char* job, const std::vector<Row>& rows, Ours ours, Theirs theirs) {
  const auto time = [&](auto predict, double& sum) {
    return 1e9 / kRows * best_time([&] {
             sum = 0;
             for (const Row& row : rows) sum += predict(row);
           });
  };
  double found = 0;
  double expected = 0;
  const double own = time(ours, found);
  const double by_hand = time(theirs, expected);
  std::printf("| %s | %.0f | %.0f | **%.2f×** |\n", job, own, by_hand, by_hand / own);
  return std::abs(found - expected) < 1e-9 * std::abs(expected);
}

}  // namespace

int main() try {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run has the same data.
  std::uniform_real_distribution<double> uniform;
  gramfit::Matrix values(kRows, kNumbers + 3);
  gramfit::Matrix y(kRows, 1);
  gramfit::Data x = gramfit::view(values);
  std::unordered_map<std::string, int> cities;
  for (int c = 0; c < kCities; ++c) {
    const std::string name = "city " + std::to_string(10 + c);
    cities[name] = kNumbers + 2 * kSplines + c;
    x.dictionaries[kNumbers + 2].levels.emplace_back(name);
  }
  std::vector<Row> rows(kRows);
  for (Index i = 0; i < kRows; ++i) {
    for (int j = 0; j < kNumbers + 2; ++j)
      y(i) += std::sin(9 * (values(i, j) = rows[i].x[j] = uniform(random)));
    const auto city = static_cast<int>(random() % kCities);
    values(i, kNumbers + 2) = city;
    rows[i].city = "city " + std::to_string(10 + city);
  }
  const Basis basis = Basis::linear().on({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}) +
                      Basis::smooth(kSplines, 3, 2, {}, std::pair(0.0, 1.0)).on({10, 11}) +
                      Basis::categorical().on({12});
  const gramfit::LoadedFit fit = gramfit::from_bytes(
      gramfit::to_bytes(gramfit::additive(x, gramfit::view(y), {}, {.basis = basis})));
  const ByHand by_hand{fit.as<gramfit::AdditiveFit>(), cities};

  std::array<gramfit::Cell, kNumbers + 3> cells;
  const auto predict = [&](const Row& row, const gramfit::RowOptions& options) {
    std::ranges::copy(row.x, cells.begin());
    cells.back() = row.city;
    return fit.predict_row(cells, options);
  };
  std::puts("| one row, in ns | gramfit | by hand | ratio |\n|---|---|---|---|");
  const bool values_agree = compare(
      "the prediction", rows, [&](const Row& row) { return predict(row, {}).value; },
      [&](const Row& row) { return by_hand.value(row); });
  const bool bands_agree = compare(
      "with its band", rows,
      [&](const Row& row) {
        const gramfit::Prediction found = predict(row, {.band = gramfit::Band::observation});
        return found.value + found.deviation;
      },
      [&](const Row& row) { return by_hand.value(row) + by_hand.deviation(row); });
  return values_agree && bands_agree ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
