// Copies strided input into the layouts that the other kernels read, shifting and weighting it.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

template <class T>
GRAMFIT_INLINE double element(const Strided& in, Index i, Index j) {
  return load<T>(in.data + i * in.row_stride + j * in.col_stride);
}

template <class T, int Count>
GRAMFIT_INLINE void turn_rows(const char* from, Index row_stride, const double* shift, double* out,
                              Index stride) {
  Vec v[kLanes];
  load_turned<T, Count>(from, row_stride, v);
  GRAMFIT_UNROLL
  for (int c = 0; c < Count; ++c)
    store(out + c * stride, shift != nullptr ? v[c] - shift[c] : v[c]);
}

// Rest is the number of columns beyond the whole vectors.
template <class T, int Rest = kLanes - 1>
void rows_to_columns(const Strided in, Index rows, const double* shift, double* out, Index stride) {
  const Index whole = in.cols / kLanes * kLanes;
  if constexpr (Rest > 0) {
    if (in.cols - whole < Rest) return rows_to_columns<T, Rest - 1>(in, rows, shift, out, stride);
  }
  const auto shift_at = [=](Index j) { return shift != nullptr ? shift + j : nullptr; };
  for (Index i = 0; i < rows; i += kLanes) {
    const char* from = in.data + i * in.row_stride;
    for (Index j = 0; j < whole; j += kLanes, from += kLanes * sizeof(T)) {
      turn_rows<T, kLanes>(from, in.row_stride, shift_at(j), out + j * stride + i, stride);
    }
    if constexpr (Rest > 0)
      turn_rows<T, Rest>(from, in.row_stride, shift_at(whole), out + whole * stride + i, stride);
  }
}

template <class T>
void to_columns_from(const Strided in, const double* shift, double* out, Index stride) {
  constexpr Index kSize = sizeof(T);
  const bool down = in.row_stride == kSize;
  const bool across = !down && in.col_stride == kSize && in.cols > 1;
  const Index vectored = down || across ? in.rows / kLanes * kLanes : 0;
  if (across) rows_to_columns<T>(in, vectored, shift, out, stride);
  for (Index j = 0; j < in.cols; ++j) {
    const double by = shift != nullptr ? shift[j] : 0.0;
    const char* from = in.data + j * in.col_stride;
    double* to = out + j * stride;
    if (down) {
      for (Index i = 0; i < vectored; i += kLanes) {
        fetch_ahead(from + i * kSize + 2048);
        store(to + i, load_as<T>(from + i * kSize) - by);
      }
    }
    for (Index i = vectored; i < in.rows; ++i) to[i] = element<T>(in, i, j) - by;
  }
}

void to_columns(const Strided& in, const double* shift, double* out, Index stride) {
  (in.single ? to_columns_from<float> : to_columns_from<double>)(in, shift, out, stride);
}

// The halves of 32 bits convert exactly, by being placed in the mantissa of a large power of two.
void from_int64(const char* in, Index rows, double shift, double* out) {
  for (Index i = 0; i < rows; ++i) {
    const auto value = load<std::uint64_t>(in + 8 * i);
    const double upper =
        __builtin_bit_cast(double, (value >> 32) ^ 0x4530000080000000) - (0x1p84 + 0x1p63);
    const double lower =
        __builtin_bit_cast(double, (value & 0xFFFFFFFF) | 0x4330000000000000) - 0x1p52;
    const double sum = upper + lower;
    out[i] = (sum - shift) + (lower - (sum - upper));
  }
}

void from_booleans(const char* in, Index rows, double shift, double* out) {
  // Adding 255 carries out of any byte but 0. A comparison would be compiled to a branch.
  for (Index i = 0; i < rows; ++i) out[i] = ((load<std::uint8_t>(in + i) + 255) >> 8) - shift;
}

// Writes kLanes neighbouring entries of an operand.
template <class Out>
struct PanelWriter {
  Panels<Out> out;
  const double* shift;
  const double* root;

  GRAMFIT_INLINE void put(Index k, Index j, Index count, Vec v) const {
    if (shift != nullptr)
      v -= count == kLanes ? load(shift + j) : load_first<double>(shift + j, count);
    if (root != nullptr) v = root[k] != 0 ? v * root[k] : Vec{};
    constexpr auto kStep = static_cast<std::uint64_t>(kWidth<Out>);
    const auto column = static_cast<std::uint64_t>(out.first + j);
    Out* to = out.data + static_cast<Index>(column / kStep) * out.stride + k * kWidth<Out> +
              column % kStep;
    if constexpr (sizeof(Out) == 8) {
      store(to, v);
    } else {
      store(to, narrow(v));
    }
  }
};

