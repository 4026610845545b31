#include "samples.hpp"
#include "solvers/direct/spectrum.hpp"

BOOST_AUTO_TEST_CASE(the_spectrum_makes_the_data_and_the_penalty_diagonal_at_once) {
  const MatD x = uniform(400, 1);
  const MatD y = uniform(400, 1, 1);
  const Basis basis = Basis::bspline({0, 0.2, 0.5, 0.7, 1});
  const Matrix values = basis(view_of(x));
  const MatD centred = map(values).rowwise() - map(values).colwise().mean();
  const Matrix differences = difference_penalty(7);
  const Source inputs(view_of(x), "X");
  const Design design(inputs, Features(basis, inputs), Source(view_of(y), "y"));
  Runtime runtime;
  for (const Precision precision : {Precision::automatic, Precision::extended}) {
    Sample sample(design, nullptr, true, precision, runtime);
    NormalEquations equations(sample, design.features(),
                              Penalty({.penalty = view(differences)}, design.features(), runtime));
    const Spectrum spectrum = spectrum_of(equations);
    // The intercept takes the constant, and the penalty leaves the line free.
    BOOST_TEST(spectrum.rank() == 6);
    BOOST_TEST(spectrum.free == 1);
    BOOST_TEST(spectrum.residual_df == 393);
    BOOST_TEST(spectrum.extended.has_value() == (precision == Precision::extended));
    const MatD& v = spectrum.directions;
    const MatD white = plain_product(centred, v);
    BOOST_TEST(mismatch(plain_product(white.transpose(), white), MatD::Identity(6, 6)) < 1e-11);
    BOOST_TEST(mismatch(plain_product(v.transpose(), plain_product(map(differences), v)),
                        spectrum.singular_values.cwiseAbs2().asDiagonal()) < 1e-11);
    BOOST_TEST(mismatch(spectrum.loadings, plain_product(white.transpose(), y)) < 1e-10);
  }
}

BOOST_AUTO_TEST_CASE(filter_factors_and_their_complements_are_accurate_when_small) {
  Spectrum spectrum;
  spectrum.directions.resize(3, 3);
  spectrum.singular_values = Eigen::Vector3d(0, 1e-10, 1e10);
  spectrum.free = 1;
  const Spectrum::Filter filter = spectrum.filter({1, kInfinity});
  BOOST_TEST(filter.complement(1, 0) * 1e20 == near(1, 1e-15));
  BOOST_TEST(filter.factor(2, 0) * 1e20 == near(1, 1e-15));
  BOOST_TEST(mismatch(filter.factor.col(1), Eigen::Vector3d(1, 0, 0)) == 0);
}
