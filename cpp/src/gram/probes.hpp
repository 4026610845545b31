// Random right-hand sides, whose solutions estimate the norms of an inverse.
#pragma once

#include "algebra/dense.hpp"
#include "runtime/random.hpp"

namespace gramfit::detail {

/// One a row. The sum of their outer products is about the identity.
inline MatD probes(Index m) {
  // With eight, an estimate falls short by a factor of 4 once in 10,000 times.
  constexpr Index kProbes = 8;
  if (m <= kProbes) return MatD::Identity(m, m);
  const RandomStream stream(0);
  const double range = std::sqrt(12.0 / kProbes);
  MatD values(kProbes, m);
  for (Index i = 0; i < values.size(); ++i) values.data()[i] = (stream.uniform(i) - 0.5) * range;
  return values;
}

/// The root of A's condition number, from ‖A‖², ‖A⁻¹‖ and the trace of A⁻¹, for a diagonal near 1.
/// tr(A²)/tr(A) is a cheap stand-in for the largest eigenvalue, of A and of its inverse.
inline double condition_of(Index m, double square_norm, double inverse_norm, double trace) {
  if (!(trace > 0)) return 1;
  return std::sqrt(
      std::max(1.0, square_norm / static_cast<double>(m) * inverse_norm / trace * inverse_norm));
}

}  // namespace gramfit::detail
