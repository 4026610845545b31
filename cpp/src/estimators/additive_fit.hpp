// The additive fit of some sums.
#pragma once

#include <gramfit/fits.hpp>

#include "estimators/additive_plan.hpp"
#include "fixed_effects/level_sums.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

/// `sums` are the centred ones of the plan's `rest`. `levels` is null unless it eliminates a term.
AdditiveFit fit_additive(const AdditivePlan& plan, Sums<Dd> sums, const LevelSums* levels,
                         Runtime& runtime);

}  // namespace gramfit::detail
