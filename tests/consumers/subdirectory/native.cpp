// Uses the same Eigen types as the library does inside, under other alignment rules.
#include <Eigen/QR>
#include <gramfit/eigen.hpp>

int main() {
  const Eigen::MatrixXd x = Eigen::MatrixXd::Random(2001, 37);
  const Eigen::VectorXd y = Eigen::VectorXd::Random(2001);
  const auto fit = gramfit::least_squares(gramfit::view(x), gramfit::view(y), {.intercept = false});
  const Eigen::VectorXd w = gramfit::as_eigen(fit.coef);
  return w.isApprox(x.householderQr().solve(y), 1e-11) ? 0 : 1;
}
