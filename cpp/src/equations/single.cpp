#include "equations/single.hpp"

#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kFewestFeatures = 104;  // Below this the second pass eats the gain.
constexpr Index kFeaturesPerTarget = 64;
constexpr Index kFewestRows = 4096;
constexpr Index kFewestWideRows = 320;  // Below this the two more passes eat the gain.
constexpr Index kCornerRows = 192;
constexpr Index kCornerCols = 32;

// The mean variance inflation of the corner, for each feature of the whole: wider problems save
// more, and so can afford more steps of refinement.
constexpr double kInflationPerFeature = 1.0 / 64;

// For a system of order m.
bool well_conditioned(MatD corner, Index m, Runtime& runtime) {
  corner.rowwise() -= corner.colwise().mean();
  corner.array().rowwise() /= corner.colwise().norm().array();
  const std::optional<Ldlt> factor =
      Ldlt::factor(product(corner.transpose(), corner, runtime), runtime);
  if (!factor) return false;
  const double inflation = factor->root(runtime).squaredNorm() / kCornerCols;
  return inflation < kInflationPerFeature * static_cast<double>(m);
}

}  // namespace

bool single_pays(const Design& design, Runtime& runtime) {
  const Index m = design.m();
  if (m < kFewestFeatures || design.k() * kFeaturesPerTarget > m || !design.plain() ||
      design.structured() || design.scan() != nullptr ||
      design.all().count < std::max(kFewestRows, 2 * m)) {
    return false;
  }
  const Indices sample = sample_rows(design.all(), kCornerRows);
  MatD corner(kCornerRows, kCornerCols);
  for (const Index half : {0, 1}) {
    design.x().load(
        {0, kCornerRows, sample.data()}, half * (m - kCornerCols / 2), nullptr,
        {&corner(0, half * kCornerCols / 2), nullptr, kCornerRows, kCornerRows, kCornerCols / 2});
  }
  return well_conditioned(std::move(corner), m, runtime);
}

bool single_pays_for_rows(const Design& design, Runtime& runtime) {
  const Index n = design.all().count;
  if (n < kFewestWideRows || design.k() * kFeaturesPerTarget > n) return false;
  // Differences of rows stand for the centred ones.
  const Indices sample = sample_rows(design.all(), 2 * kCornerCols);
  MatD rows(2 * kCornerCols, kCornerRows);
  design.x().load({0, rows.rows(), sample.data()}, (design.m() - kCornerRows) / 2, nullptr,
                  {rows.data(), nullptr, rows.rows(), rows.rows(), rows.cols()});
  return well_conditioned((rows.topRows(kCornerCols) - rows.bottomRows(kCornerCols)).transpose(), n,
                          runtime);
}

}  // namespace gramfit::detail