template <class T, class Out>
void to_panels_from(const Strided in, const PanelWriter<Out> writer) {
  constexpr Index kSize = sizeof(T);
  const Index whole = in.cols / kLanes * kLanes;
  const Index padded = (in.cols + kWidth<Out> - 1) / kWidth<Out> * kWidth<Out>;
  const auto count_at = [&](Index j) { return j < in.cols ? least(kLanes, in.cols - j) : 0; };
  Index done = 0;
  if (in.col_stride == kSize) {
    // The processor does not fetch ahead across gaps between the rows.
    const bool apart = in.row_stride > 2 * in.cols * kSize;
    for (; done < in.rows; ++done) {
      const char* row = in.data + done * in.row_stride;
      for (Index j = 0; j < whole; j += kLanes) {
        if (apart) __builtin_prefetch(row + j * kSize + 4 * in.row_stride);
        writer.put(done, j, kLanes, load_as<T>(row + j * kSize));
      }
      for (Index j = whole; j < padded; j += kLanes) {
        writer.put(done, j, count_at(j), load_first<T>(row + j * kSize, count_at(j)));
      }
    }
  } else if (in.row_stride == kSize) {
    done = in.rows / kLanes * kLanes;
    for (Index j = 0; j < padded; j += kLanes) {
      const Index count = count_at(j);
      for (Index k = 0; k < done; k += kLanes) {
        Vec v[kLanes];
        GRAMFIT_UNROLL
        for (int c = 0; c < kLanes; ++c) {
          const char* from = in.data + (j + c) * in.col_stride + k * kSize;
          __builtin_prefetch(from + kLanes * in.col_stride, 0, 2);
          v[c] = c < count ? load_as<T>(from) : Vec{};
        }
        transpose(v);
        GRAMFIT_UNROLL
        for (int r = 0; r < kLanes; ++r) writer.put(k + r, j, count, v[r]);
      }
    }
  }
  for (Index j = 0; j < padded; j += kLanes) {
    for (Index k = done; k < in.rows; ++k) {
      double values[kLanes] = {};
      for (Index c = 0; c < count_at(j); ++c) values[c] = element<T>(in, k, j + c);
      writer.put(k, j, count_at(j), load(values));
    }
  }
}

template <class Out>
void to_panels(const Strided& in, const double* shift, const double* root, Panels<Out> out) {
  (in.single ? to_panels_from<float, Out> : to_panels_from<double, Out>)(in, {out, shift, root});
}

WeightTally take_roots(const Columns& weights) {
  // One logarithm a lane: add the roots' exponents and multiply their mantissas, which lie in
  // [1, 2) and so cannot overflow within a block. Roots are never subnormal.
  constexpr std::int64_t kOne = 0x3FF0000000000000;
  constexpr std::int64_t kMantissa = 0x000FFFFFFFFFFFFF;
  Bits count{};
  Bits exponent{};
  Vec mantissa = splat(1.0);
  for (Index i = 0; i < weights.rows; i += kLanes) {
    const Vec weight = load(weights.hi + i);
    const Vec root = root_of(weight);
    const Bits present = weight > 0;
    store(weights.hi + i, root);
    if (weights.lo != nullptr) {
      const Vec rest = (Wide(weight, load(weights.lo + i)) - Wide::product(root, root)).hi;
      store(weights.lo + i, present ? rest / (root + root) : Vec{});
    }
    const auto bits = __builtin_bit_cast(Bits, present ? root : splat(1.0));
    count -= present;
    exponent += (bits >> 52) - 1023;
    mantissa *= __builtin_bit_cast(Vec, (bits & kMantissa) | kOne);
  }
  WeightTally tally;
  double product = 1;
  for (int lane = 0; lane < kLanes; ++lane) {
    tally.count += static_cast<double>(count[lane]);
    tally.log_weight += static_cast<double>(exponent[lane]);
    product *= mantissa[lane];
  }
  tally.log_weight = 2 * (tally.log_weight * __builtin_log(2.0) + __builtin_log(product));
  return tally;
}

void standardise(const Columns& z, const double* shift, const Columns* root, const double* scale) {
  for (Index j = 0; j < z.cols; ++j) {
    const Vec by = splat(shift != nullptr ? shift[j] : 0.0);
    const Vec factor = splat(scale != nullptr ? scale[j] : 1.0);
    for (Index i = 0, at = j * z.stride; i < z.rows; i += kLanes, at += kLanes) {
      const Vec weight = root != nullptr ? load(root->hi + i) : splat(1.0);
      const Bits present = weight != 0;
      if (z.lo == nullptr) {
        store(z.hi + at, present ? (load(z.hi + at) - by) * weight * factor : Vec{});
        continue;
      }
      Wide value = load_wide(z, at) - Wide(by);
      if (root != nullptr) value *= load_wide(*root, i);
      store_wide(z, at, {present ? value.hi * factor : Vec{}, present ? value.lo * factor : Vec{}});
    }
  }
}

}  // namespace

constinit const PackKernels kPack{to_columns,       from_int64, from_booleans, to_panels<double>,
                                  to_panels<float>, take_roots, standardise};

}  // namespace gramfit::detail::GRAMFIT_ISA
