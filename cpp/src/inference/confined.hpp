// What only one cluster determines. Its residuals are orthogonal to such a direction, so a sandwich
// gives that no variance, however uncertain it is. Without clusters, each row counts as one.
#pragma once

#include "inference/whitened_rows.hpp"

namespace gramfit::detail {

/// An orthonormal basis, in whitened coordinates, of the directions whose fitted values lie within
/// one cluster. They are null vectors of the meat, so it takes a pass only if that has some.
/// For that `whiten` gives rows of its own, whose error is `error`.
MatD confined_directions(const GaussianFit& fit, const std::function<WhitenedRows()>& whiten,
                         const Design& design, const Codes* clusters, const MatD& meat,
                         double error, Runtime& runtime);

/// The features that are 0 outside one cluster. Absorbed effects may spread such a feature over all
/// rows, as those of periods do with the treatment of a single unit, so this reads it as it was
/// given.
Indices confined_features(const Design& given, const Factors& factors, const Codes* clusters,
                          Runtime& runtime);

}  // namespace gramfit::detail
