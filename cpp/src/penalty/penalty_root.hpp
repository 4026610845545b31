// The root and rank of a penalty that arrives as a bare matrix.
#pragma once

#include "algebra/sparse.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

/// Takes the rounding out of each set of joined features whose entries are whole multiples of one
/// number, as those of scaled difference penalties and their Kronecker sums are.
void restore_multiples(SparseDd& p);

/// The error of a P that was itself computed in double, relative to its diagonal.
constexpr double kPenaltyRounding = 64 * kUnitRoundoff;

/// B with P = BᵀB, and as many rows as P's rank. Each set of features that P joins is taken on its
/// own. Whole multiples of one number count as exact. Otherwise eigenvalues within the rounding of
/// the entries count as 0.
MatDd penalty_root(const SparseDd& p, Runtime& runtime);

}  // namespace gramfit::detail
