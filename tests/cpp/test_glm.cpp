// Generalized linear models.
#include <cmath>

#include "problem.hpp"

// With a coefficient for each group, the fitted means are the groups' own.
BOOST_AUTO_TEST_CASE(a_saturated_model_has_the_means_of_its_groups) {
  using gramfit::Family;
  const std::vector<double> x{0, 0, 1, 1};
  const std::vector<double> y{0.1, 0.3, 0.5, 0.7};
  for (const Family family :
       {Family::binomial(), Family::poisson(), Family::gamma(), Family::tweedie(1.5)}) {
    const gramfit::GlmFit fit = gramfit::glm(gramfit::view(x), gramfit::view(y), family);
    BOOST_TEST(fit.converged);
    BOOST_TEST(fit.coef(0) == near(std::log(family.kind == Family::Kind::binomial ? 6 : 3), 1e-9));
    BOOST_TEST(fit.predict(gramfit::view(x))(3) == near(0.6, 1e-9));
    BOOST_TEST(fit.mean_interval(gramfit::view(x)).lower(0) < 0.2);
  }
}

BOOST_AUTO_TEST_CASE(separated_counts_are_left_out_and_an_offset_is_needed_again) {
  const std::vector<double> x{0, 0, 0, 1, 1};
  const std::vector<double> y{1, 2, 6, 0, 0};
  const std::vector<double> logs(5, std::log(2.0));
  const gramfit::Options options{.offset = gramfit::view(logs)};
  const gramfit::GlmFit fit =
      gramfit::glm(gramfit::view(x), gramfit::view(y), gramfit::Family::poisson(), {}, options);
  BOOST_TEST((fit.separated == std::vector<gramfit::Index>{3, 4}));
  BOOST_TEST(std::isnan(fit.coef(0)));
  BOOST_TEST(fit.intercept[0] == near(std::log(1.5), 1e-9));
  BOOST_TEST(fit.predict(gramfit::view(x), options)(0) == near(3, 1e-9));
  BOOST_CHECK_THROW(static_cast<void>(fit.predict(gramfit::view(x))), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(many_rows_start_from_a_sample_and_end_at_the_optimum) {
  std::vector<double> x(60000);
  std::vector<double> y(60000);
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<double>(i % 2);
    y[i] = i / 2 % 5 < 1 + 3 * (i % 2) ? 1 : 0;
  }
  const gramfit::GlmFit fit = gramfit::glm(gramfit::view(x), gramfit::view(y),
                                           gramfit::Family::binomial(), {}, {.threads = 2});
  BOOST_TEST(fit.coef(0) == near(std::log(16.0), 1e-9));
  BOOST_TEST(fit.n_iterations <= 2);
}
