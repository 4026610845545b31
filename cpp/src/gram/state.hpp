// Sums as the plain arrays that are stored.
#pragma once

#include <gramfit/moments.hpp>

#include "gram/origin.hpp"

namespace gramfit::detail {

MomentsState state_of(const SumsAbout& total);

/// Throws, before it allocates, unless the state is whole and suits the basis.
SumsAbout sums_of(const MomentsState& state, const Basis& basis);

}  // namespace gramfit::detail
