#include "gram/growth.hpp"

#include "basis/placement.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {

Basis with_levels(const Basis& basis, const Layout& layout, const LevelsByColumn& seen,
                  bool keeps_first) {
  ColumnStatistics statistics(seen);
  statistics.keeps_first = keeps_first;
  const Names& names = names_of(layout);
  return learn(place(basis, names, layout.inputs), names, layout.inputs, statistics);
}

SumsAbout regrown(const SumsAbout& sums, const Basis& basis) {
  Features features = sums.features.regrown(basis);
  Sums<Dd> moved = sums.sums.rearranged(features.places_in(sums.features));
  return {std::move(features), std::move(moved)};
}

LevelsByColumn merged(LevelsByColumn a, const LevelsByColumn& b, const Names& names) {
  for (const auto& [column, seen] : b) {
    require_one_kind(a[column].levels, seen.levels,
                     join("column ", names.empty() ? text(column) : join("'", names[column], "'")));
    a[column] = merged(a[column], seen);
  }
  return a;
}

}  // namespace gramfit::detail
