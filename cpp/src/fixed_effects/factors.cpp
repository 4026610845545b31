#include "fixed_effects/factors.hpp"

#include <numeric>

namespace gramfit::detail {
namespace {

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
double independent_effects(const std::vector<const Codes*>& factors) {
  Index count = 0;
  for (std::size_t f = 0; f < factors.size(); ++f) {
    Index repeated = 1;
    for (std::size_t earlier = 0; earlier < f; ++earlier)
      repeated = std::max(repeated, components(*factors[earlier], *factors[f]));
    count += factors[f]->count() - repeated;
  }
  return static_cast<double>(count);
}

// Whether each level of the first lies within one of the second.
bool is_nested(const Codes& inner, const Codes& outer) {
  for (std::size_t row = 0; row < inner.of_row.size(); ++row) {
    const std::int32_t level = inner.of_row[row];
    if (level >= 0 && outer.of_row[row] != outer.of_row[inner.first_rows[level]]) return false;
  }
  return true;
}

}  // namespace

Factors::Factors(const std::vector<Source>& keys, const std::optional<Source>& weights,
                 Runtime& runtime)
    : keys_(keys) {
  codes.reserve(keys.size());
  std::vector<const Codes*> all;
  all.reserve(keys.size());
  for (const Source& key : keys) all.push_back(&codes.emplace_back(key, weights, runtime));
  df = independent_effects(all);
}

double Factors::nested_df(const std::vector<Codes>& clusters) const {
  std::vector<const Codes*> nested;
  for (const Codes& factor : codes) {
    if (std::ranges::any_of(clusters, [&](const Codes& each) { return is_nested(factor, each); }))
      nested.push_back(&factor);
  }
  return independent_effects(nested);
}

std::vector<Level> Factors::levels(std::size_t factor) const {
  std::vector<Level> all;
  all.reserve(codes[factor].count());
  for (const Index row : codes[factor].first_rows)
    all.push_back(level_of(keys_[factor], 0, keys_[factor].at(row, 0)));
  return all;
}

}  // namespace gramfit::detail
