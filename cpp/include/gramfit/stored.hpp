// Fits as stored values, and back. Nothing here is part of the interface.
#pragma once

#include <gramfit/fits.hpp>
#include <gramfit/glm.hpp>
#include <gramfit/instruments.hpp>
#include <gramfit/many.hpp>
#include <gramfit/value.hpp>
#include <variant>

namespace gramfit::detail {

/// Each kind comes before those that it derives from.
using AnyFit = std::variant<IvFit, LeastSquaresFit, RidgeCVFit, RidgeFit, LassoCVFit, LassoFit,
                            Posterior, GlmFit, AdditiveFit, RollingFits, GroupedFits>;

/// Reads the options `threads` and `cancel`, for a path that was deferred.
GRAMFIT_API Value store_fit(AnyFit fit, const Options& options);
/// Throws std::invalid_argument for a field of the wrong type. A method that finds shapes which do
/// not suit each other throws then.
GRAMFIT_API AnyFit restore_fit(const Value& stored);

}  // namespace gramfit::detail
