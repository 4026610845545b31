// What must hold of a stored fit before any method may index it. Each of these throws
// std::invalid_argument, and names a field.
#pragma once

#include <gramfit/saved.hpp>

#include "data/archive.hpp"

namespace gramfit::detail {

/// That the bases described anywhere in this value are no larger than so many bytes can account
/// for.
void require_modest_bases(const Value& value, std::size_t bytes);

// These look at a type's own members, and not at those of its base class.

void require_shapes(const AbsorbedFactor& factor);
void require_shapes(const AbsorbedSlopes& slopes);
void require_shapes(const ReducedForm& form);
void require_shapes(const Fit& fit);
void require_shapes(const RidgeFit& fit);
void require_shapes(const RidgeCVFit& fit);
void require_shapes(const LassoFit& fit);
void require_shapes(const LassoCVFit& fit);
void require_shapes(const GaussianFit& fit);
void require_shapes(const LeastSquaresFit& fit);
void require_shapes(const IvFit& fit);
void require_shapes(const Posterior& fit);
void require_shapes(const AdditiveFit& fit);
void require_shapes(const GlmFit& fit);
void require_shapes(const ManyFits& fits);
void require_shapes(const RollingFits& fits);
void require_shapes(const GroupedFits& fits);

}  // namespace gramfit::detail
