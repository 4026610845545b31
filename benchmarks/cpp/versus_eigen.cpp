// gramfit beside hand-written Eigen, each on one thread: Eigen threads neither of these routes.
#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <gramfit/eigen.hpp>

#include "timing.hpp"

namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using gramfit::Index;
using gramfit::view;

void require_close(const VectorXd& found, const VectorXd& expected) {
  if (found.isApprox(expected, 1e-8)) return;
  std::puts("the answers differ");
  std::exit(1);
}

void compare_fits(Index n, Index m) {
  const MatrixXd x = MatrixXd::Random(n, m);
  const VectorXd y = x * VectorXd::Random(m) + 0.1 * VectorXd::Random(n);
  VectorXd ours;
  VectorXd by_ldlt;
  VectorXd by_qr;
  const double time = best_time([&] {
    ours = gramfit::as_eigen(
        gramfit::ridge(view(x), view(y), 0.0, {.intercept = false, .threads = 1}).coef);
  });
  const double ldlt = best_time([&] {
    MatrixXd gram = MatrixXd::Zero(m, m);
    gram.selfadjointView<Eigen::Lower>().rankUpdate(x.transpose());
    by_ldlt = gram.ldlt().solve(x.transpose() * y);
  });
  const double qr = best_time([&] { by_qr = x.colPivHouseholderQr().solve(y); });
  require_close(ours, by_qr);
  require_close(by_ldlt, by_qr);
  std::printf("| %ld × %ld | %.4g | %.4g | %.5g | **%.1f×** |\n", static_cast<long>(n),
              static_cast<long>(m), 1e3 * time, 1e3 * ldlt, 1e3 * qr, std::min(ldlt, qr) / time);
}

void compare_control_loops() {
  constexpr int kSteps = 1000;
  using Row = Eigen::Matrix<double, 6, 1>;
  const Eigen::Matrix<double, 6, Eigen::Dynamic> x = MatrixXd::Random(6, kSteps);
  const VectorXd y = VectorXd::Random(kSteps);
  MatrixXd ours(6, kSteps);
  MatrixXd by_hand(6, kSteps);
  const double time = best_time([&] {
    gramfit::Moments moments(6, 1);
    for (int i = 0; i < kSteps; ++i) {
      moments.add_row({&x(0, i), 6}, {&y(i), 1});
      moments.solve(1.0, {&ours(0, i), 6});
    }
  });
  const double eigen = best_time([&] {
    Eigen::Matrix<double, 6, 6> gram = Eigen::Matrix<double, 6, 6>::Identity();
    Row right = Row::Zero();
    for (int i = 0; i < kSteps; ++i) {
      gram.noalias() += x.col(i) * x.col(i).transpose();
      right += x.col(i) * y(i);
      by_hand.col(i).head<6>() = gram.ldlt().solve(right);
    }
  });
  require_close(ours.reshaped(), by_hand.reshaped());
  std::printf("\none update and solve at M = 6: %.0f ns, and %.0f ns in fixed-size Eigen\n",
              1e9 * time / kSteps, 1e9 * eigen / kSteps);
}

}  // namespace

int main() {
  std::puts(
      "| N × M | gramfit | `rankUpdate`, `ldlt()` | `colPivHouseholderQr()` | ratio "
      "|\n|---|---|---|---|---|");
  for (const auto& [n, m] : {std::pair{800, 3},
                             {10'000, 20},
                             {4'000'000, 3},
                             {2'000'000, 8},
                             {1'000'000, 32},
                             {200'000, 128},
                             {50'000, 512},
                             {10'000, 2048}}) {
    compare_fits(n, m);
  }
  compare_control_loops();
}
