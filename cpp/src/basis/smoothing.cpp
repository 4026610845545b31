#include "basis/smoothing.hpp"

#include <algorithm>
#include <utility>

#include "algebra/eigenvalues.hpp"
#include "algebra/jacobi.hpp"
#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Of a row of D, against one on even knots. Beyond, the least eigenvalues would lose their digits.
constexpr double kSoftestRow = 1e-11;

// D·values. The differences of a slow wave cancel, so they are taken in double-double.
MatD differences(const MatD& values, int order, bool circular, const MatD& spacing) {
  MatDd rows = values.cast<Dd>();
  for (int step = 0; step < order; ++step) {
    MatDd next(rows.rows() - (circular ? 0 : 1), rows.cols());
    for (Index i = 0; i < next.rows(); ++i)
      next.row(i) = rows.row((i + 1) % rows.rows()) - rows.row(i);
    for (Index i = 0; i < next.rows() && step < spacing.cols(); ++i)
      next.row(i) *= Dd(1.0) / spacing(i, step);
    rows = std::move(next);
  }
  return rows.cast<double>();
}

// The first `count` orthonormal polynomials on k points, the constant first.
MatD orthonormal_polynomials(Index k, Index count, const MatD& spacing) {
  MatD result(k, count);
  VecD next = VecD::Ones(k);
  for (Index degree = 0; degree < count; ++degree) {
    // On uneven knots, each is the sum that undoes its differences.
    if (spacing.size() > 0) next.setOnes();
    for (Index step = degree - 1; step >= 0 && spacing.size() > 0; --step) {
      double sum = 0;
      for (Index i = 0; i < k; ++i) next[i] = std::exchange(sum, sum + next[i] * spacing(i, step));
    }
    for (Index step = 0; step < 2 * degree; ++step)
      next -= result.col(step % degree) * result.col(step % degree).dot(next);
    result.col(degree) = next / next.norm();
    for (Index i = 0; i < k; ++i) next[i] = result(i, degree) * static_cast<double>(2 * i + 1 - k);
  }
  return result;
}

// The rotations, and one of size 1 for each other coefficient.
std::vector<Smoothing::Rotation> all_rotations(const Smoothing& smoothing) {
  std::vector<Smoothing::Rotation> all = smoothing.rotations;
  std::vector<bool> rotated(smoothing.strengths.rows());
  for (const Smoothing::Rotation& rotation : all) {
    for (const Index j : rotation.columns) rotated[j] = true;
  }
  for (Index j = 0; j < std::ssize(rotated); ++j) {
    if (!rotated[j]) all.push_back({{j}, MatD::Ones(1, 1)});
  }
  return all;
}

Smoothing::Rotation kronecker(const Smoothing::Rotation& a, const Smoothing::Rotation& b,
                              Index inner_width) {
  const Index size = b.axes.rows();
  const Index total = a.axes.rows() * size;
  require_memory(4 * cells(total, total), "the penalties of a product of ", total, " terms");
  Smoothing::Rotation both{{}, MatD(total, total)};
  for (Index i = 0; i < a.axes.rows(); ++i) {
    for (const Index j : b.columns) both.columns.push_back(a.columns[i] * inner_width + j);
    for (Index j = 0; j < a.axes.cols(); ++j)
      both.axes.block(i * size, j * size, size, size) = a.axes(i, j) * b.axes;
  }
  return both;
}

// Householder's reflection, whose first column is along the vector.
MatD reflection_to(VecD vector) {
  vector[0] += std::copysign(vector.norm(), vector[0]);
  return MatD::Identity(vector.size(), vector.size()) -
         vector * (2 / vector.squaredNorm()) * vector.transpose();
}

}  // namespace

