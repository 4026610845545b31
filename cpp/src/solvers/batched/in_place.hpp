// The ladder's double rung for a control loop: it never allocates, locks, throws or starts a
// thread.
#pragma once

#include "gram/online.hpp"

namespace gramfit::detail {

/// Ridge with the identity penalty. `intercept` is null to fit none.
Status solve_in_place(const Sums<Dd>& sums, double lam, double* coef, double* intercept,
                      double* scratch) noexcept;

}  // namespace gramfit::detail
