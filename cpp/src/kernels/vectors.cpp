// Dot products, combinations of columns and rows, and element-wise steps.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

template <int Span = kLanes / 2>
GRAMFIT_INLINE Pair sum_wide_lanes(Wide v) {
  v += Wide(interleave<Span, true>(v.hi, v.hi), interleave<Span, true>(v.lo, v.lo));
  if constexpr (Span > 1) return sum_wide_lanes<Span / 2>(v);
  return {v.hi[0], v.lo[0]};
}

Pair extended_dot(const Columns& a, const Columns& b) {
  Wide total;
  for (Index first = 0; first < a.rows; first += kExtendedRun * kLanes) {
    Wide run;
    for (Index i = first; i < least(first + kExtendedRun * kLanes, a.rows); i += kLanes) {
      add_product(run, load_wide(a, i), load_wide(b, i));
    }
    total += run;
  }
  return sum_wide_lanes(total);
}

Pair dot(const Columns& a, const Columns& b) {
  if (a.lo != nullptr) return extended_dot(a, b);
  Vec sum[4] = {};
  Index i = 0;
  for (; i + 4 * kLanes <= a.rows; i += 4 * kLanes) {
    GRAMFIT_UNROLL
    for (int v = 0; v < 4; ++v) {
      sum[v] = mul_add(load(a.hi + i + v * kLanes), load(b.hi + i + v * kLanes), sum[v]);
    }
  }
  for (; i < a.rows; i += kLanes) sum[0] = mul_add(load(a.hi + i), load(b.hi + i), sum[0]);
  return {sum_lanes((sum[0] + sum[1]) + (sum[2] + sum[3])), 0};
}

// A few columns at a time: each is a stream that the processor can follow.
void subtract_combination(const Columns& columns, const Pair* coef, const Columns& result) {
  constexpr Index kStreams = 8;
  const Columns z = columns;
  const Columns out = result;
  for (Index first = 0; first < z.cols; first += kStreams) {
    const Index last = least(first + kStreams, z.cols);
    for (Index i = 0; i < z.rows; i += kLanes) {
      Wide run;
      if (z.lo == nullptr) {
        for (Index j = first; j < last; ++j) {
          run.hi = mul_add(load(z.hi + j * z.stride + i), splat(coef[j].hi), run.hi);
        }
        store(out.hi + i, load(out.hi + i) - run.hi);
      } else {
        for (Index j = first; j < last; ++j) {
          add_product(run, load_wide(z, j * z.stride + i), {splat(coef[j].hi), splat(coef[j].lo)});
        }
        store_wide(out, i, load_wide(out, i) - run);
      }
    }
  }
}

template <class T, int Rows>
GRAMFIT_INLINE void dot_rows(const Strided& in, Index first, const double* shift,
                             const double* coef, Vec* sum) {
  // Two groups of rows, and for short rows 16 kB: at 4 kB, prediction was a tenth slower.
  constexpr Index kLeastAhead = 16384;
  const Index ahead = in.row_stride < 0 || 2 * kLanes * in.row_stride > kLeastAhead
                          ? 2 * kLanes * in.row_stride
                          : kLeastAhead;
  const char* from = in.data + first * in.row_stride;
  Index j = 0;
  for (; j + kLanes <= in.cols; j += kLanes, from += kLanes * sizeof(T)) {
    const Vec by = load(shift + j);
    const Vec factor = load(coef + j);
    GRAMFIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      __builtin_prefetch(from + r * in.row_stride + ahead, 0, 2);
      sum[r] = mul_add(load_as<T>(from + r * in.row_stride) - by, factor, sum[r]);
    }
  }
  if (const Index rest = in.cols - j; rest > 0) {
    const Vec by = load_first<double>(shift + j, rest);
    const Vec factor = load_first<double>(coef + j, rest);
    GRAMFIT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      sum[r] = mul_add(load_first<T>(from + r * in.row_stride, rest) - by, factor, sum[r]);
    }
  }
}

template <class T>
void row_dots_from(const Strided in, const double* shift, const double* coef, double level,
                   double* out) {
  Index i = 0;
  for (; i + kLanes <= in.rows; i += kLanes) {
    Vec sum[kLanes] = {};
    dot_rows<T, kLanes>(in, i, shift, coef, sum);
    store(out + i, sum_each(sum) + level);
  }
  for (; i < in.rows; ++i) {
    Vec sum{};
    dot_rows<T, 1>(in, i, shift, coef, &sum);
    out[i] = sum_lanes(sum) + level;
  }
}

void row_dots(const Strided& in, const double* shift, const double* coef, double level,
              double* out) {
  (in.single ? row_dots_from<float> : row_dots_from<double>)(in, shift, coef, level, out);
}

template <class T, int Vectors>
GRAMFIT_INLINE void add_strip(const Strided& in, Index j, const double* shift, const double* factor,
                              double* out) {
  Vec sum[Vectors] = {};
  const char* from = in.data + j * in.col_stride;
  for (Index i = 0; i < in.rows; ++i, from += in.row_stride) {
    GRAMFIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec value = load_as<T>(from + v * kLanes * sizeof(T)) - load(shift + j + v * kLanes);
      sum[v] = mul_add(value, splat(factor[i]), sum[v]);
    }
  }
  GRAMFIT_UNROLL
  for (int v = 0; v < Vectors; ++v)
    store(out + j + v * kLanes, load(out + j + v * kLanes) + sum[v]);
}

