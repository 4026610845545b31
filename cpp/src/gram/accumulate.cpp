#include "gram/accumulate.hpp"

#include <algorithm>
#include <array>

#include "algebra/pivoted_cholesky.hpp"
#include "design/pass.hpp"
#include "gram/origin.hpp"
#include "gram/products.hpp"
#include "gram/stored_sums.hpp"
#include "runtime/refuse.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kSmallSample = 9;
constexpr Index kLargeSample = 27;
constexpr Index kLargeData = 4096;

// A square about the shift may be this many times the centred one before the pass is repeated.
constexpr double kMostCancellation = 8;
constexpr double kMostExtendedCancellation = 1e6;
constexpr double kMostExactCancellation = 1e12;
constexpr int kMostPasses = 8;  // Each brings the shift 16 digits closer.

// Draws `count` of the sample's rows evenly by weight.
std::array<Index, kLargeSample> draws_by_weight(const VecD& sampled, Index count) {
  const VecD weights =
      sampled.unaryExpr([](double w) { return w > 0 && w < kInfinity ? w / kLargeSample : 0.0; });
  const double step = weights.sum() / static_cast<double>(count);
  std::array<Index, kLargeSample> draws{};
  double reached = weights[0];
  for (Index d = 0, i = 0; d < count; ++d) {
    while (reached < (static_cast<double>(d) + 0.5) * step && i + 1 < weights.size())
      reached += weights[++i];
    draws[d] = i;
  }
  return draws;
}

// The slow look at every value, for when the sums show trouble: it finds the culprit, or else the
// scales that bring each column into range.
VecD survey(const Design& design, Rows rows, const VecD& shift, Runtime& runtime) {
  const Index last = design.m() + design.k();
  VecD largest = VecD::Zero(last + 1);
  Pass::in_order(design, rows, runtime).run([&](const Visit& at) {
    const Block& block = at.block;
    const VecD weights = design.pack_valid(at.rows, false, at.block);
    for (Index i = 0; i < at.rows.count; ++i) {
      if (weights[i] == 0) continue;
      const double root = std::sqrt(weights[i]);
      const auto note = [&](Index j, Dd value) {
        largest[j] =
            std::max(largest[j], std::abs(value.hi - (j < shift.size() ? shift[j] : 0.0)) * root);
      };
      for_each_value(design, block, i, note);
      for (Index t = 0; t <= design.k(); ++t) note(design.m() + t, block.target(t).hi[i]);
    }
  });
  return largest.unaryExpr([](double value) { return 1 / nearest_power(value); });
}

template <class T>
bool in_range(const Products<T>& products, double largest_norm) {
  const Index last = products.at.m + products.at.k;
  const double largest = largest_norm * largest_norm;
  for (Index j = 0; j <= last; ++j) {
    const double square = high(j < last ? products.square(j) : products.sum(j));
    if (square < largest && square > 1 / largest) continue;
    if (square != 0 || high(products.sum(j)) != 0) return false;
    // A column of zeros is fine. One whose squares vanished still shows in its other products.
    for (Index i = 0; i < (j < products.at.m ? last : products.at.m); ++i) {
      if (high(products.cross(std::min(i, j), std::max(i, j))) != 0) return false;
    }
  }
  return true;
}

template <class T>
Sums<T> centre(const Products<T>& products, const Standardisation& standard, About about) {
  const Index m = products.at.m;
  const Index k = products.at.k;
  if (products.count() == 0) return Sums<T>::zero(m, k);
  const bool plain = standard.scale.size() == 0;
  const double root_unit = plain ? 1.0 : 1 / standard.scale[m + k];
  const T weight = products.sum(m + k);
  Sums<T> sums;
  sums.count = products.count();
  sums.log_weight = products.log_weight();
  sums.weight = scaled(scaled(Dd(weight), root_unit), root_unit);
  sums.mean.setZero(m + k);
  sums.unit.setOnes(m + k);
  sums.xx.resize(m, m);
  sums.xy.resize(m, k);
  sums.yy.resize(k);
  require_weight(sums.weight.hi);
  prefer_large_pages(sums.xx.data(), sums.xx.size() * sizeof(T));
  prefer_large_pages(sums.xy.data(), sums.xy.size() * sizeof(T));
  if (!plain) sums.unit = standard.scale.head(m + k).cwiseInverse();
  for (Index j = 0; j < m + k; ++j) {
    const T offset = about == About::mean ? products.sum(j) / weight : T{};
    if (about == About::mean)
      sums.mean[j] = Dd(standard.shift[j]) + scaled(Dd(offset), sums.unit[j] / root_unit);
    const Index height = std::min(j + 1, m);
    Eigen::Map<Vec<T>>(j < m ? &sums.xx(0, j) : sums.xy.data() + (j - m) * m, height) =
        products.values.segment(products.at.cross(0, j), height) -
        products.values.segment(products.at.sum(0), height) * offset;
    if (j >= m) sums.yy[j - m] = products.square(j) - products.sum(j) * offset;
  }
  return sums;
}

