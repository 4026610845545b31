#include "gram/conditioning.hpp"

#include "algebra/ldlt.hpp"
#include "basis/implied.hpp"
#include "gram/probes.hpp"
#include "gram/tolerances.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kRoomToSpare = 2;
// A factor of all the columns is taken if it costs less than this many passes, or this many cycles.
constexpr double kPassesForFactor = 30;
constexpr double kCheapFactor = 3e7;

// A column that is constant in one chunk has no error, and so has no say.
Indices judged_columns(const Sums<double>& sums, const Design& design) {
  const double pass = cells(design.all().count, design.row_width() * design.row_width());
  std::vector<bool> judged(sums.m(), true);
  if (cells(sums.m(), sums.m()) * static_cast<double>(sums.m()) >
      kPassesForFactor * pass + kCheapFactor) {
    for (const auto& each : design.unshifted())
      std::fill_n(judged.begin() + each.span.first, each.span.count, false);
  }
  Indices columns = first_indices(sums.m());
  std::erase_if(columns, [&](Index j) { return !judged[j] || sums.norm(j) == 0; });
  return columns;
}

}  // namespace

// The error model is that of docs/accuracy.md, for columns and targets of norm 1.
bool is_enough(const Sums<double>& sums, const Design& design, Runtime& runtime) {
  const Indices columns = judged_columns(sums, design);
  const Index m = std::ssize(columns);
  if (m == 0) return true;
  const VecD norms = VecD::NullaryExpr(m, [&](Index i) { return sums.norm(columns[i]); });
  MatD a = MatD::Zero(m, m);
  for (Index j = 0; j < m; ++j) {
    for (Index i = j; i < m; ++i) a(i, j) = sums.xx(columns[j], columns[i]) / norms[i] / norms[j];
  }
  const MatD implied = implied_null(design.features(), true);
  for (const auto& vector : implied.colwise()) {
    const VecD scaled_null =
        vector(columns).cwiseProduct(norms).cwiseProduct(sums.unit(columns)).stableNormalized();
    for (Index j = 0; j < m; ++j) {
      if (scaled_null[j] != 0) a.col(j) += scaled_null[j] * scaled_null;
    }
  }
  const std::optional<Ldlt> factor = Ldlt::factor(std::move(a), runtime);
  if (!factor) return false;
  MatD response = probes(m);
  factor->solve_rows(response, runtime);
  const double noise = std::max(sums.error, kDoubleNoise) * kRoomToSpare;
  const double gain = safe_norm(response);
  const MatD products =
      sums.xy(columns, Eigen::seqN(0, sums.k())).transpose() * norms.cwiseInverse().asDiagonal();
  MatD solutions = products;
  factor->solve_rows(solutions, runtime);
  return std::ranges::all_of(first_indices(sums.k()), [&](Index t) {
    const double target = sums.norm(sums.m() + t);
    if (target == 0) return noise * gain <= kCoefTolerance;
    const double size = solutions.row(t).norm() / target;
    const double rss = 1 - solutions.row(t).dot(products.row(t)) / target / target;
    return kErrorMargin * gain * noise * (size + target_noise_share(sums.count)) <=
               kCoefTolerance * std::max(size, kNearZero) &&
           noise * (size * size + 1) <= kRssTolerance * rss;
  });
}

}  // namespace gramfit::detail
