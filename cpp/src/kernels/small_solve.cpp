// Small normal equations, one in each lane, with the error model of docs/accuracy.md. The norms of
// A⁻¹ that it needs are bounded by traces, since a small inverse costs little.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {
namespace {

constexpr double kRoundoff = 0x1p-53;
// Squares outside this range are left to the solver that rescales them.
constexpr double kLargestSquare = 1e100;
// The rounding of the inputs, as a fraction of the least combination of the columns. Below the
// first they are surely independent, and above the second surely dependent.
constexpr double kIndependent = 1.0 / 64;
constexpr double kDependent = 1.0 / 4;
// Where centring has cancelled more than this, a lost pivot may be the fault of the shift.
constexpr double kInnocentCancellation = 1e6;
// Up to here the loops are unrolled, which halves their time.
constexpr int kMostUnrolled = 6;

GRAMFIT_INLINE Vec greater(Vec a, Vec b) { return a > b ? a : b; }
GRAMFIT_INLINE Vec not_a_number() { return splat(__builtin_nan("")); }
GRAMFIT_INLINE Bits in_range(Vec square, Vec sum) {
  return (square < kLargestSquare) & ((square > 1 / kLargestSquare) | ((square == 0) & (sum == 0)));
}

// Fixed is the number of features, or 0 for any.
template <class V, int Fixed>
class LaneSolver {
 public:
  LaneSolver(const SmallShape& shape, const SmallSystems& systems, const SmallResults& results,
             double* scratch)
      : shape_(shape), in_(systems), out_(results), scratch_(reinterpret_cast<V*>(scratch)) {}

  GRAMFIT_INLINE Index run(Shortfall* shortfalls) {
    Shortfall* next = shortfalls;
    for (first_ = 0; first_ < in_.fits; first_ += kLanes) {
      centre();
      factor();
      judge();
      if (out_.standard_error != nullptr) find_variances();
      for (Index t = 0; t < shape_.k; ++t) next = solve(t, next);
    }
    return next - shortfalls;
  }

 private:
  // The vectors of m values that follow the matrix in the working space.
  enum Row : std::uint8_t { kMean, kPivot, kSquare, kRaw, kVariance, kCoef, kRows };

  [[nodiscard]] GRAMFIT_INLINE Index m() const { return Fixed > 0 ? Fixed : shape_.m; }
  [[nodiscard]] GRAMFIT_INLINE Index pairs() const { return m() * (m() + 1) / 2; }
  GRAMFIT_INLINE V& at(Index i, Index j) { return (Fixed > 0 ? own_ : scratch_)[i * m() + j]; }
  GRAMFIT_INLINE V& of(Row row, Index j) { return at(m() + row, j); }
  GRAMFIT_INLINE Vec rough(Row row, Index j) { return high_part(of(row, j)); }
  [[nodiscard]] GRAMFIT_INLINE V entry(Index e) const {
    return load_at<V>(in_.sums, e * in_.sums.stride + first_);
  }
  [[nodiscard]] GRAMFIT_INLINE Vec by_column(const double* table, Index j) const {
    return load(table + j * in_.sums.stride + first_);
  }
  GRAMFIT_INLINE V true_mean(Index j) { return V(by_column(in_.shift, j)) + of(kMean, j); }

  // Fills the lower triangle with A. Each column's raw square is what its errors are relative to.
  GRAMFIT_INLINE void centre() {
    weight_ = entry(pairs() + m());
    inverse_weight_ = V(splat(1.0)) / weight_;
    scale_ = load(in_.scale + first_);
    lam_ = in_.lam / scale_;
    ranged_ = in_range(high_part(weight_), splat(1.0));
    has_ones_ = Bits{};
    for (Index i = 0; i < m(); ++i) {
      const V sum = entry(pairs() + i);
      of(kMean, i) = in_.intercept ? sum * inverse_weight_ : V{};
      for (Index j = 0; j <= i; ++j)
        at(i, j) = mul_add(-sum, of(kMean, j), entry(i * (i + 1) / 2 + j));
      const Vec raw = high_part(entry(i * (i + 1) / 2 + i));
      of(kSquare, i) = V(greater(high_part(at(i, i)), Vec{}));
      of(kRaw, i) = V(raw + by_column(in_.excess, i));
      ranged_ &= in_range(raw, high_part(sum));
      has_ones_ |= (raw == high_part(weight_)) & (high_part(sum) == raw);
    }
    // The answer has no part along the normals. So adding them to A changes nothing but that A
    // becomes invertible.
    for (Index c = 0; c < in_.nullity; ++c) {
      const double* null = in_.normals + c * m();
      const Vec size = null_size(null);
      for (Index i = 0; i < m(); ++i) {
        if (null[i] == 0) continue;
        for (Index j = 0; j <= i; ++j) at(i, j) += V(size) * V(splat(null[i])) * V(splat(null[j]));
        of(kRaw, i) += V(size * (null[i] * null[i]));
      }
    }
  }

