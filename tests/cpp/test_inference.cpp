// Robust errors and absorbed effects.
#include <cmath>

#include "problem.hpp"

namespace {

using gramfit::Errors;
using gramfit::Index;

// Each firm has x = −1, −1, 1, 1 and residuals −1, 1, 1, −1, which no firm, year or slope explains,
// since they change sign from one firm to the next.
struct Panel {
  static constexpr Index kFirms = 10'000;

  Panel() {
    for (Index i = 0; i < 4 * kFirms; ++i) {
      firm.push_back(i / 4);
      year.push_back(i % 4);
      const double sign = firm[i] % 2 == 0 ? 1 : -1;
      x.push_back(sign * (year[i] < 2 ? -1 : 1));
      plain.push_back(3 * x[i] + sign * (year[i] % 3 == 0 ? -1 : 1));
      t.push_back(plain[i] + static_cast<double>(firm[i] % 7 + 10 * year[i]));
    }
  }

  std::vector<Index> firm;
  std::vector<Index> year;
  std::vector<double> x;
  std::vector<double> plain;
  std::vector<double> t;
};

}  // namespace

BOOST_AUTO_TEST_CASE(robust_errors_of_equal_residuals_have_closed_forms) {
  const Panel data;
  const double n = 4 * Panel::kFirms;
  const auto variance = [&](const gramfit::Inference& inference) {
    return gramfit::least_squares(gramfit::view(data.x), gramfit::view(data.plain),
                                  {.inference = inference})
        .cov()(0);
  };
  BOOST_TEST(variance({.errors = Errors::hc0}) == near(1 / n));
  BOOST_TEST(variance({.errors = Errors::hc3}) == near(1 / n / std::pow(1 - 2 / n, 2)));
  // The scores are 1, −1, 1, −1, and so on. With one lag only the two ends are left.
  BOOST_TEST(variance({.errors = Errors::newey_west, .lags = 1}) == near(1 / n / (n - 2), 1e-9));
  BOOST_TEST(variance({.errors = Errors::clustered, .clusters = {gramfit::view(data.year)}}) ==
             near(0.25 * (n - 1) / (n - 2) * 4 / 3));
}

BOOST_AUTO_TEST_CASE(two_factors_are_absorbed_and_added_to_predictions) {
  const Panel data;
  const std::vector<gramfit::Data> factors{gramfit::view(data.firm), gramfit::view(data.year)};
  const gramfit::LeastSquaresFit fit = gramfit::least_squares(
      gramfit::view(data.x), gramfit::view(data.t), {.inference = {.absorb = factors}});
  BOOST_TEST(fit.coef(0) == near(3));
  BOOST_TEST(fit.df_resid == 3.0 * Panel::kFirms - 4);
  BOOST_TEST(fit.within_r2[0] == near(0.9));
  BOOST_TEST(fit.absorbed[1].effects(3) == near(15, 1e-10));
  BOOST_TEST(fit.predict_with_effects(gramfit::view(data.x), factors)(5) == near(14, 1e-10));
  BOOST_TEST(fit.overall_test().statistic[0] == near(9 * fit.df_resid, 1e-10));
}

// The slope is Σx·t / (Σx² + λ), with Σx² = n and Σx·t = 3n once the effects are off.
BOOST_AUTO_TEST_CASE(a_penalised_fit_absorbs_effects_and_no_such_fit_gives_bands) {
  const Panel data;
  const double n = 4.0 * Panel::kFirms;
  const gramfit::Data x = gramfit::view(data.x);
  const gramfit::Data t = gramfit::view(data.t);
  const gramfit::Options options{
      .inference = {.absorb = {gramfit::view(data.firm), gramfit::view(data.year)}}};
  BOOST_TEST(gramfit::ridge(x, t, n, options).coef(0) == near(1.5));
  BOOST_TEST(gramfit::lasso(x, t, n, 1.0, options).coef(0) == near(2));
  check_refused("absorbed",
                [&] { return gramfit::least_squares(x, t, options).predict_interval(x); });
  check_refused("absorbed", [&] { return gramfit::bayes(x, t, {}, options).predict_std(x); });
}

// The feature is the sum of x and the residual, and x is its instrument. Those two
// are orthogonal and of equal norm, so the first stage's F is its degrees of freedom.
BOOST_AUTO_TEST_CASE(an_instrument_recovers_the_slope_of_a_feature_that_holds_the_noise) {
  const Panel data;
  const Index n = 4 * Panel::kFirms;
  gramfit::Matrix x(n, 2);
  for (Index i = 0; i < n; ++i) {
    x(i, 0) = data.plain[i] - 2 * data.x[i];
    x(i, 1) = data.x[i];
  }
  const gramfit::Basis linear = gramfit::Basis::linear();
  const gramfit::IvFit fit =
      gramfit::iv(gramfit::view(x), gramfit::view(data.plain), linear.on({0}), linear.on({1}));
  BOOST_TEST(fit.coef(0) == near(3));
  BOOST_TEST(fit.cov()(0) == near(4.0 / (n - 2)));
  BOOST_TEST(fit.first_stage_f[0] == near(n - 2));
  const auto set = fit.anderson_rubin();
  BOOST_TEST((set.size() == 1 && set[0].first < 3 && 3 < set[0].second));
  BOOST_CHECK_THROW(
      gramfit::iv(gramfit::view(x), gramfit::view(data.plain), linear.on({0}), linear.on({0})),
      std::invalid_argument);
}

// The residuals are orthogonal to each firm's trend, so leaving out a firm changes nothing.
BOOST_AUTO_TEST_CASE(each_firm_has_a_trend_of_its_own) {
  Panel data;
  for (std::size_t i = 0; i < data.t.size(); ++i)
    data.t[i] += static_cast<double>(data.firm[i] % 5 * data.year[i]);
  const gramfit::Data firm = gramfit::view(data.firm);
  const gramfit::Options options{.inference = {.errors = Errors::jackknife,
                                               .clusters = {firm},
                                               .absorb = {firm},
                                               .slopes = {{firm, gramfit::view(data.year)}}}};
  const gramfit::LeastSquaresFit fit =
      gramfit::least_squares(gramfit::view(data.x), gramfit::view(data.t), options);
  BOOST_TEST(fit.coef(0) == near(3));
  BOOST_TEST(fit.df_resid == 2.0 * Panel::kFirms - 1);
  BOOST_TEST(fit.absorbed_slopes[0].slopes(7) == near(12));
  BOOST_TEST(fit.predict_with_effects(gramfit::view(data.x), {firm}, options)(5) == near(15));
  BOOST_TEST(std::isnan(fit.cov()(0)));
}
