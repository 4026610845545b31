// The stored form of Moments, which docs/saving.md describes.
#include "basis/placement.hpp"
#include "gram/growth.hpp"
#include "gram/moments.hpp"
#include "gram/stored_sums.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Inputs that a basis may ignore cost nothing to store, so only a limit can keep a false count
// small.
constexpr Index kMostInputs = Index{1} << 22;

constexpr std::array<std::string_view, 3> kPrecisionNames{"auto", "double", "extended"};

LevelsByColumn read_seen(const Archive& stored) {
  LevelsByColumn seen;
  for (const List& entry :
       stored.get<std::optional<std::vector<List>>>("seen").value_or(std::vector<List>())) {
    require_field(entry.size() == 3, "seen");
    Index column = 0;
    transfer(column, entry.data(), "seen");
    transfer(seen[column].levels, &entry[1], "seen");
    transfer(seen[column].order, &entry[2], "seen");
  }
  return seen;
}

}  // namespace
}  // namespace detail

using namespace detail;

Value Moments::state() const { return impl_->state(); }

Value Moments::Impl::state() const {
  const Layout& own = total.features.layout();
  List levels;
  for (const auto& [column, each] : seen)
    levels.push_back({List{to_value(column), to_value(each.levels), to_value(each.order)}});
  Record record{{"basis", detail::describe(basis)},
                {"precision", {std::string(kPrecisionNames[static_cast<std::size_t>(precision)])}},
                {"names", own.names ? to_value(*own.names) : Value()},
                {"dropped", to_value(dropped)},
                {"seen", {levels}},
                {"outside", {outside}},
                {"inputs", to_value(own.inputs)},
                {"widths", {own.widths}},
                {"origin", {own.origin}}};
  std::ranges::move(describe(total.sums), std::back_inserter(record));
  return {std::move(record)};
}

void Moments::Impl::merge(const Value& other) {
  const Moments part = from_state(other);
  const Impl& more = *part.impl_;
  if (more.layout) add({more.total, more.dropped, more.seen, more.outside});
}

Moments Moments::from_state(const Value& state) {
  Archive stored(state);
  const auto precision = stored.get<std::string>("precision");
  const auto known = std::ranges::find(kPrecisionNames, precision);
  require_field(known != kPrecisionNames.end(), "precision");
  Moments moments(basis_of(stored.get<Value>("basis")),
                  static_cast<Precision>(known - kPrecisionNames.begin()));
  Impl& self = *moments.impl_;
  Layout layout;
  std::optional<Names> names;
  stored("inputs", layout.inputs)("widths", layout.widths)("origin", layout.origin)("names", names)(
      "dropped", self.dropped);
  if (layout.inputs == 0) return moments;
  require_field(layout.inputs > 0 && layout.inputs <= kMostInputs, "inputs");
  require_field(!names || std::ssize(*names) == layout.inputs, "names");
  require_field(self.dropped.value_or(0) >= 0, "dropped");
  stored("outside", self.outside);
  require_field((map(self.outside).array() >= 0).all(), "outside");
  layout.names = shared_names(names.value_or(Names()));
  self.seen = read_seen(stored);
  layout.basis = with_levels(self.basis, layout, self.seen, true);
  const Features features(std::move(layout));
  Sums<Dd> sums = read_sums(stored, features.count());
  require_field(sums.k() > 0, "yy");
  require_field(sums.magnitude.size() == 0 || sums.magnitude.size() == features.input_count(),
                "magnitude");
  self.start({features, std::move(sums)});
  return moments;
}

}  // namespace gramfit
