// Each operation on a block with bands must give what it would on the dense matrix.
#include "basis/placement.hpp"
#include "design/operations.hpp"
#include "gram/accumulate.hpp"
#include "samples.hpp"

struct MixedDesign {
  static constexpr Index kRows = 203;

  MixedDesign() {
    weights(5) = 0;
    const Matrix values = basis(view_of(x));
    phi = weights.cwiseSqrt().asDiagonal() * map(values);
    x(5, 0) = kNaN;  // An absent row may hold anything.
  }

  [[nodiscard]] Design design(Index targets) const {
    const Source inputs(view_of(x), "X");
    return {inputs, Features(place(basis, {}, 2), inputs),
            Source(view(y.data(), kRows, targets, 1, kRows), "y"),
            Source(view(weights.data(), kRows), "weights")};
  }

  Basis basis = Basis::bspline({0, 0.3, 0.6, 1}).on({0}) + Basis::linear().on({1}) +
                Basis::bspline({0, 0.4, 0.7, 1}, 0).on({1}) +
                Basis::bspline({0, 0.3, 0.5, 1}, 5).on({1}) + Basis::fourier(1, 1).on({0});
  MatD x = uniform(kRows, 2);
  MatD y = uniform(kRows, 9, 1);
  VecD weights = uniform(kRows, 1, 2);
  MatD phi;
};

BOOST_FIXTURE_TEST_CASE(a_block_multiplies_as_its_dense_matrix_does, MixedDesign) {
  const Design mixed = design(1);
  BOOST_TEST(mixed.band_count() == 3);
  BOOST_TEST(mixed.row_width() == 4 + 1 + 1 + 6 + 2);
  for (const bool extended : {false, true}) {
    Block block;
    mixed.pack(mixed.all(), {}, extended, block);
    for (const Index count : {1, 3, 27}) {
      const MatD matrix = uniform(mixed.m(), count, 3);
      const VecD offset = uniform(count, 1, 4);
      BlockMultiplier::Scratch scratch;
      const Columns out =
          BlockMultiplier(mixed, matrix.cast<Dd>(), offset.cast<Dd>(), extended)(block, scratch);
      const MatD found = Eigen::Map<MatD>(out.hi, out.stride, count).topRows(kRows);
      BOOST_TEST(mismatch(found, plain_product(phi, matrix) +
                                     plain_product(weights.cwiseSqrt(), offset.transpose())) <
                 1e-14);
    }
    VecDd sums = VecDd::Zero(mixed.m());
    add_transposed_product(mixed, block, block.target(0), sums.data());
    BOOST_TEST(mismatch(sums.cast<double>(),
                        plain_product(phi.transpose(),
                                      y.col(0).cwiseProduct(weights.cwiseSqrt()))) < 1e-14);
  }
}

BOOST_FIXTURE_TEST_CASE(banded_sums_are_the_centred_products, MixedDesign) {
  Runtime runtime;
  const VecD root = weights.cwiseSqrt();
  const MatD centred =
      phi - plain_product(root, plain_product(root.transpose(), phi)) / weights.sum();
  for (const Index targets : {1, 9}) {
    const Design mixed = design(targets);
    for (const Sums<double>& sums : {accumulate<double>(mixed, mixed.all(), runtime),
                                     accumulate<Dd>(mixed, mixed.all(), runtime).as<double>()}) {
      BOOST_TEST(mismatch(sums.full_xx(), plain_product(centred.transpose(), centred)) < 1e-14);
      BOOST_TEST(mismatch(sums.xy, plain_product(centred.transpose(),
                                                 root.asDiagonal() * y.leftCols(targets))) < 1e-13);
    }
  }
}

BOOST_AUTO_TEST_CASE(many_equal_rows_in_one_cell_do_not_wear_its_sums_down) {
  constexpr Index kRows = 1 << 19;
  const double x = 0.1;
  const Source inputs(view(&x, kRows, 1, 0, 0), "X");
  const Design design(inputs, Features(Basis::bspline({0, 1}, 1), inputs));
  Runtime runtime;
  const Sums<double> sums = accumulate<double>(design, design.all(), runtime, About::origin);
  BOOST_TEST(std::abs(sums.xx(1, 1) / (x * x * kRows) - 1) <= kDoubleNoise);
}
