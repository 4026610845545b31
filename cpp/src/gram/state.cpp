#include "gram/state.hpp"

#include "basis/features.hpp"
#include "gram/growth.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Inputs that a basis may ignore cost nothing to store, so only a limit can keep a false count
// small.
constexpr Index kMostInputs = Index{1} << 22;

void put(Matrix& pairs, Index row, Dd value) {
  pairs(row, 0) = value.hi;
  pairs(row, 1) = value.lo;
}

Dd get(const Matrix& pairs, Index row) { return {pairs(row, 0), pairs(row, 1)}; }

Matrix pairs_of(const Dd* values, Index count) {
  Matrix pairs(count, 2);
  for (Index i = 0; i < count; ++i) put(pairs, i, values[i]);
  return pairs;
}

void require(bool whole, const char* part) {
  if (!whole) refuse("the stored moments are damaged: their '", part, "' is impossible");
}

void require_pairs(const Matrix& pairs, double rows, const char* part) {
  require(static_cast<double>(pairs.rows()) == rows && pairs.cols() == 2 && map(pairs).allFinite(),
          part);
}

}  // namespace

MomentsState state_of(const SumsAbout& total) {
  const Layout& layout = total.features.layout();
  const Sums<Dd>& sums = total.sums;
  const Index m = sums.m();
  Matrix xx(m * (m + 1) / 2, 2);
  for (Index j = 0, row = 0; j < m; ++j) {
    for (Index i = 0; i <= j; ++i) put(xx, row++, sums.xx(i, j));
  }
  return {layout.inputs,
          layout.widths,
          sums.count,
          sums.log_weight,
          sums.error,
          to_vector(sums.unit),
          pairs_of(&sums.weight, 1),
          pairs_of(sums.mean.data(), sums.mean.size()),
          std::move(xx),
          pairs_of(sums.xy.data(), sums.xy.size()),
          pairs_of(sums.yy.data(), sums.yy.size()),
          sums.decay_ratio,
          layout.origin,
          to_vector(sums.magnitude),
          {},
          {}};
}

SumsAbout sums_of(const MomentsState& state, const Basis& basis) {
  require(state.inputs > 0 && state.inputs <= kMostInputs, "inputs");
  Features features(Layout{with_levels(basis, state.inputs, state.seen, true), state.inputs,
                           state.widths, state.origin});
  const Index m = features.count();
  const Index k = state.yy.rows();
  require(k > 0, "yy");
  require_pairs(state.weight, 1, "weight");
  require_pairs(state.mean, static_cast<double>(m + k), "mean");
  require_pairs(state.xx, cells(m, m + 1) / 2, "xx");
  require_pairs(state.xy, cells(m, k), "xy");
  require_pairs(state.yy, static_cast<double>(k), "yy");
  require(state.weight(0) >= 0, "weight");
  require(state.count >= 0 && state.count < kInfinity && (state.count > 0) == (state.weight(0) > 0),
          "count");
  require(std::isfinite(state.log_weight), "log_weight");
  require(state.error >= 0 && state.error < kInfinity, "error");
  require(std::ssize(state.unit) == m + k &&
              map(state.unit).unaryExpr(&nearest_power) == map(state.unit),
          "unit");
  require(state.dropped.value_or(0) >= 0, "dropped");
  require(state.decay_ratio > 0 && state.decay_ratio <= 1, "decay_ratio");
  require((state.magnitude.empty() || std::ssize(state.magnitude) == features.input_count()) &&
              map(state.magnitude).allFinite() && (map(state.magnitude).array() >= 0).all(),
          "magnitude");

  Sums<Dd> sums = Sums<Dd>::zero(m, k);
  sums.decay_ratio = state.decay_ratio;
  sums.magnitude = map(state.magnitude);
  sums.count = state.count;
  sums.log_weight = state.log_weight;
  sums.error = state.error;
  sums.weight = get(state.weight, 0);
  sums.unit = map(state.unit);
  for (Index j = 0; j < m + k; ++j) sums.mean[j] = get(state.mean, j);
  for (Index j = 0, row = 0; j < m; ++j) {
    for (Index i = 0; i <= j; ++i) sums.xx(i, j) = get(state.xx, row++);
  }
  for (Index i = 0; i < m * k; ++i) sums.xy(i) = get(state.xy, i);
  for (Index t = 0; t < k; ++t) sums.yy[t] = get(state.yy, t);
  return {std::move(features), std::move(sums)};
}

}  // namespace gramfit::detail