template <class T>
void add_rows_from(const Strided in, const double* shift, const double* factor, double* out) {
  Index j = 0;
  for (; j + 4 * kLanes <= in.cols; j += 4 * kLanes) add_strip<T, 4>(in, j, shift, factor, out);
  for (; j + kLanes <= in.cols; j += kLanes) add_strip<T, 1>(in, j, shift, factor, out);
  for (; j < in.cols; ++j) {
    double sum = 0;
    for (Index i = 0; i < in.rows; ++i) {
      sum += (load<T>(in.data + i * in.row_stride + j * in.col_stride) - shift[j]) * factor[i];
    }
    out[j] += sum;
  }
}

void add_rows(const Strided& in, const double* shift, const double* factor, double* out) {
  (in.single ? add_rows_from<float> : add_rows_from<double>)(in, shift, factor, out);
}

void add_panel_sums(const Operand<double>& z, Index cols, Index depth, const double* root,
                    double* squares, double* sums) {
  for (Index j = 0; j < cols; j += kLanes) {
    const double* panel = z.data + j / kLanes * z.stride;
    Vec square{};
    Vec sum{};
    for (Index k = 0; k < depth; ++k) {
      const Vec value = load(panel + k * kLanes);
      square = mul_add(value, value, square);
      sum = mul_add(value, splat(root[k]), sum);
    }
    store(squares + j, load(squares + j) + square);
    store(sums + j, load(sums + j) + sum);
  }
}

void symmetric_strip(const Columns& strip, const double* x, double* out) {
  constexpr int kCols = kRegisters / 4;
  const Columns a = strip;
  for (Index first = 0; first < kPad; first += kCols) {
    const double* from = a.hi + first * a.stride;
    Vec factor[kCols];
    Vec dots[kCols] = {};
    GRAMFIT_UNROLL
    for (int j = 0; j < kCols; ++j) factor[j] = splat(x[first + j]);
    for (Index i = 0; i < a.rows; i += kLanes) {
      const Vec entries = load(x + i);
      Vec sum = load(out + i);
      GRAMFIT_UNROLL
      for (int j = 0; j < kCols; ++j) {
        const Vec value = load(from + j * a.stride + i);
        dots[j] = mul_add(value, entries, dots[j]);
        sum = mul_add(value, factor[j], sum);
      }
      if (i >= kPad) store(out + i, sum);
    }
    GRAMFIT_UNROLL
    for (int j = 0; j < kCols; ++j) out[first + j] += sum_lanes(dots[j]);
  }
}

template <class V, int Count>
GRAMFIT_INLINE Index substitute_rows(const double* l, Index j_step, Index k_step, const Columns x,
                                     Index first) {
  constexpr Index kStep = sizeof(V) == sizeof(Vec) ? kLanes : 1;
  for (; first + Count * kStep <= x.rows; first += Count * kStep) {
    for (Index j = 1; j < x.cols; ++j) {
      V sum[Count] = {};
      const double* from = x.hi + first;
      for (Index k = 0; k < j; ++k, from += x.stride) {
        GRAMFIT_UNROLL
        for (int v = 0; v < Count; ++v)
          sum[v] += load<V>(from + v * kStep) * l[j * j_step + k * k_step];
      }
      double* to = x.hi + first + j * x.stride;
      GRAMFIT_UNROLL
      for (int v = 0; v < Count; ++v) store(to + v * kStep, load<V>(to + v * kStep) - sum[v]);
    }
  }
  return first;
}

void substitute(const double* l, Index j_step, Index k_step, const Columns& x) {
  Index done = substitute_rows<Vec, 4>(l, j_step, k_step, x, 0);
  done = substitute_rows<Vec, 1>(l, j_step, k_step, x, done);
  substitute_rows<double, 1>(l, j_step, k_step, x, done);
}

void rotate(double* a, double* b, Index rows, double cos, double sin) {
  for (Index i = 0; i < rows; i += kLanes) {
    const Vec x = load(a + i);
    const Vec y = load(b + i);
    store(a + i, mul_add(x, splat(cos), y * -sin));
    store(b + i, mul_add(y, splat(cos), x * sin));
  }
}

void square(const double* in, double* out, Index count) {
  for (Index i = 0; i < count; i += kLanes) store(out + i, load(in + i) * load(in + i));
}

double squared_ratios(const double* top, const double* top_less, const double* bottom,
                      const double* bottom_less, Index rows) {
  Vec sum{};
  for (Index i = 0; i < rows; i += kLanes) {
    const Vec ratio =
        (load(top + i) - load(top_less + i)) / (load(bottom + i) - load(bottom_less + i));
    sum = mul_add(ratio, ratio, sum);
  }
  return sum_lanes(sum);
}

void combine_rows(const RowEntry* entries, Index count, const double* table, Index stride,
                  const double* start, double* out) {
  constexpr Index kHeld = kRowChunk / kLanes < 8 ? kRowChunk / kLanes : 8;
  for (Index c = 0; c < kRowChunk; c += kHeld * kLanes) {
    Vec sums[kHeld];
    GRAMFIT_UNROLL
    for (Index v = 0; v < kHeld; ++v) sums[v] = load(start + c + v * kLanes);
    for (Index e = 0; e < count; ++e) {
      const double* row = table + entries[e].column * stride + c;
      const Vec factor = splat(entries[e].hi);
      GRAMFIT_UNROLL
      for (Index v = 0; v < kHeld; ++v) sums[v] = mul_add(load(row + v * kLanes), factor, sums[v]);
    }
    GRAMFIT_UNROLL
    for (Index v = 0; v < kHeld; ++v) store(out + c + v * kLanes, sums[v]);
  }
}

}  // namespace

constinit const VectorKernels kVectors{dot,
                                       subtract_combination,
                                       row_dots,
                                       add_rows,
                                       add_panel_sums,
                                       symmetric_strip,
                                       substitute,
                                       rotate,
                                       square,
                                       squared_ratios,
                                       combine_rows};

}  // namespace gramfit::detail::GRAMFIT_ISA
