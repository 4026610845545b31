// The B-splines that are not zero at each x.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

// The last cell that starts at or before hi + lo, for a hi within the table.
GRAMFIT_INLINE Index find_cell(const SplineTable& table, double hi, double lo) {
  const auto bucket = static_cast<Index>((hi - table.breaks[0]) * table.buckets_per_unit);
  const auto reached = [&](Index cell) { return (hi - table.breaks[cell]) + lo >= 0; };
  Index cell = table.cell_of_bucket[bucket];
  Index last = table.cell_of_bucket[bucket + 1];
  while (last - cell > 1) {  // Only where the knots cluster does a bucket hold several.
    const Index middle = (cell + last + 1) / 2;
    const bool beyond = reached(middle);
    cell = beyond ? middle : cell;
    last = beyond ? last : middle - 1;
  }
  return cell + (last - cell) * static_cast<Index>(reached(last));
}

// Fixed is the degree, or −1 for any.
template <int Fixed, bool HasLowParts>
void splines_of(const SplineTable table, const Columns x, const BandedRows out) {
  const Index degree = Fixed < 0 ? table.degree : Fixed;
  const Index stride = Fixed < 0 ? out.stride : Fixed == 0 ? 1 : kBandPad;
  const double lowest = table.breaks[0];
  const double highest = table.breaks[table.cells];
  for (Index i = 0; i < x.rows; ++i) {
    const double hi = x.hi[i];
    const double lo = HasLowParts ? x.lo[i] : -0.0;
    const bool inside = hi >= lowest && hi <= highest;
    const Index cell = inside ? find_cell(table, hi, lo) : hi > highest ? table.cells - 1 : 0;
    const double t = ((hi - table.breaks[cell]) + lo) * table.inverse_length[cell];
    const double s = ((table.breaks[cell + 1] - hi) - lo) * table.inverse_length[cell];
    double power[(Fixed < 0 ? kHighestSplineDegree : Fixed) + 1];
    power[0] = 1;
    if (__builtin_expect(static_cast<long>(t >= 0 && s >= 0), 1) != 0) {
      for (Index k = 1; k <= degree; ++k) power[k] = power[k - 1] * t;
      double rest = 1;
      for (Index k = degree - 1; k >= 0; --k) power[k] *= rest *= s;
    } else {
      // The terms up to first order in the distance from the nearer end.
      const double beyond = t < 0 ? t : s;
      for (Index k = 0; k <= degree; ++k) power[k] = 0;
      power[t < 0 ? 0 : degree] = 1 - static_cast<double>(degree) * beyond;
      if (degree > 0) power[t < 0 ? 1 : degree - 1] = beyond;
    }
    const double* coefs = table.coefs + cell * (degree + 1) * stride;
    double* values = out.hi + i * stride;
    if (stride == 1) values[0] = power[0];
    for (Index r = 0; r + kBandPad <= stride; r += kBandPad) {
      using Group = double __attribute__((vector_size(8 * kBandPad)));
      Group sum;
      Group next;
      __builtin_memcpy(&sum, coefs + r, sizeof sum);  // The tables are not aligned to a Group.
      sum *= power[0];
      for (Index k = 1; k <= degree; ++k) {
        __builtin_memcpy(&next, coefs + k * stride + r, sizeof next);
        sum += next * power[k];
      }
      __builtin_memcpy(values + r, &sum, sizeof sum);
    }
    out.first[i] = table.first[cell];
  }
}

template <int Fixed = 3>
void splines_by_degree(const SplineTable& table, const Columns& x, const BandedRows& out) {
  if constexpr (Fixed >= 0) {
    if (table.degree != Fixed) return splines_by_degree<Fixed - 1>(table, x, out);
  }
  (x.lo != nullptr ? splines_of<Fixed, true> : splines_of<Fixed, false>)(table, x, out);
}

}  // namespace

void splines(const SplineTable& table, const Columns& x, const BandedRows& out) {
  splines_by_degree(table, x, out);
}

}  // namespace gramfit::detail::GRAMFIT_ISA