Smoothing difference_smoothing(Index k, int order, bool circular, Runtime& runtime,
                               const MatD& spacing) {
  if (order == 0) return {{}, MatD::Ones(k, 1)};
  require_memory(8 * cells(k, k), "the penalty of a smooth of ", k, " columns");
  const Index free = circular ? 1 : order;
  const MatD null = orthonormal_polynomials(k, free, spacing);
  // The null space is known, so it is lifted above the other eigenvalues, which are under 4^order.
  MatD root = differences(MatD::Identity(k, k), order, circular, spacing);
  VecD row_scale = VecD::Ones(root.rows());
  if (spacing.size() > 0) {
    row_scale = differences(MatD::Identity(order + 1, order + 1), order, false, {}).norm() *
                root.rowwise().norm().cwiseInverse();
    row_scale = row_scale.cwiseMin((kSoftestRow * row_scale).cwiseMax(1.0));
    root = row_scale.asDiagonal() * root;
  }
  MatD stacked(root.rows() + free, k);
  stacked << root, std::ldexp(1.5, order) * null.transpose();
  const Eigenpairs pairs = eigenpairs(product(stacked.transpose(), stacked, runtime), runtime);
  Indices rising = first_indices(k);
  std::ranges::sort(rising, {}, [&](Index i) { return pairs.values[i]; });
  MatD waves(k, k - free);
  for (Index i = 0; i < waves.cols(); ++i) waves.col(i) = pairs.vectors.col(rising[i]);

  // The least eigenvalues fall as k^(−2·order), and only Jacobi's method keeps their digits.
  MatD images = row_scale.asDiagonal() * differences(waves, order, circular, spacing);
  Smoothing result{{{first_indices(k), MatD(k, k)}}, MatD::Zero(k, 1)};
  result.strengths.bottomRows(k - free) = orthogonalise(images, waves, runtime, true).cwiseAbs2();
  result.rotations[0].axes << null, waves;
  return result;
}

// The free axes are turned first, so that all but one of them stay exactly free.
Smoothing constrained_smoothing(const Smoothing& whole, const VecD& normal, Runtime& runtime) {
  const Index k = normal.size();
  require_memory(8 * cells(k, k), "the constraint on a factor of ", k, " columns");
  Smoothing result{{{first_indices(k),
                     whole.rotations.empty() ? MatD::Identity(k, k) : whole.rotations[0].axes}},
                   whole.strengths};
  MatD& axes = result.rotations[0].axes;
  const auto turn = [&](const Indices& chosen) {
    auto own = axes(Eigen::seqN(0, k), chosen);
    MatD reflection = reflection_to(product(MatD(own.transpose()), normal, runtime));
    own = product(MatD(own), reflection, runtime);
    return reflection;
  };
  Index free = 0;
  while (free < k && whole.strengths.row(free).isZero(0)) ++free;
  if (free > 0) turn(first_indices(free));
  if (free == k) return result;
  Indices rest = first_indices(k);
  std::erase_if(rest, [&](Index i) { return i > 0 && i < free; });
  const Index count = std::ssize(rest) - 1;
  MatD images =
      VecD(whole.strengths.col(0)(rest)).cwiseSqrt().asDiagonal() * turn(rest).rightCols(count);
  MatD waves = axes.rightCols(count);
  result.strengths.bottomRows(count) = orthogonalise(images, waves, runtime, true).cwiseAbs2();
  result.strengths(0, 0) = 0;
  axes.rightCols(count) = waves;
  return result;
}

Smoothing product_smoothing(const Smoothing& left, const Smoothing& right) {
  const MatD& a = left.strengths;
  const MatD& b = right.strengths;
  Smoothing result{{}, MatD(a.rows() * b.rows(), a.cols() + b.cols())};
  for (Index i = 0; i < a.rows(); ++i) {
    result.strengths.block(i * b.rows(), 0, b.rows(), a.cols()).rowwise() = a.row(i);
    result.strengths.block(i * b.rows(), a.cols(), b.rows(), b.cols()) = b;
  }
  if (left.rotations.empty() && right.rotations.empty()) return result;
  const std::vector<Smoothing::Rotation> inner = all_rotations(right);
  for (const Smoothing::Rotation& outer : all_rotations(left)) {
    for (const Smoothing::Rotation& each : inner) {
      if (outer.axes.size() * each.axes.size() > 1)
        result.rotations.push_back(kronecker(outer, each, b.rows()));
    }
  }
  return result;
}

}  // namespace gramfit::detail
