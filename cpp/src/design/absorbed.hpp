// What some categories explain of each column of [Φ T]. A design takes that off its rows as it
// packs them, so all that follows fits what is left (Frisch, Waugh and Lovell).
#pragma once

#include "data/groups.hpp"

namespace gramfit::detail {

struct Absorbed {
  /// Takes the effects on these columns off the first columns of z, which have been multiplied by
  /// its last one, and by `scale` unless that is null.
  void subtract(Rows rows, const Indices& own, const double* scale, const Columns& z) const;

  std::vector<Codes> factors;
  /// For each factor, levels × (M + K). Their weighted means are 0, so each column keeps its own.
  std::vector<RowMajor> effects;
  std::vector<VecD> level_weights;
  VecD sensitivity;  // M: what the columns' rounding was before; see Term::sensitivity.
  VecD spread;       // M + K: their centred norms before.
  double df = 0;     // The effects that are not redundant, beside an intercept.
  double error = 0;  // What the iteration left of them, relative to what remains of the columns.
  bool cancels = false;  // So little remains that it must be found in double-double.
};

}  // namespace gramfit::detail
