// Vectors of the instruction set that this file is compiled for. All intrinsics are here.
#pragma once

#include <cstdint>
#include <utility>

#include "kernels/kernels.hpp"
#include "kernels/twofold.hpp"

#ifdef __AVX2__
// gcc 12 reports its own AVX-512 headers.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define GRAMFIT_INLINE inline __attribute__((always_inline))
#define GRAMFIT_UNROLL _Pragma("GCC unroll 32")

namespace gramfit::detail::GRAMFIT_ISA {

#ifdef __AVX512F__
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

using Vec = double __attribute__((vector_size(8 * kLanes)));
using Bits = std::int64_t __attribute__((vector_size(8 * kLanes)));
using Floats = float __attribute__((vector_size(8 * kLanes)));
using HalfFloats = float __attribute__((vector_size(4 * kLanes)));
using Wide = Twofold<Vec>;

template <class T>
constexpr Index kWidth = 8 * kLanes / static_cast<Index>(sizeof(T));

GRAMFIT_INLINE Index least(Index a, Index b) { return a < b ? a : b; }

template <class V = Vec>
GRAMFIT_INLINE V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
GRAMFIT_INLINE void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

GRAMFIT_INLINE Vec splat(double x) { return x - Vec{}; }
GRAMFIT_INLINE Floats splat(float x) { return x - Floats{}; }

// For each instruction set: a·b + c, square root, conversions, and loads of the first n values.
#ifdef __AVX512F__
GRAMFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return _mm512_fmadd_pd(a, b, c); }
GRAMFIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
GRAMFIT_INLINE Vec root_of(Vec a) { return _mm512_sqrt_pd(a); }
GRAMFIT_INLINE Vec widen(HalfFloats a) { return _mm512_cvtps_pd(a); }
GRAMFIT_INLINE HalfFloats narrow(Vec a) { return _mm512_cvtpd_ps(a); }
template <class T>
GRAMFIT_INLINE Vec load_first(const void* from, Index n) {
  const auto mask = static_cast<__mmask8>((1U << n) - 1);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd(mask, from);
  return widen(_mm256_maskz_loadu_ps(mask, from));
}
#elif defined(__AVX2__)
GRAMFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return _mm256_fmadd_pd(a, b, c); }
GRAMFIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
GRAMFIT_INLINE Vec root_of(Vec a) { return _mm256_sqrt_pd(a); }
GRAMFIT_INLINE Vec widen(HalfFloats a) { return _mm256_cvtps_pd(a); }
GRAMFIT_INLINE HalfFloats narrow(Vec a) { return _mm256_cvtpd_ps(a); }
template <class T>
GRAMFIT_INLINE Vec load_first(const void* from, Index n) {
  const __m128i mask =
      _mm_cmpgt_epi32(_mm_set1_epi32(static_cast<int>(n)), _mm_setr_epi32(0, 1, 2, 3));
  if constexpr (sizeof(T) == 8) {
    return _mm256_maskload_pd(static_cast<const double*>(from), _mm256_cvtepi32_epi64(mask));
  }
  return widen(_mm_maskload_ps(static_cast<const float*>(from), mask));
}
#else
#ifdef __aarch64__
GRAMFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return vfmaq_f64(c, a, b); }
GRAMFIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
#else
GRAMFIT_INLINE Vec mul_add(Vec a, Vec b, Vec c) { return a * b + c; }
GRAMFIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }
#endif
GRAMFIT_INLINE Vec root_of(Vec a) { return Vec{__builtin_sqrt(a[0]), __builtin_sqrt(a[1])}; }
GRAMFIT_INLINE Vec widen(HalfFloats a) { return __builtin_convertvector(a, Vec); }
GRAMFIT_INLINE HalfFloats narrow(Vec a) { return __builtin_convertvector(a, HalfFloats); }
template <class T>
GRAMFIT_INLINE Vec load_first(const void* from, Index n) {
  const auto* bytes = static_cast<const char*>(from);
  return Vec{n > 0 ? load<T>(bytes) : 0.0, n > 1 ? load<T>(bytes + sizeof(T)) : 0.0};
}
#endif

/// kLanes values of type T, as doubles.
template <class T>
GRAMFIT_INLINE Vec load_as(const void* from) {
  if constexpr (sizeof(T) == 8) return load(from);
  return widen(load<HalfFloats>(from));
}

template <int Span, bool High, int... Lane>
GRAMFIT_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, ((Lane & Span) != 0 ? kLanes + Lane - Span : Lane) + (High ? Span : 0)...);
}

/// Alternating runs of Span lanes from a and b: their even runs, or their odd ones if High.
template <int Span, bool High>
GRAMFIT_INLINE Vec interleave(Vec a, Vec b) {
  return interleave<Span, High>(a, b, std::make_integer_sequence<int, kLanes>());
}

/// Transposes kLanes vectors.
template <int Span = kLanes / 2>
GRAMFIT_INLINE void transpose(Vec* v) {
  GRAMFIT_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if ((i & Span) != 0) continue;
    const Vec low = interleave<Span, false>(v[i], v[i + Span]);
    v[i + Span] = interleave<Span, true>(v[i], v[i + Span]);
    v[i] = low;
  }
  if constexpr (Span > 1) transpose<Span / 2>(v);
}