  GRAMFIT_INLINE Vec null_size(const double* null) {
    Vec size{};
    for (Index j = 0; j < m(); ++j) size += rough(kSquare, j) * (null[j] * null[j]);
    return size > 0 ? size : high_part(weight_);
  }

  // A = LDLᵀ. The lower triangle becomes L⁻¹, and the pivots are kept as their inverses.
  GRAMFIT_INLINE void factor() {
    positive_ = ranged_;
    for (Index j = 0; j < m(); ++j) {
      const V pivot = at(j, j) + V(lam_);
      positive_ &= high_part(pivot) > 0;
      of(kPivot, j) = V(splat(1.0)) / pivot;
      for (Index i = m() - 1; i > j; --i) {
        const V multiple = at(i, j) * of(kPivot, j);
        for (Index c = j + 1; c <= i; ++c) at(i, c) = mul_add(-multiple, at(c, j), at(i, c));
        for (Index c = 0; c < j; ++c) at(i, c) = mul_add(-multiple, at(j, c), at(i, c));
        at(i, j) = -multiple;
      }
    }
  }

  // Replaces a vector x by L⁻¹x, and returns xᵀA⁻¹x.
  GRAMFIT_INLINE V whiten() {
    V squares{};
    for (Index i = m() - 1; i >= 0; --i) {
      V value = of(kCoef, i);
      for (Index j = 0; j < i; ++j) value = mul_add(at(i, j), of(kCoef, j), value);
      of(kCoef, i) = value;
      squares = mul_add(value * value, of(kPivot, i), squares);
    }
    return squares;
  }

  GRAMFIT_INLINE void judge() {
    Vec trace{};
    Vec rounding{};
    Bits cancelled{};
    raw_trace_ = data_fraction_ = Vec{};
    for (Index j = 0; j < m(); ++j) {
      V inverse = of(kPivot, j);
      for (Index i = j + 1; i < m(); ++i)
        inverse = mul_add(at(i, j) * at(i, j), of(kPivot, i), inverse);
      of(kVariance, j) = inverse;
      const Vec square = rough(kSquare, j);
      const Vec mean = high_part(true_mean(j));
      const double sensitivity = in_.sensitivity[j] * kRoundoff;
      trace += square * high_part(inverse);
      raw_trace_ += rough(kRaw, j) * high_part(inverse);
      rounding += (square + high_part(weight_) * mean * mean) * high_part(inverse) *
                  (sensitivity * sensitivity);
      if (in_.lam > 0) data_fraction_ = greater(data_fraction_, square / (square + lam_));
      if (kWide<V> && in_.nullity == 0)
        cancelled |= rough(kRaw, j) > kInnocentCancellation * square;
    }
    if (in_.lam == 0) data_fraction_ = splat(1.0);
    gain_ = trace * raw_trace_;
    rows_ = load(in_.count + first_);
    const Bits factored = positive_ & (raw_trace_ * in_.noise < kDependent);
    solved_ = factored & (rounding < kDependent * kDependent);
    independent_ = factored & (rounding < kIndependent * kIndependent);
    dependent_ = Bits{};
    if (in_.lam > 0) return;
    if constexpr (kWide<V>) dependent_ = ranged_ & ~solved_ & (factored | ~cancelled);
    for (Index j = 0; j < m(); ++j) dependent_ |= ranged_ & (rough(kRaw, j) == 0);
    if (in_.intercept) return;
    // R² is centred if the columns can express a constant, which only double-double can tell.
    for (Index j = 0; j < m(); ++j) of(kCoef, j) = entry(pairs() + j);
    const Bits spans =
        high_part(V(splat(1.0)) - whiten() * inverse_weight_) < 64 * in_.noise * raw_trace_;
    if constexpr (kWide<V>)
      has_ones_ |= spans;
    else
      independent_ &= has_ones_ | ~spans;
  }

