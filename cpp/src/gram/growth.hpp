// Sums whose categories gain levels as the rows arrive. They are kept with every indicator, since a
// later level may come before the one that `drop_first` would have left out.
#pragma once

#include "basis/column_statistics.hpp"
#include "gram/origin.hpp"

namespace gramfit::detail {

/// The basis of such sums, or unless `keeps_first`, the one that the caller asked for.
Basis with_levels(const Basis& basis, const Layout& layout, const LevelsByColumn& seen,
                  bool keeps_first);

/// The same sums for that basis. A level that is new to them has zeros.
SumsAbout regrown(const SumsAbout& sums, const Basis& basis);

/// Throws if a column turns from numbers to text, or back. `names` may be empty.
LevelsByColumn merged(LevelsByColumn a, const LevelsByColumn& b, const Names& names);

}  // namespace gramfit::detail
