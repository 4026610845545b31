// The stored form of Moments, which docs/streaming.md describes.
#include "basis/placement.hpp"
#include "gram/growth.hpp"
#include "gram/moments.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Inputs that a basis may ignore cost nothing to store, so only a limit can keep a false count
// small.
constexpr Index kMostInputs = Index{1} << 22;

constexpr std::array<std::string_view, 3> kPrecisionNames{"auto", "double", "extended"};

Value pairs_of(const Dd* values, Index count) {
  Matrix pairs(count, 2);
  for (Index i = 0; i < count; ++i) {
    pairs(i, 0) = values[i].hi;
    pairs(i, 1) = values[i].lo;
  }
  return {std::move(pairs)};
}

void require(bool whole, const char* part) {
  if (!whole) refuse_field(part);
}

// Pairs of columns are the high and low parts of double-doubles. Throws unless there are so many.
VecDd read_pairs(const Archive& stored, const char* part, double count) {
  const auto pairs = stored.get<Matrix>(part);
  require(static_cast<double>(pairs.rows()) == count && pairs.cols() == 2 && map(pairs).allFinite(),
          part);
  return from_parts(map(pairs).col(0), map(pairs).col(1));
}

LevelsByColumn read_seen(const Archive& stored) {
  LevelsByColumn seen;
  for (const List& entry :
       stored.get<std::optional<std::vector<List>>>("seen").value_or(std::vector<List>())) {
    require(entry.size() == 3, "seen");
    Index column = 0;
    transfer(column, entry.data(), "seen");
    transfer(seen[column].levels, &entry[1], "seen");
    transfer(seen[column].order, &entry[2], "seen");
  }
  return seen;
}

// Version 1 took its sums about 0, and kept no record of decay or of which inputs were integers.
Sums<Dd> read_sums(const Archive& stored, const Features& features) {
  const Index m = features.count();
  const Index k = stored.get<Matrix>("yy").rows();
  require(k > 0, "yy");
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

  require(sums.weight.hi >= 0, "weight");
  require(sums.count >= 0 && sums.count < kInfinity && (sums.count > 0) == (sums.weight.hi > 0),
          "count");
  require(std::isfinite(sums.log_weight), "log_weight");
  require(sums.error >= 0 && sums.error < kInfinity, "error");
  require(sums.unit.size() == m + k && sums.unit.unaryExpr(&nearest_power) == sums.unit, "unit");
  require(sums.decay_ratio > 0 && sums.decay_ratio <= 1, "decay_ratio");
  require((sums.magnitude.size() == 0 || sums.magnitude.size() == features.input_count()) &&
              sums.magnitude.allFinite() && (sums.magnitude.array() >= 0).all(),
          "magnitude");
  return sums;
}

}  // namespace
}  // namespace detail

using namespace detail;

Value Moments::state() const {
  const Layout& layout = impl_->total.features.layout();
  const Sums<Dd>& sums = impl_->total.sums;
  VecDd xx(sums.m() * (sums.m() + 1) / 2);
  for (Index j = 0; j < sums.m(); ++j)
    xx.segment(j * (j + 1) / 2, j + 1) = sums.xx.col(j).head(j + 1);
  List seen;
  for (const auto& [column, each] : impl_->seen)
    seen.push_back({List{to_value(column), to_value(each.levels), to_value(each.order)}});
  return {Record{
      {"basis", describe(impl_->basis)},
      {"precision", {std::string(kPrecisionNames[static_cast<std::size_t>(impl_->precision)])}},
      {"names", layout.names ? to_value(*layout.names) : Value()},
      {"dropped", to_value(impl_->dropped)},
      {"seen", {seen}},
      {"outside", {impl_->outside}},
      {"inputs", to_value(layout.inputs)},
      {"widths", {layout.widths}},
      {"origin", {layout.origin}},
      {"count", {sums.count}},
      {"log_weight", {sums.log_weight}},
      {"error", {sums.error}},
      {"decay_ratio", {sums.decay_ratio}},
      {"unit", {to_vector(sums.unit)}},
      {"magnitude", {to_vector(sums.magnitude)}},
      {"weight", pairs_of(&sums.weight, 1)},
      {"mean", pairs_of(sums.mean.data(), sums.mean.size())},
      {"xx", pairs_of(xx.data(), xx.size())},
      {"xy", pairs_of(sums.xy.data(), sums.xy.size())},
      {"yy", pairs_of(sums.yy.data(), sums.yy.size())}}};
}

Moments Moments::from_state(const Value& state) {
  Archive stored(state);
  const auto precision = stored.get<std::string>("precision");
  const auto known = std::ranges::find(kPrecisionNames, precision);
  require(known != kPrecisionNames.end(), "precision");
  Moments moments(basis_of(stored.get<Value>("basis")),
                  static_cast<Precision>(known - kPrecisionNames.begin()));
  Impl& self = *moments.impl_;
  Layout layout;
  std::optional<Names> names;
  stored("inputs", layout.inputs)("widths", layout.widths)("origin", layout.origin)("names", names)(
      "dropped", self.dropped);
  if (layout.inputs == 0) return moments;
  require(layout.inputs > 0 && layout.inputs <= kMostInputs, "inputs");
  require(!names || std::ssize(*names) == layout.inputs, "names");
  require(self.dropped.value_or(0) >= 0, "dropped");
  stored("outside", self.outside);
  require((map(self.outside).array() >= 0).all(), "outside");
  layout.names = shared_names(names.value_or(Names()));
  self.seen = read_seen(stored);
  layout.basis = with_levels(self.basis, layout, self.seen, true);
  const Features features(std::move(layout));
  self.start({features, read_sums(stored, features)});
  return moments;
}

}  // namespace gramfit
