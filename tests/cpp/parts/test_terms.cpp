#include <numbers>

#include "basis/implied.hpp"
#include "basis/placement.hpp"
#include "samples.hpp"

namespace {

Features bound_to(const Basis& basis, const MatD& x) {
  return {place(basis, {}, x.cols()), Source(view_of(x), "X")};
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_spline_states_its_band_and_its_empty_columns) {
  const Features features = bound_to(Basis::bspline({0, 1, 1, 1, 1, 2, 2}, 2), uniform(1, 1));
  const Term& term = *features.terms()[0].term;
  BOOST_TEST(features.count() == 8);
  BOOST_TEST((term.stencil() == Indices{0, 1, 2}));
  BOOST_TEST((term.zero_columns() == Indices{3, 7}));
}

BOOST_AUTO_TEST_CASE(what_the_terms_imply_is_in_the_null_space_of_their_columns) {
  const MatD x = uniform(50, 2);
  const Basis basis = Basis::bspline({0, 0.5, 1, 1}).on({0}) + Basis::linear() + Basis::constant() +
                      Basis::bspline({0, 1}, 1).on({1});
  const Features features = bound_to(basis, x);
  const Matrix values = basis(view_of(x));
  const MatD phi = map(values);
  BOOST_TEST(mismatch(plain_product(phi, features.constant_combinations()), MatD::Ones(50, 3)) <
             1e-15);
  BOOST_TEST(implied_null(features, false).cols() == 3);
  BOOST_TEST(plain_product(phi, implied_null(features, false)).norm() < 1e-14);
  BOOST_TEST(implied_null(features, true).cols() == 4);
  BOOST_TEST(
      plain_product(phi.rowwise() - phi.colwise().mean(), implied_null(features, true)).norm() <
      1e-14);
}

BOOST_AUTO_TEST_CASE(a_polynomial_maps_between_origins_by_the_binomial_theorem) {
  const MatD x = uniform(9, 2);
  const MatD moved = x.rowwise() - Eigen::RowVector2d(3, -5);
  const Basis basis = Basis::polynomial(4);
  const Features raw = bound_to(basis, x);
  const AffineMap change = raw.map_to(raw.about({3, -5}));
  const Matrix from = basis(view_of(x));
  const Matrix to = basis(view_of(moved));
  const MatD mapped =
      transposed_times(change.matrix, map(from).transpose().cast<Dd>()).cast<double>();
  BOOST_TEST(mismatch((mapped.colwise() + change.constant.cast<double>()).transpose(), map(to)) <
             1e-14);
}

BOOST_AUTO_TEST_CASE(only_floats_pass_their_rounding_on_to_a_term) {
  // Over 100 rows, x − 1e9 has a root mean square of 1 and its square one of 2.
  const Features powers = bound_to(Basis::polynomial(2), uniform(1, 1)).about({1e9});
  TermSummary summary{
      Eigen::Vector2d(10, 15), Eigen::Vector2d(10, 20), VecD::Zero(2), 10, VecD::Zero(1), nullptr};
  BOOST_TEST(mismatch(powers.sensitivity(summary), summary.size) == 0);
  summary.magnitude[0] = 1e9;
  BOOST_TEST(mismatch(powers.sensitivity(summary), Eigen::Vector2d(1e10, 2e10)) < 1e-8);
  // A sine that is zero at every sample has the slope of its cosine, which is ±1.
  summary.size = Eigen::Vector2d(0, 10);
  BOOST_TEST(bound_to(Basis::fourier(4, 1), uniform(1, 1)).sensitivity(summary)[0] ==
             near(2 * std::numbers::pi * 1e9 / 4 * 10, 1e-8));
}

BOOST_AUTO_TEST_CASE(the_axes_of_a_smooth_make_its_difference_penalty_diagonal) {
  Runtime runtime;
  for (const int order : {1, 2, 3}) {
    const Smoothing smoothing = difference_smoothing(30, order, false, runtime);
    const MatD& axes = smoothing.rotations[0].axes;
    const MatD rebuilt = axes * smoothing.strengths.col(0).asDiagonal() * axes.transpose();
    const Matrix expected = difference_penalty(30, order);
    BOOST_TEST(mismatch(rebuilt, map(expected)) < 1e-13);
    BOOST_TEST((smoothing.strengths.array() == 0).count() == order);
  }
  // On a circle the axes are waves, whose least strength keeps its digits however small it is.
  const Smoothing circle = difference_smoothing(200, 4, true, runtime);
  BOOST_TEST(circle.strengths.bottomRows(199).minCoeff() ==
             near(std::pow(2 * std::sin(std::numbers::pi / 200), 8), 1e-12));
}
