// ΦᵀΦ and P taken apart in double-double, for any rank and without a λ.
#pragma once

#include "equations/coordinates.hpp"
#include "equations/scaling.hpp"

namespace gramfit::detail {

/// Directions are columns, in the coordinates of `scaling`.
struct Whitened {
  Scaling scaling;
  /// M × r, orthonormal under ΦᵀΦ. Every penalised solution lies in their span: they are orthogonal
  /// to `data_null` under P, and to `common_null` as raw coefficients.
  MatDd root;
  Index free = 0;      // The first columns of `root`, which P does not touch.
  MatDd penalty_root;  // Its Gram matrix is P on the other columns.
  MatDd data_null;     // The null space of ΦᵀΦ, apart from that of P.
  MatDd prior;         // The same space, orthonormal under P.
  MatDd common_null;   // The null space of both.
  /// log det of the Gram matrix of the free directions, as raw coefficients.
  double log_free_volume = 0;
};

Whitened whiten(const Sums<Dd>& sums, const Penalty& penalty, const Coordinates& coordinates,
                Runtime& runtime);

/// Makes `directions` orthogonal to `null`, in the inner product whose root `measure` applies.
/// Returns `null` made orthonormal in it.
MatDd project_out(const MatDd& null, const std::function<MatDd(const MatDd&)>& measure,
                  MatDd& directions, Runtime& runtime);

}  // namespace gramfit::detail
