#include "equations/null_vectors.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "design/pass.hpp"
#include "equations/residual.hpp"
#include "equations/row_coordinates.hpp"
#include "equations/scaling.hpp"

namespace gramfit::detail {
namespace {

// Below these, sums in double-double take no longer than the search and its pass.
constexpr double kFewestValuesToConfirm = 1e5;
constexpr Index kFeaturesPerNullVector = 5;
// One step must take a null vector to full accuracy.
constexpr double kMostNullContraction = 1e-9;
// A step that shrinks an entry by this factor shows that it was noise.
constexpr double kVanishes = 1e-6;

// ΦᵀΦ·v and ‖Φv‖² from the rows, for vectors in the sums' units. Φv cancels, so it is formed in
// double-double. What follows needs only double.
Residual measure_along(const Problem& problem, const Sums<double>& sums, const MatDd& vectors,
                       Runtime& runtime) {
  const Design& design = *problem.rows;
  const Index m = design.m();
  const Index count = vectors.cols();
  const RowCoordinates rows(problem, design, sums.mean, sums.unit);
  const MatDd negated = -rows.weights(vectors);
  const VecDd offsets = -rows.offset(vectors);
  // A null vector is often zero but for one run of dummies.
  std::vector<Span> supports(count, {0, m});
  for (Index c = 0; c < count; ++c) {
    auto& [first, length] = supports[c];
    for (; length > 0 && negated(first, c).hi == 0; --length) ++first;
    while (length > 0 && negated(first + length - 1, c).hi == 0) --length;
  }
  Pass pass(design, design.all(), cells(design.row_width(), count + 2), runtime,
            2 * cells(m + 2, count));
  std::vector<Buffer<double>> scratch(pass.threads());
  const VecDd totals = pass.sum<Dd>((m + 2) * count, [&](const Visit& at, Dd* sums_of_one) {
    design.pack(at.rows, rows.standard(), true, at.block);
    for (Index c = 0; c < count; ++c, sums_of_one += m + 2) {
      Columns image = lay_out(scratch[at.worker], at.block.z, 1, true);
      std::fill_n(image.hi, 2 * image.stride, 0.0);
      subtract_product(design, at.block, &negated(0, c), image, supports[c]);
      kernels().vectors.subtract_combination(at.block.root_weights(),
                                             reinterpret_cast<const Pair*>(&offsets[c]), image);
      image.lo = nullptr;
      add_transposed_product(design, at.block, image, sums_of_one);
      sums_of_one[m] += dot<Dd>(image, image);
      sums_of_one[m + 1] += dot<Dd>(image, at.block.root_weights());
    }
  });
  const auto table = totals.reshaped(m + 2, count);
  Residual result{
      rows.products(table.topRows(m), table.row(m + 1)), table.row(m), table.row(m + 1), {}};
  for (Index c = 0; c < count && problem.intercept; ++c)
    result.rss[c] -= result.sum[c] * (result.sum[c] / sums.weight);
  return result;
}

}  // namespace

MatD confirmed_null_vectors(const Problem& problem, const Sums<double>& sums, Runtime& runtime) {
  const Index m = sums.m();
  if (!problem.may_revisit() || problem.coordinates.from_block() || sums.count < cells(4, m) ||
      cells(problem.rows->count(), m) < kFewestValuesToConfirm) {
    return {};
  }
  const Scaling scaling(sums, problem.penalty, 0);
  const MatDd gram = scaling.gram(sums.as<Dd>());
  const PivotedCholesky factor =
      pivoted_cholesky(gram, {scaling.sensitivity, scaling.scaled_norm, sums.error}, {}, runtime);
  const MatD root = factor.root.cast<double>();
  const Index count = factor.null.cols();
  if (count == 0 || count * kFeaturesPerNullVector > m ||
      sums.error * root.squaredNorm() > kMostNullContraction)
    return {};

  // One step of refinement, in the entries that are not zero.
  const Residual measured =
      measure_along(problem, sums, scale_rows(scaling.ratio, factor.null), runtime);
  const MatD before = factor.null.cast<double>();
  const MatD gradient = scaling.ratio.asDiagonal() * measured.gradient.cast<double>();
  const MatD step =
      (before.array() != 0)
          .select(product(root, product(root.transpose(), gradient, runtime), runtime), 0.0);
  const MatD curvature = product(MatD(gram.cast<double>()), step, runtime);
  MatD after = (factor.null - step.cast<Dd>()).cast<double>();
  after = (after.array().abs() > kVanishes * before.array().abs()).select(after, 0.0);
  for (Index c = 0; c < count; ++c) {
    const double squares = measured.rss[c].hi;
    const double left = squares - step.col(c).dot(2 * gradient.col(c) - curvature.col(c));
    // This is half of what the rank test allows, so a close call is left to it.
    const double allowed =
        (kStoredRounding * after.col(c).cwiseAbs().dot(scaling.sensitivity) +
         std::sqrt(kExtendedNoise) * after.col(c).cwiseProduct(scaling.scaled_norm).norm()) /
        2;
    if (!(left + kVanishes * squares <= allowed * allowed)) return {};
  }
  return scaling.scale.asDiagonal() * after;
}

}  // namespace gramfit::detail
