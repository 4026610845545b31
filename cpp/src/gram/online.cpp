#include "gram/online.hpp"

#include <algorithm>

#include "algebra/pivoted_cholesky.hpp"

namespace gramfit::detail {
namespace {

constexpr double kFaded = 1e-280;  // Smaller sums would lose their low parts.

bool ordinary(double value) {
  const double size = std::abs(value);
  return size < kLargestNorm && (size > 1 / kLargestNorm || size == 0);
}

// Adds the outer product of the gaps, times `factor`.
template <class T, class Size>
void add_outer(Sums<Dd>& sums, Size m, const T* gap, T factor) {
  const auto add = [](Dd& sum, T term) {
    if constexpr (kExtended<T>) {
      sum += term;
    } else {
      sum = Dd::sum(sum.hi, term + sum.lo);
    }
  };
  for (Index j = 0; j < m; ++j) {
    const T right = gap[j] * factor;
    Dd* column = sums.xx.data() + j * m;
    for (Index i = 0; i <= j; ++i) add(column[i], gap[i] * right);
  }
  for (Index k = 0; k < sums.k(); ++k) {
    const T right = gap[m + k] * factor;
    Dd* column = sums.xy.data() + k * m;
    for (Index i = 0; i < m; ++i) add(column[i], gap[i] * right);
    add(sums.yy[k], gap[m + k] * right);
  }
}

// Welford's update. The mean steps from whichever side is heavier, so that the step is small.
template <class T, class Size>
void add_valid_row(Sums<Dd>& sums, Size m, const double* x, const double* y, double weight,
                   T* gap) {
  const Dd total = sums.weight + weight;
  const bool heavier = sums.weight.hi >= weight;
  const T fraction = static_cast<T>(heavier ? Dd(weight) : sums.weight) / static_cast<T>(total);
  for (Index j = 0; j < m + sums.k(); ++j) {
    const double value = j < m ? x[j] : y[j - m];
    gap[j] = kExtended<T> ? static_cast<T>(value - sums.mean[j])
                          : T((value - sums.mean[j].hi) - sums.mean[j].lo);
    sums.mean[j] = heavier ? sums.mean[j] + gap[j] * fraction : Dd(value) - gap[j] * fraction;
  }
  add_outer(sums, m, gap, fraction * static_cast<T>(heavier ? sums.weight : Dd(weight)));
  sums.weight = total;
}

}  // namespace

Status add_row(Sums<Dd>& sums, const double* x, const double* y, double weight, bool exact,
               double* scratch) noexcept {
  if (weight == 0) return Status::ok;
  if (!(weight > 0 && ordinary(weight)) || !std::all_of(x, x + sums.m(), ordinary) ||
      !std::all_of(y, y + sums.k(), ordinary) || !in_plain_units(sums) ||
      !std::ranges::all_of(sums.mean, [](Dd mean) { return std::abs(mean.hi) < kLargestNorm; })) {
    return Status::out_of_range;
  }
  sums.count += 1;
  if (sums.decay_ratio != 1) sums.decay_ratio += (1 - sums.decay_ratio) / std::max(1.0, sums.count);
  sums.magnitude = sums.magnitude.cwiseMax(kUnmeasured);
  if (weight != 1) sums.log_weight += std::log(weight);
  sums.error = std::max(sums.error, exact ? kExtendedNoise : kDoubleNoise);
  if (exact) {
    add_valid_row(sums, sums.m(), x, y, weight, reinterpret_cast<Dd*>(scratch));
    // Each row is one more rounding of the running sums, which only double-double notices.
    sums.error = std::max(sums.error, kExtendedNoise * std::sqrt(sums.count) / 64);
    return Status::ok;
  }
  return with_size(sums.m(), [&](auto m) {
    add_valid_row(sums, m, x, y, weight, scratch);
    return Status::ok;
  });
}

void decay(Sums<Dd>& sums, double factor) noexcept {
  sums.count *= factor;
  sums.decay_ratio = std::max(sums.decay_ratio * factor, 1e-300);
  sums.log_weight *= factor;
  sums.weight *= factor;
  const bool empty = sums.weight.hi < kFaded;
  const Index m = sums.m();
  for (Index j = 0; j < m; ++j) sums.xx.col(j).head(j + 1) *= Dd(factor);
  sums.xy *= Dd(factor);
  sums.yy *= Dd(factor);
  for (Index j = 0; j < m; ++j) {
    if (!empty && sums.xx(j, j).hi >= kFaded) continue;
    sums.clear(j);
  }
  for (Index k = 0; k < sums.k(); ++k) {
    if (!empty && sums.yy[k].hi >= kFaded) continue;
    sums.xy.col(k).setZero();
    sums.yy[k] = 0.0;
  }
  if (!empty) return;
  sums.count = sums.log_weight = sums.error = 0;
  sums.decay_ratio = 1;
  sums.weight = 0.0;
  sums.mean.setZero();
  sums.unit.setOnes();
}

}  // namespace gramfit::detail