// By how much centring shrank the worst square.
template <class T>
double cancellation(const Products<T>& products, const Sums<T>& sums) {
  double worst = 1;
  for (Index j = 0; j < sums.m() + sums.k(); ++j) {
    const double before = high(products.square(j));
    const double after = std::max(0.0, high(j < sums.m() ? sums.xx(j, j) : sums.yy[j - sums.m()]));
    // No shift does better for a column that varies by less than its last bit.
    if (before <= worst * after || std::sqrt(before) <= 2 * kUnitRoundoff * sums.size(j)) continue;
    worst = before / std::max(after, before * kUnitRoundoff);
  }
  return worst;
}

// An exact column of which centring leaves only the noise of double-double is a constant, such as
// the one level of a chunk. It gets the zeros that a shift would have given it.
void clear_constants(const Design& design, Products<Dd>& products, Sums<Dd>& sums) {
  // Large integers can differ by less than that.
  const auto large = [&](Index j) {
    return design.x().has_low_parts() && std::abs(sums.mean[j].hi) > 1e12;
  };
  for (const auto& [span, exact] : design.unshifted()) {
    for (Index j = span.first; j < span.first + span.count && exact; ++j) {
      const double before = products.square(j).hi;
      if (before == 0 || sums.xx(j, j).hi > 16 * kExtendedNoise * before || large(j)) continue;
      sums.clear(j);
      products.values[products.at.square(j)] = 0.0;
    }
  }
}

// A term that no shift can help, and of which centring has cost a feature too many digits.
template <class T>
std::optional<Span> short_of_digits(const Design& design, const Products<T>& products,
                                    const Sums<T>& sums) {
  for (const auto& [span, exact] : design.unshifted()) {
    const double most = !kExtended<T> ? kMostCancellation
                        : exact       ? kMostExactCancellation
                                      : kMostExtendedCancellation;
    for (Index j = span.first; j < span.first + span.count; ++j) {
      if (high(products.square(j)) > most * sums.norm(j) * sums.norm(j)) return span;
    }
  }
  return std::nullopt;
}

// See FirstMoments::magnitude. The rank test has a wide margin, so a sample is enough.
VecD input_magnitudes(const Design& design, Rows rows) {
  const Features& features = design.features();
  const Source& x = design.x();
  VecD result;
  const auto set = [&](Index at, double value) {
    if (result.size() == 0) result.setConstant(features.input_count(), kUnmeasured);
    result[at] = value;
  };
  for (Index j = 0; j < x.cols() && features.plain(); ++j) {
    if (x.is_integer(j)) set(j, 0);
  }
  for (const BoundTerm& bound : features.terms()) {
    for (Index i = 0; i < std::ssize(bound.inputs); ++i) {
      if (x.is_integer(bound.inputs[i])) {
        set(bound.first_input + i, 0);
      } else if (bound.term->needs_magnitude()) {
        const VecD sample = sample_input(design, rows, bound.inputs[i]);
        set(bound.first_input + i,
            std::clamp(safe_norm(sample) / std::sqrt(std::max<Index>(1, sample.size())),
                       kUnmeasured, 1e100));
      }
    }
  }
  return result;
}

}  // namespace

