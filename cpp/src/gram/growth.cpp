#include "gram/growth.hpp"

#include "basis/placement.hpp"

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

LevelsByColumn merged(LevelsByColumn a, const LevelsByColumn& b) {
  for (const auto& [column, seen] : b) a[column] = merged(a[column], seen);
  return a;
}

}  // namespace gramfit::detail