  // For a noise of 1. There is none along the implied null space.
  GRAMFIT_INLINE void find_variances() {
    for (Index j = 0; j < m(); ++j) of(kCoef, j) = true_mean(j);
    intercept_variance_ = in_.intercept ? whiten() + inverse_weight_ : V{};
    for (Index c = 0; c < in_.nullity; ++c) {
      const double* null = in_.implied + c * m();
      const V inverse = V(splat(1.0)) / V(null_size(in_.normals + c * m()));
      V along{};
      for (Index j = 0; j < m(); ++j) {
        along += true_mean(j) * V(splat(null[j]));
        of(kVariance, j) -= inverse * V(splat(null[j] * null[j]));
      }
      intercept_variance_ -= along * along * inverse;
    }
  }

  GRAMFIT_INLINE void put(double* to, Index width, Index column, Vec values) const {
    const Index* places = in_.places + first_;
    const Index count = least(kLanes, in_.fits - first_);
    if (count < kLanes) {
      for (Index lane = 0; lane < count; ++lane) to[places[lane] * width + column] = values[lane];
      return;
    }
    GRAMFIT_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) to[places[lane] * width + column] = values[lane];
  }

  GRAMFIT_INLINE Shortfall* solve(Index t, Shortfall* shortfalls) {
    const Index base = pairs() + m() + 1 + t * (m() + 2);
    const V sum = entry(base + m());
    const V square = entry(base + m() + 1);
    const V mean = sum * inverse_weight_;
    const V centred = mul_add(-sum, mean, square);
    const V total = in_.intercept ? centred : square;
    for (Index j = 0; j < m(); ++j) of(kCoef, j) = mul_add(-sum, of(kMean, j), entry(base + j));
    V rss = total - whiten();
    for (Index j = 0; j < m(); ++j) of(kCoef, j) *= of(kPivot, j);

    // The squares of the solution's size in the contract's norm, and of what its errors grow with.
    Vec size{};
    Vec terms = high_part(square) + by_column(in_.excess, m() + t);
    Wide intercept = Wide::sum(by_column(in_.shift, m() + t), high_part(mean));
    if constexpr (kWide<V>) intercept += Wide(mean.lo);
    Vec rounded_off{};
    for (Index j = 0; j < m(); ++j) {
      V coef = of(kCoef, j);
      for (Index i = j + 1; i < m(); ++i) coef = mul_add(at(i, j), of(kCoef, i), coef);
      of(kCoef, j) = coef;
      const Vec coef_square = high_part(coef) * high_part(coef);
      size += coef_square * rough(kSquare, j);
      terms += coef_square * rough(kRaw, j);
      if (in_.lam > 0) rss -= V(high_part(coef) == 0 ? Vec{} : lam_) * coef * coef;
      if constexpr (kWide<V>) {
        intercept -= coef * true_mean(j);
        rounded_off += coef.lo * true_mean(j).hi;
      } else {
        intercept -= Wide::product(coef, by_column(in_.shift, j)) + Wide(coef * of(kMean, j));
      }
    }
    const Vec spread = greater(high_part(total), Vec{});
    const Vec least_size =
        spread * data_fraction_ * data_fraction_ * (in_.near_zero * in_.near_zero);
    const Vec error = gain_ * terms * (8 * in_.noise * in_.noise);
    const Vec reference = greater(size, least_size);
    const Vec rss_error = 2 * in_.noise * terms;
    // What double-double cannot tell from a perfect fit is one.
    const double parameters = static_cast<double>(m() - in_.nullity + (in_.intercept ? 1 : 0));
    const Bits perfect = (kWide<V> ? high_part(rss) <= 1e-24 * spread : Bits{}) |
                         (in_.lam == 0 ? rows_ <= parameters : Bits{});
    const Vec residual =
        (perfect & (high_part(rss) <= rss_error)) ? Vec{} : greater(high_part(rss), Vec{});
    const Bits ranged = in_range(high_part(square), high_part(sum));
    const Bits enough = rows_ >= in_.fewest_rows;
    const Bits answered = enough & solved_ & ranged;
    const auto answer = [&](Vec value) { return answered ? value : not_a_number(); };

    const Index all = out_.all_targets;
    const Index target = out_.targets[t];
    for (Index j = 0; j < m(); ++j)
      put(out_.coef, m() * all, j * all + target, answer(rough(kCoef, j)));
    put(out_.intercept, all, target, answer(in_.intercept ? intercept.hi : Vec{}));
    put(out_.count, all, target, rows_);
    put(out_.rss, all, target, answer(residual * scale_));
    const Vec variation = has_ones_ ? high_part(centred) : spread;
    put(out_.r2, all, target,
        (answered & (variation > 0)) ? 1 - residual / variation : not_a_number());
    if (out_.standard_error != nullptr) {
      const Vec noise =
          (answered & (rows_ > parameters)) ? residual / (rows_ - parameters) : not_a_number();
      const auto deviation = [&](V variance) {
        return root_of(noise * greater(high_part(variance), Vec{}));
      };
      for (Index j = 0; j < m(); ++j)
        put(out_.standard_error, m() * all, j * all + target, deviation(of(kVariance, j)));
      put(out_.intercept_standard_error, all, target, deviation(intercept_variance_));
    }

    const auto within = [](Vec squared_error, double tolerance, Vec squared_size) {
      return squared_error <= tolerance * tolerance * squared_size;
    };
    const Bits fine = answered & independent_ & within(error, in_.tolerance, reference) &
                      (perfect | (rss_error <= in_.derived_tolerance * residual)) &
                      within(size * (kRoundoff * kRoundoff), in_.derived_tolerance, spread);
    // Most intercepts need no low part, and so its memory is never touched.
    const Vec low = intercept.lo + rounded_off;
    const Bits needs_low =
        answered & ~within(low * low * high_part(weight_), in_.tolerance, spread);
    const Bits doubtful = enough & ~fine;
    const Bits unusual = doubtful | needs_low;
    for (Index lane = 0; lane < least(kLanes, in_.fits - first_); ++lane) {
      if (unusual[lane] == 0) continue;
      if (needs_low[lane] != 0 && in_.intercept)
        out_.intercept_low[in_.places[first_ + lane] * all + target] = low[lane];
      if (doubtful[lane] == 0) continue;
      const auto relative = [](double part, double whole) {
        return part > 0 ? part < whole ? part / whole : 1.0 : 0.0;
      };
      const bool has_answer = answered[lane] != 0;
      *shortfalls++ = {
          first_ + lane,
          t,
          has_answer ? __builtin_sqrt(relative(error[lane], reference[lane])) : 1.0,
          has_answer && perfect[lane] == 0 ? relative(rss_error[lane], residual[lane]) : 0.0,
          has_answer ? __builtin_sqrt(relative(size[lane] * (kRoundoff * kRoundoff), spread[lane]))
                     : 0.0,
          dependent_[lane] != 0};
    }
    return shortfalls;
  }