// The median of medians of three, over a few rows. It ignores outliers, and being a value of the
// data, it leaves constants at exactly zero and whole numbers whole.
VecD provisional_mean(const Design& design, Rows rows) {
  const Index count = rows.count < kLargeData ? kSmallSample : kLargeSample;
  const Indices sample = sample_rows(rows, count);
  Block block;
  const VecD weights = design.pack_unweighted({0, std::ssize(sample), sample.data()}, false, block);
  VecD shift = VecD::Zero(design.m() + design.k());
  if (!(weights.array() > 0).any()) return shift;
  const std::array<Index, kLargeSample> draws = draws_by_weight(weights, count);
  std::array<double, kLargeSample> points{};
  const auto take_median = [&](Index j, Index column) {
    const double* values = columns(block.z, column).hi;
    for (Index d = 0; d < count; ++d) points[d] = values[draws[d]];
    for (Index third = count / 3; third > 0; third /= 3) {
      for (Index i = 0; i < third; ++i) {
        const double low = std::min(points[i], points[i + third]);
        const double high = std::max(points[i], points[i + third]);
        points[i] = std::max(low, std::min(high, points[i + 2 * third]));
      }
    }
    if (std::isfinite(points[0])) shift[j] = points[0];
  };
  for (const Design::DenseRun& run : design.dense_runs()) {
    for (Index j = 0; j < run.features.count; ++j)
      take_median(run.features.first + j, run.column + j);
  }
  for (Index t = 0; t < design.k(); ++t) take_median(design.m() + t, design.dense() + t);
  return shift;
}

template <class T>
Sums<T> accumulate(const Design& design, Rows rows, Runtime& runtime, About about) {
  if (rows.count == 0) return Sums<T>::zero(design.m(), design.k());
  require_memory(4 * cells(design.m(), design.m()), "the Gram matrix of ", design.m(), " terms");
  if (design.scans(rows)) {
    Sums<Dd> total = Sums<Dd>::zero(design.m(), design.k());
    const auto add = [&](Rows window) {
      total.add(accumulate<T>(design, window, runtime, about).template as<Dd>());
    };
    design.scan()->for_each_window(runtime, add, {merged(total)});
    return total.as<T>();
  }
  Standardisation standard;
  if (about == About::mean) standard.shift = provisional_mean(design, rows);
  bool surveyed = false;
  for (int pass = 1;; ++pass) {
    Products<T> products = sum_products<T>(design, rows, standard, runtime);
    if (!in_range(products, kLargestNorm)) {
      if (surveyed)
        refuse(
            "the magnitudes in X, y and the weights are out of range; rescale them to between "
            "1e-150 and 1e150");
      standard.scale = survey(design, rows, standard.shift, runtime);
      surveyed = true;
      continue;
    }
    Sums<T> sums = centre(products, standard, about);
    if constexpr (kExtended<T>) clear_constants(design, products, sums);
    // A banded feature that hardly varies needs a shift, or first more digits if those cost less.
    if (const std::optional<Span> term = short_of_digits(design, products, sums)) {
      if (kExtended<T> || (!design.sparse() && term->count <= blocking::kNarrowFeatures))
        return accumulate<T>(design.densified(term->first), rows, runtime, about);
      return accumulate<Dd>(design, rows, runtime, about).template as<T>();
    }
    const double lost = cancellation(products, sums);
    if (lost > kMostCancellation && pass < kMostPasses) {
      if (VecD shift = design.shift_near(sums.mean.template cast<double>());
          shift != standard.shift) {
        standard.shift = std::move(shift);
        surveyed = false;
        continue;
      }
    }
    sums.error = (kExtended<T> ? kExtendedNoise : kDoubleNoise) * std::max(1.0, lost / 2);
    sums.magnitude = input_magnitudes(design, rows);
    return sums;
  }
}

template Sums<double> accumulate(const Design&, Rows, Runtime&, About);
template Sums<Dd> accumulate(const Design&, Rows, Runtime&, About);

std::optional<Sums<double>> accumulate_single(const Design& design, Runtime& runtime) {
  const Standardisation standard{provisional_mean(design, design.all()), {}};
  const Products<double> products = sum_products<float>(design, design.all(), standard, runtime);
  if (!in_range(products, kLargestSingleNorm) || products.count() == 0) return std::nullopt;
  Sums<double> sums = centre(products, standard, About::mean);
  const double lost = cancellation(products, sums);
  if (lost > kMostCancellation) return std::nullopt;
  sums.magnitude = input_magnitudes(design, design.all());
  sums.error = kSingleNoise * std::max(1.0, lost / 2);
  return sums;
}

}  // namespace gramfit::detail
