// The double rung for a control loop: it never allocates, locks, throws or starts a thread.
#include "algebra/unblocked_ldlt.hpp"
#include "gram/moments.hpp"
#include "gram/online.hpp"
#include "gram/tolerances.hpp"

namespace gramfit {
namespace detail {
namespace {

template <class Size>
Status solve_sized(const Sums<Dd>& sums, Size m, double lam, double* coef, double* intercept,
                   double* scratch) {
  double* a = scratch;
  double* gram = a + m * m;  // The diagonal before the penalty.
  double* inverse_pivot = gram + m;
  double* x = inverse_pivot + m;
  const double mean_weight = intercept != nullptr ? 0.0 : sums.weight.hi;
  const auto entry = [&](Dd centred, Index i, Index j) {
    return mean_weight == 0 ? centred.hi
                            : centred.hi + mean_weight * sums.mean[i].hi * sums.mean[j].hi;
  };
  for (Index j = 0; j < m; ++j) {
    for (Index i = 0; i <= j; ++i) a[i * m + j] = entry(sums.xx.data()[j * m + i], i, j);
    gram[j] = a[j * m + j];
    a[j * m + j] += std::min(lam, 1e300);
  }
  // A pivot must stand above the noise of the sums, and without a penalty above that of the inputs.
  const auto smallest = [&](Index j) {
    const double mean = lam > 0 ? 0.0 : sums.mean[j].hi * kDoubleNoise;
    return std::max(4 * kDoubleNoise * gram[j], mean * mean * sums.weight.hi);
  };
  if (!factor_unblocked(a, m, m, smallest)) return Status::singular;
  for (Index j = 0; j < m; ++j) inverse_pivot[j] = 1 / a[j * m + j];
  const auto forward = [&](Index first) {
    for (Index j = first; j < m; ++j) {
      for (Index i = j + 1; i < m; ++i) x[i] -= a[j * m + i] * x[j];
    }
  };
  double gain = 0;  // The trace of A⁻¹, with each column at its own norm.
  for (Index j = 0; j < m; ++j) {
    for (Index i = j; i < m; ++i) x[i] = i == j ? 1 : 0;
    forward(j);
    double diagonal = 0;
    for (Index i = j; i < m; ++i) diagonal += x[i] * x[i] * inverse_pivot[i];
    gain += diagonal * gram[j];
  }

  bool accurate = true;
  for (Index t = 0, k = sums.k(); t < k; ++t) {
    for (Index i = 0; i < m; ++i) x[i] = entry(sums.xy.data()[t * m + i], i, m + t);
    forward(0);
    double squares = 0;
    double level = sums.mean[m + t].hi;
    for (Index j = m - 1; j >= 0; --j) {
      x[j] = lam < kInfinity ? x[j] * inverse_pivot[j] : 0.0;
      for (Index i = m - 1; i > j; --i) x[j] -= a[j * m + i] * x[i];
      coef[j * k + t] = x[j];
      squares += x[j] * x[j] * gram[j];
      level -= sums.mean[j].hi * x[j];
    }
    if (intercept != nullptr) intercept[t] = level;
    const double norm = std::sqrt(entry(sums.yy[t], m + t, m + t));
    const double size = std::sqrt(squares);
    const double floor = kNearZero * norm * std::min(1.0, gain / static_cast<double>(Index{m}));
    const double error = std::max(sums.error, kDoubleNoise) * gain * (size + norm / 4);
    accurate = accurate && (lam == kInfinity || error <= kCoefTolerance * std::max(size, floor));
  }
  return accurate ? Status::ok : Status::inaccurate;
}

}  // namespace

}  // namespace detail

Status Moments::solve(double lam, std::span<double> coef, std::span<double> intercept) noexcept {
  using namespace detail;
  Impl& self = *impl_;
  const Sums<Dd>& sums = self.total.sums;
  if (!self.online()) return Status::unprepared;
  if (std::ssize(coef) != sums.xy.size() ||
      (!intercept.empty() && std::ssize(intercept) != sums.k()))
    return Status::wrong_size;
  if (!(lam >= 0) || !in_plain_units(sums)) return Status::out_of_range;
  if (sums.weight.hi == 0) return Status::singular;
  const DefaultRounding rounding;
  return with_size(sums.m(), [&](auto m) {
    double local[online_scratch(kMostUnrolled, 0)];
    return solve_sized(sums, m, lam, coef.data(), intercept.empty() ? nullptr : intercept.data(),
                       m <= kMostUnrolled ? local : self.scratch.data());
  });
}

}  // namespace gramfit
