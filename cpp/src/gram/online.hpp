// Changing sums in place. Nothing here allocates, locks, throws or starts a thread.
#pragma once

#include <gramfit/moments.hpp>

#include "gram/sums.hpp"

namespace gramfit::detail {

constexpr Index kMostUnrolled = 8;

/// Calls visit with m as a compile-time constant if it is small, so that the loops unroll.
template <Index M = 1, class Visitor>
Status with_size(Index m, Visitor visit) {
  if constexpr (M > kMostUnrolled) {
    return visit(m);
  } else {
    return m == M ? visit(std::integral_constant<Index, M>()) : with_size<M + 1>(m, visit);
  }
}

inline bool in_plain_units(const Sums<Dd>& sums) { return (sums.unit.array() == 1).all(); }

/// Doubles of scratch that add_row and solve_in_place need.
constexpr Index online_scratch(Index m, Index k) { return m * m + 3 * m + 2 * k; }

/// With `exact`, the products are in double-double; otherwise only their running sums are.
Status add_row(Sums<Dd>& sums, const double* x, const double* y, double weight, bool exact,
               double* scratch) noexcept;

void decay(Sums<Dd>& sums, double factor) noexcept;

}  // namespace gramfit::detail
