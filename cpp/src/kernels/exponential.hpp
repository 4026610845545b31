// exp and log of vectors, to within a few roundings.
#pragma once

#include "kernels/circle.hpp"
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {

constexpr double kLn2High = 0x1.62e42feep-1;  // Short enough that its multiples are exact.
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

/// exp(x) = 2^power·(1 + rest·series), where |rest| ≤ log(2)/2.
struct Reduced {
  GRAMFIT_INLINE explicit Reduced(Vec x)
      : power(nearest(x * 1.4426950408889634)), rest((x - power * kLn2High) - power * kLn2Low) {
    double coefficient = 1.0 / 6227020800.0;  // 1/13!
    series = splat(coefficient);
    GRAMFIT_UNROLL
    for (int n = 13; n > 1; --n) {
      coefficient = n > 2 ? coefficient * n : 1.0;
      series = mul_add(series, rest, splat(coefficient));
    }
  }

  Vec power;
  Vec rest;
  Vec series;
};

/// 2^n, for a whole n from −1022 to 1023.
GRAMFIT_INLINE Vec power_of_two(Vec n) {
  // The low bits of this sum are the biased exponent.
  return __builtin_bit_cast(Vec, (__builtin_bit_cast(Bits, n + (0x1p52 + 1023)) & 0x7FF) << 52);
}

/// It keeps a NaN.
GRAMFIT_INLINE Vec clamped(Vec x, double least, double most) {
  return x < least ? splat(least) : x > most ? splat(most) : x;
}

/// For |x| ≤ 708.
GRAMFIT_INLINE Vec exponential(Vec x) {
  const Reduced parts(x);
  return mul_add(parts.series, parts.rest, splat(1.0)) * power_of_two(parts.power);
}

/// exp(x) − 1, likewise.
GRAMFIT_INLINE Vec exponential_less_one(Vec x) {
  const Reduced parts(x);
  const Vec scale = power_of_two(parts.power);
  return mul_add(parts.series * parts.rest, scale, scale - 1.0);
}

/// For a positive x that is not subnormal.
GRAMFIT_INLINE Vec logarithm(Vec x) {
  constexpr std::int64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
  constexpr std::int64_t kOne = 0x3FF0000000000000;
  constexpr std::int64_t kWhole = 0x4330000000000000;  // 2⁵², whose low bits count units.
  // x = 2^power·mantissa, with the mantissa from √½ to √2.
  const Bits moved = __builtin_bit_cast(Bits, x) + (kOne - kRootOfHalf);
  const Vec power = __builtin_bit_cast(Vec, (moved >> 52) | kWhole) - (0x1p52 + 1023);
  const Vec mantissa = __builtin_bit_cast(Vec, (moved & 0x000FFFFFFFFFFFFF) + kRootOfHalf);
  // log(mantissa) = 2·atanh(s). The first term left out is below 1e-18.
  const Vec s = (mantissa - 1.0) / (mantissa + 1.0);
  Vec series = splat(2.0 / 21);
  GRAMFIT_UNROLL
  for (int n = 19; n > 0; n -= 2) series = mul_add(series, s * s, splat(2.0 / n));
  return mul_add(power, splat(kLn2High), mul_add(series, s, power * kLn2Low));
}

}  // namespace gramfit::detail::GRAMFIT_ISA
