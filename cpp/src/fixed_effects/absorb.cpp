#include "fixed_effects/absorb.hpp"

#include <algorithm>

#include "design/scatter.hpp"
#include "fixed_effects/level_equations.hpp"
#include "gram/accumulate.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Where the effects take all but this part of a column, what is left is demeaned again.
constexpr double kLeftForAnotherRound = 1e-2;
constexpr int kMostDemeanings = 3;
// Rounding the effects leaves a few roundings of a column that they explain wholly.
constexpr double kEffectRoundings = 16;

// The sets of levels that the rows of two factors link.
Index components(const Codes& a, const Codes& b) {
  std::vector<std::int32_t> parent(a.count() + b.count());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](std::int32_t node) {
    while (parent[node] != node) node = parent[node] = parent[parent[node]];
    return node;
  };
  Index count = std::ssize(parent);
  for (std::size_t row = 0; row < a.of_row.size() && count > 1; ++row) {
    if (a.of_row[row] < 0) continue;
    const std::int32_t here = root(a.of_row[row]);
    const std::int32_t there = root(static_cast<std::int32_t>(a.count()) + b.of_row[row]);
    parent[std::max(here, there)] = std::min(here, there);
    count -= here != there ? 1 : 0;
  }
  return count;
}

// A factor repeats as many effects of an earlier one as the two have components. For more than two
// that may miss some, which errs on the side of fewer degrees of freedom.
double independent_effects(const std::vector<Codes>& factors) {
  Index count = 0;
  for (std::size_t f = 0; f < factors.size(); ++f) {
    Index repeated = 1;
    for (std::size_t earlier = 0; earlier < f; ++earlier)
      repeated = std::max(repeated, components(factors[earlier], factors[f]));
    count += factors[f].count() - repeated;
  }
  return static_cast<double>(count);
}

// For each factor, levels × (M + K + 1): the weighted sums of the centred columns, and the weights.
std::vector<RowMajor> sum_by_level(const Design& design, const VecD& mean,
                                   const std::vector<Codes>& factors, bool extended,
                                   Runtime& runtime) {
  const Index width = design.m() + design.k() + 1;
  std::vector<RowMajor> sums;
  sums.reserve(factors.size());
  for (const Codes& codes : factors) sums.emplace_back(RowMajor::Zero(codes.count(), width));
  Scatterer(design, width, runtime)
      .run(
          [&](Rows rows, Block& block, int /*worker*/, double* out) {
            design.pack(rows, {mean, {}}, extended, block);
            const auto values = block.values().topRows(rows.count);
            Eigen::Map<RowMajor>(out, rows.count, width) =
                values.col(width - 1).asDiagonal() * values;
          },
          [&](Rows rows, const double* values) {
            for (std::size_t f = 0; f < factors.size(); ++f)
              add_by_code(&factors[f].of_row[rows.first], rows.count, values, sums[f]);
          });
  return sums;
}

}  // namespace

Absorbed absorb(const Design& design, const std::vector<Source>& factors, Runtime& runtime) {
  const Index width = design.m() + design.k();
  Sums<double> whole = accumulate<double>(design, design.all(), runtime);
  require_weight(whole.weight.hi);
  const VecD mean = whole.mean.cast<double>();
  Absorbed result;
  result.spread.resize(width);
  for (Index j = 0; j < width; ++j) result.spread[j] = whole.norm(j) * whole.unit[j];
  result.sensitivity = kEffectRoundings * result.spread.head(design.m());
  for (const Source& factor : factors)
    result.factors.emplace_back(factor, design.weights(), runtime);
  for (const Codes& codes : result.factors)
    require_memory(3 * cells(codes.count(), width + 1), "the effects of ", codes.count(),
                   " levels");
  result.df = independent_effects(result.factors);

  const Design rest = design.absorbing(result);
  std::optional<LevelEquations> equations;
  VecD norms = result.spread;
  for (int round = 0; round < kMostDemeanings; ++round) {
    std::vector<RowMajor> sums = sum_by_level(rest, mean, result.factors, result.cancels, runtime);
    for (RowMajor& each : sums) {
      if (round == 0) result.level_weights.emplace_back(each.col(width));
      each = RowMajor(each.leftCols(width));
    }
    if (round == 0)
      equations.emplace(result.factors, design.weights(), result.level_weights, runtime);
    std::vector<RowMajor> steps = sums;
    const double left = equations->solve(steps, norms);
    const VecD inverse = (norms.array() > 0).select(norms.cwiseInverse(), 0.0);
    VecD explained = VecD::Zero(width);
    for (std::size_t f = 0; f < steps.size(); ++f) {
      explained += (steps[f] * inverse.asDiagonal())
                       .cwiseProduct(sums[f] * inverse.asDiagonal())
                       .colwise()
                       .sum();
      const VecD shares = result.level_weights[f] / result.level_weights[f].sum();
      steps[f].rowwise() -= (shares.asDiagonal() * steps[f]).colwise().sum().eval();
      if (round > 0) steps[f] += result.effects[f];
    }
    result.effects = std::move(steps);
    const VecD remains = (1 - explained.array()).max(1e-14).sqrt();
    result.error = left / remains.minCoeff();
    if (remains.minCoeff() > kLeftForAnotherRound) break;
    result.cancels = true;
    result.error = left;
    norms = norms.cwiseProduct(remains);
  }
  return result;
}

}  // namespace gramfit::detail
