// Bounds and the lasso.
#include "problem.hpp"

namespace {

// Columns of ±1 that are orthogonal to each other and to the intercept, with t = 5 + Σ (j − 2)·xⱼ.
// Each coefficient of the lasso is then that of least squares, moved towards 0 by λ/N.
struct Orthogonal {
  static constexpr Index kRows = 64;

  explicit Orthogonal(Index cols) : x(kRows, cols), t(kRows, 1) {
    for (Index i = 0; i < kRows; ++i) {
      t(i) = 5;
      for (Index j = 0; j < 6; ++j) {
        x(i, j) = (i >> j) % 2 == 0 ? 1 : -1;
        t(i) += static_cast<double>(j - 2) * x(i, j);
      }
    }
  }

  Matrix x;
  Matrix t;
};

void check_first_six(const gramfit::Fit& fit, const std::vector<double>& expected) {
  for (Index j = 0; j < 6; ++j) {
    BOOST_TEST(fit.coef(j) == near(expected[j], 1e-13));
    BOOST_TEST((fit.coef(j) == 0) == (expected[j] == 0));
  }
  BOOST_TEST(fit.intercept[0] == near(5));
  BOOST_CHECK(fit.report.accurate() && fit.report.dependent.empty());
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_lasso_shrinks_orthogonal_coefficients_by_a_constant) {
  // Columns of zeros make the design wide, so that only part of its Gram matrix is formed.
  for (const Index cols : {6, 400}) {
    const Orthogonal data(cols);
    check_first_six(gramfit::lasso(view(data.x), view(data.t), 96), {-0.5, 0, 0, 0, 0.5, 1.5});
    check_first_six(gramfit::lasso(view(data.x), view(data.t), 128, 0.5), {-0.5, 0, 0, 0, 0.5, 1});
  }
}

BOOST_AUTO_TEST_CASE(bounds_clip_orthogonal_coefficients) {
  const Orthogonal data(6);
  const gramfit::Options options{.bounds = {.lower = {0}, .upper = {2.5}}};
  const gramfit::LeastSquaresFit fit = gramfit::least_squares(view(data.x), view(data.t), options);
  check_first_six(fit, {0, 0, 0, 1, 2, 2.5});
  check_refused("no standard errors", [&] { return fit.standard_error(); });
  check_refused("bounds cannot go with bayes",
                [&] { return gramfit::bayes(view(data.x), view(data.t), {}, options); });
  gramfit::Moments moments;
  moments.update(view(data.x), view(data.t));
  check_first_six(moments.ridge(64, options), {0, 0, 0, 0.5, 1, 1.5});
  check_first_six(moments.lasso(32, 1, options), {0, 0, 0, 0.5, 1.5, 2.5});
}

BOOST_AUTO_TEST_CASE(cross_validation_takes_no_penalty_where_least_squares_is_exact) {
  const Problem problem(600, 40);
  const gramfit::LassoCVFit fit =
      gramfit::lasso_cv(view(problem.x), view(problem.t), {.lams = {1e5, 0, 1e3}});
  BOOST_TEST(fit.lam[0] == 0);
  BOOST_TEST(fit.scores(1) == near(1, 1e-8));
  BOOST_TEST(fit.fold_scores.cols() == 5);
  check_coefficients(fit);
}
