// Basis functions, a column at a time.
#include "kernels/exponential.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

// Zero for a finite x, and NaN otherwise: a bounded function must not hide an infinity.
GRAMFIT_INLINE Vec poison(Vec x) { return x * 0.0; }

// exp(x) for x ≤ 0. Tails below 1e-150 become 0, as their products would be subnormal and slow.
GRAMFIT_INLINE Vec decay(Vec x) {
  constexpr double kSmallest = -345.0;
  const Bits kept = x > kSmallest;
  return kept ? exponential(kept ? x : Vec{}) : Vec{};
}

void multiply(const Columns& left, const Columns& right, const Columns& result) {
  const Columns a = left;
  const Columns b = right;
  const Columns out = result;
  for (Index i = 0; i < out.rows; i += kLanes) {
    if (out.lo == nullptr) {
      store(out.hi + i, load(a.hi + i) * load(b.hi + i));
    } else {
      store_wide(out, i, load_wide(a, i) * load_wide(b, i));
    }
  }
}

// x − center, with the low part added once the large parts have cancelled.
GRAMFIT_INLINE Vec distance_at(const Columns& x, Index i, double center) {
  const Vec distance = load(x.hi + i) - center;
  return x.lo != nullptr ? distance + load(x.lo + i) : distance;
}

void difference(const Columns& input, double origin, const Columns& result) {
  const Columns x = input;
  const Columns out = result;
  for (Index i = 0; i < out.rows; i += kLanes) {
    if (out.lo == nullptr) {
      store(out.hi + i, distance_at(x, i, origin));
    } else {
      const Wide high = Wide::sum(load(x.hi + i), splat(-origin));
      store_wide(out, i, Wide::sum(high.hi, high.lo + load(x.lo + i)));
    }
  }
}

void add_offsets(const Columns& input, double origin, double width, double* out, double* squares) {
  const Columns x = input;
  const double per_width = 1 / width;
  for (Index i = 0; i < x.rows; i += kLanes) {
    const Vec offset = distance_at(x, i, origin) * per_width;
    store(out + i, offset);
    store(squares + i, mul_add(offset, offset, load(squares + i)));
  }
}

GRAMFIT_INLINE Vec bump_by_differences(const Columns* x, const Bump& bump, double per_width,
                                       Index i) {
  Vec squares{};
  Vec check{};
  for (Index d = 0; d < bump.inputs; ++d) {
    const Vec distance = distance_at(x[d], i, bump.center[d]) * per_width;
    squares = mul_add(distance, distance, squares);
    check += poison(load(x[d].hi + i));
  }
  return decay(squares * -0.5) + check;
}

void gaussian(const Columns* x, const Bump& given, double* out) {
  // A squared distance may be this many times smaller than the terms that it is the difference of.
  constexpr double kMostCancellation = 8;
  const Bump bump = given;
  const double per_width = 1 / bump.width;
  for (Index i = 0, rows = x[0].rows; i < rows; i += kLanes) {
    if (bump.squares == nullptr) {
      store(out + i, bump_by_differences(x, bump, per_width, i));
      continue;
    }
    const Vec terms = load(bump.squares + i) + bump.center_square;
    const Vec squares = mul_add(load(out + i), splat(-2.0), terms);
    // Each lane decides for itself, so a row's value does not depend on its neighbours. NaN and
    // overflow fail the test too.
    const Bits safe =
        terms + poison(squares) <= kMostCancellation * (squares > 1 ? squares : splat(1.0));
    const Vec value = decay((squares > 0 ? squares : Vec{}) * -0.5);
    const bool all_safe = sum_lanes(safe ? Vec{} : splat(1.0)) == 0;
    store(out + i, all_safe ? value : safe ? value : bump_by_differences(x, bump, per_width, i));
  }
}

void sigmoid(const Columns& input, double center, double width, double* out) {
  const Columns x = input;
  for (Index i = 0; i < x.rows; i += kLanes) {
    const Vec z = distance_at(x, i, center) / width;
    const Vec tail = decay(z < 0 ? z : -z);
    store(out + i, (z < 0 ? tail : splat(1.0)) / (tail + 1.0) + poison(load(x.hi + i)));
  }
}

// What is left of the turns beyond a whole number. From 2⁵² on, every double is whole.
GRAMFIT_INLINE Vec fraction(Vec turns) {
  const Vec offset = turns < 0 ? splat(-0x1p52) : splat(0x1p52);
  return turns * turns >= 0x1p104 ? Vec{} : turns - ((turns + offset) - offset);
}

void fourier(const Columns& input, double period, double harmonic, double* sin, double* cos) {
  const Columns x = input;
  for (Index i = 0; i < x.rows; i += kLanes) {
    // Whole periods are dropped in double-double, so that a timestamp keeps its phase.
    const Wide value(load(x.hi + i), x.lo != nullptr ? load(x.lo + i) : Vec{});
    const Wide turns = value / Wide(splat(period));
    const Wide phase = Wide::sum(fraction(turns.hi), fraction(turns.lo));
    const OnCircle<Vec> point = on_circle((phase * Wide(splat(harmonic))).hi + poison(value.hi));
    store(sin + i, point.sin);
    store(cos + i, point.cos);
  }
}

}  // namespace

constinit const BasisKernels kBases{multiply, difference, add_offsets, gaussian,
                                    sigmoid,  fourier,    splines};

}  // namespace gramfit::detail::GRAMFIT_ISA