/// For loops in which loading is most of the work.
GRAMFIT_INLINE void fetch_ahead(const char* from) { __builtin_prefetch(from + 2048, 0, 2); }

/// kLanes contiguous rows, as Count columns in the first of kLanes vectors. A small Count leaves
/// most of the shuffles dead.
template <class T, int Count>
GRAMFIT_INLINE void load_turned(const char* from, Index row_stride, Vec* v) {
  GRAMFIT_UNROLL
  for (int r = 0; r < kLanes; ++r) {
    const char* row = from + r * row_stride;
    v[r] = Count == kLanes ? load_as<T>(row) : load_first<T>(row, Count);
    if (r < Count) fetch_ahead(from + r * kLanes * sizeof(T));
  }
  transpose(v);
}

/// Lane i of the result is the sum of v[i]. Overwrites the kLanes vectors.
template <int Span = kLanes / 2>
GRAMFIT_INLINE Vec sum_each(Vec* v) {
  GRAMFIT_UNROLL
  for (int i = 0; i < Span; ++i) {
    v[i] = interleave<Span, false>(v[i], v[i + Span]) + interleave<Span, true>(v[i], v[i + Span]);
  }
  if constexpr (Span > 1) return sum_each<Span / 2>(v);
  return v[0];
}

template <int Span = kLanes / 2>
GRAMFIT_INLINE double sum_lanes(Vec v) {
  v += interleave<Span, true>(v, v);
  if constexpr (Span > 1) return sum_lanes<Span / 2>(v);
  return v[0];
}

}  // namespace gramfit::detail::GRAMFIT_ISA

template <>
struct gramfit::detail::ProductError<gramfit::detail::GRAMFIT_ISA::Vec> {
  using Vec = GRAMFIT_ISA::Vec;
  static GRAMFIT_INLINE Vec of(Vec a, Vec b, Vec product) {
#if defined(__AVX2__) || defined(__aarch64__)
    return GRAMFIT_ISA::mul_add(a, b, -product);
#else
    // Dekker's product, from halves of 26 bits.
    const auto upper_half = [](Vec x) {
      const Vec spread = x * 134217729.0;
      return spread - (spread - x);
    };
    const Vec a1 = upper_half(a);
    const Vec b1 = upper_half(b);
    const Vec a2 = a - a1;
    const Vec b2 = b - b1;
    return (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2;
#endif
  }
};

namespace gramfit::detail::GRAMFIT_ISA {

GRAMFIT_INLINE Wide load_wide(const Columns& z, Index at) {
  return {load(z.hi + at), load(z.lo + at)};
}

GRAMFIT_INLINE void store_wide(const Columns& z, Index at, Wide value) {
  store(z.hi + at, value.hi);
  store(z.lo + at, value.lo);
}

// For code that serves both precisions, in which V is Vec or Wide.
template <class V>
constexpr bool kWide = sizeof(V) > sizeof(Vec);

GRAMFIT_INLINE Vec high_part(Vec v) { return v; }
GRAMFIT_INLINE Vec high_part(Wide v) { return v.hi; }

template <class V>
GRAMFIT_INLINE V load_at(const Columns& z, Index at) {
  if constexpr (kWide<V>)
    return load_wide(z, at);
  else
    return load(z.hi + at);
}

GRAMFIT_INLINE void store_at(const Columns& z, Index at, Vec value) { store(z.hi + at, value); }
GRAMFIT_INLINE void store_at(const Columns& z, Index at, Wide value) { store_wide(z, at, value); }
GRAMFIT_INLINE Wide mul_add(Wide a, Wide b, Wide c) { return a * b + c; }

/// Terms that add_product may gather before its low part's own rounding, which grows as the square
/// of their number, would show in the test for rank.
constexpr Index kExtendedRun = 16;

/// sum += a·b, leaving the sum unnormalised.
GRAMFIT_INLINE void add_product(Wide& sum, Wide a, Wide b) {
  const Wide product = Wide::product(a.hi, b.hi);
  const Wide next = Wide::sum(sum.hi, product.hi);
  sum.hi = next.hi;
  sum.lo += next.lo + mul_add(a.hi, b.lo, mul_add(a.lo, b.hi, product.lo));
}

void few_gram(const Strided& x, const char* y, const double* shift, const FewSums& sums);
void sum_targets(const TargetSums& job);
Index solve_small(const SmallShape& shape, const SmallSystems& systems, const SmallResults& results,
                  double* scratch, Shortfall* shortfalls);
void splines(const SplineTable& table, const Columns& x, const BandedRows& out);

extern const PackKernels kPack;
extern const ProductKernels kProducts;
extern const VectorKernels kVectors;
extern const BasisKernels kBases;
extern const BandKernels kBands;
extern const SmallKernels kSmall;
extern const LevelKernels kLevels;
extern const FamilyKernels kFamilies;

}  // namespace gramfit::detail::GRAMFIT_ISA
