#include "gram/growth.hpp"

namespace gramfit::detail {

bool has_categories(const Basis& basis) {
  bool found = false;
  for_each_term(basis, [&](const PlacedTerm& placed) {
    found = found || placed.term->learns() == Learns::levels;
  });
  return found;
}

Basis with_levels(const Basis& basis, Index inputs, const LevelsByColumn& seen, bool keeps_first) {
  ColumnStatistics statistics(seen);
  statistics.keeps_first = keeps_first;
  return learn(basis, inputs, statistics);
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
