#include "gram/stored_sums.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

Value pairs_of(const Dd* values, Index count) {
  Matrix pairs(count, 2);
  for (Index i = 0; i < count; ++i) {
    pairs(i, 0) = values[i].hi;
    pairs(i, 1) = values[i].lo;
  }
  return {std::move(pairs)};
}

// Pairs of columns are the high and low parts of double-doubles. Throws unless there are so many.
VecDd read_pairs(const Archive& stored, const char* part, double count) {
  const auto pairs = stored.get<Matrix>(part);
  require_field(
      static_cast<double>(pairs.rows()) == count && pairs.cols() == 2 && map(pairs).allFinite(),
      part);
  return from_parts(map(pairs).col(0), map(pairs).col(1));
}

}  // namespace

Record describe(const Sums<Dd>& sums) {
  VecDd xx(sums.m() * (sums.m() + 1) / 2);
  for (Index j = 0; j < sums.m(); ++j)
    xx.segment(j * (j + 1) / 2, j + 1) = sums.xx.col(j).head(j + 1);
  return {{"count", {sums.count}},
          {"log_weight", {sums.log_weight}},
          {"error", {sums.error}},
          {"decay_ratio", {sums.decay_ratio}},
          {"unit", {to_vector(sums.unit)}},
          {"magnitude", {to_vector(sums.magnitude)}},
          {"weight", pairs_of(&sums.weight, 1)},
          {"mean", pairs_of(sums.mean.data(), sums.mean.size())},
          {"xx", pairs_of(xx.data(), xx.size())},
          {"xy", pairs_of(sums.xy.data(), sums.xy.size())},
          {"yy", pairs_of(sums.yy.data(), sums.yy.size())}};
}

// Version 1 took its sums about 0, and kept no record of decay or of which inputs were integers.
Sums<Dd> read_sums(const Archive& stored, Index m) {
  const Index k = stored.get<Matrix>("yy").rows();
  const VecDd xx = read_pairs(stored, "xx", cells(m, m + 1) / 2);
  const VecDd xy = read_pairs(stored, "xy", cells(m, k));
  Sums<Dd> sums = Sums<Dd>::zero(m, k);
  for (Index j = 0; j < m; ++j) sums.xx.col(j).head(j + 1) = xx.segment(j * (j + 1) / 2, j + 1);
  std::copy_n(xy.data(), xy.size(), sums.xy.data());
  sums.yy = read_pairs(stored, "yy", static_cast<double>(k));
  sums.weight = read_pairs(stored, "weight", 1)[0];
  sums.mean = read_pairs(stored, "mean", static_cast<double>(m + k));
  sums.count = stored.get<double>("count");
  sums.log_weight = stored.get<double>("log_weight");
  sums.error = stored.get<double>("error");
  sums.unit = map(stored.get<std::vector<double>>("unit"));
  sums.decay_ratio = stored.get<std::optional<double>>("decay_ratio").value_or(1);
  if (stored.find("magnitude") != nullptr)
    sums.magnitude = map(stored.get<std::vector<double>>("magnitude"));

  require_field(sums.weight.hi >= 0, "weight");
  require_field(
      sums.count >= 0 && sums.count < kInfinity && (sums.count > 0) == (sums.weight.hi > 0),
      "count");
  require_field(std::isfinite(sums.log_weight), "log_weight");
  require_field(sums.error >= 0 && sums.error < kInfinity, "error");
  require_field(sums.unit.size() == m + k && sums.unit.unaryExpr(&nearest_power) == sums.unit,
                "unit");
  require_field(sums.decay_ratio > 0 && sums.decay_ratio <= 1, "decay_ratio");
  require_field(sums.magnitude.allFinite() && (sums.magnitude.array() >= 0).all(), "magnitude");
  return sums;
}

}  // namespace gramfit::detail
