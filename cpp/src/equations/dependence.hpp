// What linear dependence among the features means to the user.
#pragma once

#include "equations/problem.hpp"
#include "equations/scaling.hpp"

namespace gramfit::detail {

/// Directions along which the data leaves the coefficients open.
struct NullSpace {
  MatD directions;  // M × z, in the solver's coordinates and the data's units.
  VecD tolerance;   // z: how far from zero Φ times each may be, and still count as zero.

  /// For directions in scaled coordinates, found in sums with this error.
  static NullSpace of(const MatDd& null, const Scaling& scaling, double error);
};

struct Dependence {
  Indices columns;  // Raw features, in rising order.
  bool moves_intercept = false;
};

/// Leaves out what the terms imply, which the user cannot help.
Dependence explain(const Problem& problem, const MatDd& null, const Scaling& scaling,
                   const FirstMoments& moments);

/// Whether a model without an intercept has one all the same: a column of ones, or a full set of
/// dummies. `root` is that of the uncentred ΦᵀΦ.
bool spans_constant(const Sums<double>& centred, const MatD& root, Runtime& runtime);

}  // namespace gramfit::detail
