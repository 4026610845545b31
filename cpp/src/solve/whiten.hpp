// ΦᵀΦ and P taken apart in double-double, for any rank and without a λ.
#pragma once

#include "solve/scaling.hpp"

namespace gramfit::detail {

/// Directions are columns, in the coordinates of `scaling`.
struct Whitened {
  Scaling scaling;
  /// M × r, orthonormal under ΦᵀΦ. Every penalised solution lies in their span: they are orthogonal
  /// to `unseen` under P, and to `idle` in the weights' own units.
  MatX root;
  Index free = 0;  // The first columns of `root`, which P does not touch.
  MatX held;       // heldᵀ·held is P on the other columns.
  MatX unseen;     // Directions that only the data cannot see.
  MatX prior;      // The same space, orthonormal under P.
  MatX idle;       // Directions that neither the data nor P can see.
};

Whitened whiten(const Sums<Dd>& sums, const Penalty& penalty, Runtime& runtime);

}  // namespace gramfit::detail
