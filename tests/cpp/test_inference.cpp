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