  const SmallShape shape_;
  const SmallSystems in_;
  const SmallResults out_;
  V* scratch_;
  V own_[Fixed > 0 ? Fixed * (Fixed + kRows) : 1];
  Index first_ = 0;
  V weight_;
  V inverse_weight_;
  V intercept_variance_{};
  Vec scale_;
  Vec lam_;
  Vec rows_;
  Vec raw_trace_;
  Vec gain_;
  Vec data_fraction_;
  Bits ranged_;
  Bits positive_;
  Bits has_ones_;
  Bits solved_;
  Bits independent_;
  Bits dependent_;
};

template <int Fixed = kMostUnrolled>
Index solve_in_double(const SmallShape& shape, const SmallSystems& systems,
                      const SmallResults& results, double* scratch, Shortfall* shortfalls) {
  if constexpr (Fixed > 0) {
    if (shape.m != Fixed)
      return solve_in_double<Fixed - 1>(shape, systems, results, scratch, shortfalls);
  }
  return LaneSolver<Vec, Fixed>(shape, systems, results, scratch).run(shortfalls);
}

}  // namespace

Index solve_small(const SmallShape& shape, const SmallSystems& systems, const SmallResults& results,
                  double* scratch, Shortfall* shortfalls) {
  if (systems.sums.lo == nullptr)
    return solve_in_double(shape, systems, results, scratch, shortfalls);
  return LaneSolver<Wide, 0>(shape, systems, results, scratch).run(shortfalls);
}

}  // namespace gramfit::detail::GRAMFIT_ISA
