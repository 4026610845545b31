#include "algebra/ldlt.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "algebra/pivoted_qr.hpp"
#include "penalty/penalty_root.hpp"
#include "samples.hpp"

BOOST_AUTO_TEST_CASE(ldlt_solves_at_every_size_and_refuses_a_singular_matrix) {
  Runtime runtime;
  for (const Index n : {1, 24, 25, 230}) {
    const MatD b = uniform(n, n);
    const MatD a =
        MatD::Identity(n, n) + plain_product(b.transpose(), b) / static_cast<double>(n * n);
    const MatD expected = uniform(3, n, 1);
    MatD rows = plain_product(expected, a);
    Ldlt::factor(a, runtime).value().solve_rows(rows, runtime);
    BOOST_TEST(mismatch(rows, expected) < 1e-13);
  }
  BOOST_TEST(!Ldlt::factor(MatD::Ones(30, 30), runtime).has_value());
}

BOOST_AUTO_TEST_CASE(the_pivoted_factor_finds_a_dependence_and_nothing_beside_it) {
  MatD x = (uniform(20, 4) * 9).array().round();
  x.col(3) = x.col(0) - 2 * x.col(2);
  Runtime runtime;
  const PivotedCholesky factor =
      pivoted_cholesky(plain_product(x.transpose(), x).cast<Dd>(), {}, {}, runtime);
  BOOST_REQUIRE(factor.null.cols() == 1);
  BOOST_TEST(factor.null(1, 0).hi == 0);
  BOOST_TEST(mismatch(factor.null.cast<double>() / factor.null(0, 0).hi,
                      Eigen::Vector4d(1, 0, -2, -1)) < 1e-15);
}

BOOST_AUTO_TEST_CASE(pivoted_qr_keeps_the_determinant_of_a_matrix_graded_on_both_sides) {
  // Pascal's symmetric matrix has determinant 1, and the scales multiply to 1.
  MatD pascal = MatD::Ones(5, 5);
  for (Index i = 1; i < 5; ++i) {
    for (Index j = 1; j < 5; ++j) pascal(i, j) = pascal(i - 1, j) + pascal(i, j - 1);
  }
  VecD scale(5);
  scale << 1, 0x1p-200, 0x1p100, 0x1p200, 0x1p-100;
  Runtime runtime;
  const PivotedQr factor = pivoted_qr(
      (scale.asDiagonal() * pascal * scale.reverse().asDiagonal()).cast<Dd>(), {}, runtime);
  BOOST_TEST(factor.lengths.cast<double>().prod() == near(1, 1e-14));
  BOOST_TEST(
      mismatch(plain_product(factor.basis.cast<double>(), factor.inverse_basis.cast<double>()),
               MatD::Identity(5, 5)) < 1e-14);
}

BOOST_AUTO_TEST_CASE(the_root_of_a_difference_penalty_is_its_differences) {
  const Matrix penalty = difference_penalty(200, 6);
  Runtime runtime;
  const MatDd root = penalty_root(sparse_of((map(penalty) * 4).cast<Dd>()), runtime);
  VecD stencil(7);
  stencil << 1, -6, 15, -20, 15, -6, 1;
  BOOST_REQUIRE(root.rows() == 194);
  BOOST_TEST(mismatch(root.row(100).segment(100, 7).transpose().cast<double>(), 2 * stencil) == 0);
}
