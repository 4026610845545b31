// Sine and cosine of an angle given in turns, on scalars and on vectors.
//
// They use only +, − and ×, so their bits are the same on every platform, which the C library's are
// not. Multiples of a quarter turn give exact zeros. The moons' samples depend on every operation.
#pragma once

namespace gramfit::detail {

/// The nearest whole number, for |x| < 2⁵¹.
template <class V>
inline __attribute__((always_inline)) V nearest(V x) {
  constexpr double kDropsFraction = 0x1.8p52;
  return (x + kDropsFraction) - kDropsFraction;
}

template <class V>
struct OnCircle {
  V sin;
  V cos;
};

template <class V>
inline __attribute__((always_inline)) OnCircle<V> on_circle(V turns) {
  constexpr double kQuarterTurn = 1.5707963267948966;
  const V quarters = (turns - nearest(turns)) * 4.0;
  const V quadrant = nearest(quarters);  // From −2 to 2.
  const V x = (quarters - quadrant) * kQuarterTurn;
  const V square = x * x;
  // Taylor's series, nested. For |x| ≤ π/4 the first term left out is below 3e-18.
  V sin = V{} + 1.0;
  V cos = sin;
#pragma GCC unroll 8
  for (int n = 16; n > 0; n -= 2) {
    sin = 1.0 - square * (1.0 / (n * (n + 1))) * sin;
    cos = 1.0 - square * (1.0 / (n * (n - 1))) * cos;
  }
  sin *= x;
  // The sine and cosine of the quadrant, as polynomials that are exact at its five values.
  const V q2 = quadrant * quadrant;
  const V along = nearest(1.0 + q2 * (q2 - 7.0) * (1.0 / 6));
  const V across = nearest(quadrant * (4.0 - q2) * (1.0 / 3));
  return {sin * along + cos * across, cos * along - sin * across};
}

}  // namespace gramfit::detail
