// Double-double arithmetic, on scalars and on vectors. It needs -ffp-contract=off.
#pragma once

namespace gramfit::detail {

/// a·b − product, exactly. The kernels specialise it for their vectors.
template <class V>
struct ProductError {
  static V of(V a, V b, V product) { return __builtin_fma(a, b, -product); }
};

/// The unevaluated sum hi + lo: about 32 digits. A sum's error is relative to its operands.
template <class V>
struct Twofold {
  V hi{};
  V lo{};

  Twofold() = default;
  Twofold(V high) : hi(high) {}
  Twofold(V high, V low) : hi(high), lo(low) {}
  explicit operator V() const { return hi; }

  static Twofold sum(V a, V b) {
    const V s = a + b;
    const V b_taken = s - a;
    return {s, (a - (s - b_taken)) + (b - b_taken)};
  }
  static Twofold product(V a, V b) {
    const V p = a * b;
    return {p, ProductError<V>::of(a, b, p)};
  }
  static Twofold normalised(V large, V small) {
    const V s = large + small;
    return {s, small - (s - large)};
  }

  friend Twofold operator-(Twofold a) { return {-a.hi, -a.lo}; }
  friend Twofold operator+(Twofold a, Twofold b) {
    const Twofold s = sum(a.hi, b.hi);
    return normalised(s.hi, s.lo + (a.lo + b.lo));
  }
  friend Twofold operator-(Twofold a, Twofold b) { return a + -b; }
  friend Twofold operator*(Twofold a, Twofold b) {
    const Twofold p = product(a.hi, b.hi);
    return normalised(p.hi, p.lo + (a.hi * b.lo + a.lo * b.hi));
  }
  friend Twofold operator/(Twofold a, Twofold b) {
    const V first = a.hi / b.hi;
    return normalised(first, (a - b * first).hi / b.hi);
  }
  Twofold& operator+=(Twofold b) { return *this = *this + b; }
  Twofold& operator-=(Twofold b) { return *this = *this - b; }
  Twofold& operator*=(Twofold b) { return *this = *this * b; }
};

}  // namespace gramfit::detail
