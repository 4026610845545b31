#include "gram/origin.hpp"

#include <algorithm>

namespace gramfit::detail {
namespace {

constexpr Index kOriginSample = 31;
constexpr double kLargestPower = 1e140;  // The map to the raw features must stay in range.
// Sums that were taken about 0 stay there if moving would multiply their error by more than this.
constexpr double kMostErrorGrowth = 1e6;

double growth(double offset, double spread, int power) {
  return offset == 0 ? 1 : std::pow(1 + std::abs(offset) / spread, power);
}

bool in_range_as_origin(double value, int power) {
  return std::pow(std::abs(value), power) < kLargestPower;
}

// Where the merged sums should be: as they are, unless the pooled data lies off to one side.
std::vector<double> pooled_origin(const SumsAbout& a, const SumsAbout& b) {
  std::vector<double> origin = a.features.layout().origin;
  origin.resize(a.features.input_count());
  const double fraction = b.sums.weight.hi / (a.sums.weight.hi + b.sums.weight.hi);
  const std::vector<int> powers = a.features.origin_powers();
  std::map<Index, double> shared;  // By column of X.
  for (const BoundTerm& bound : a.features.terms()) {
    for (Index i = 0; i < std::ssize(bound.inputs) && bound.term->origin_power() > 0; ++i) {
      const int power = powers[bound.first_input + i];
      if (power == 0) continue;
      const Index j = bound.span.first + i;
      const auto deviation = [&](const Sums<Dd>& sums) {
        return sums.norm(j) * sums.unit[j] / std::sqrt(sums.weight.hi);
      };
      double& own = origin[bound.first_input + i];
      const double other = b.features.raw() ? 0.0 : b.features.origin_of(bound)[i];
      const double gap = (b.sums.mean[j] - a.sums.mean[j] + Dd::sum(other, -own)).hi;
      const double offset = a.sums.mean[j].hi + fraction * gap;
      const double spread = safe_norm(Eigen::Vector3d(std::sqrt(1 - fraction) * deviation(a.sums),
                                                      std::sqrt(fraction) * deviation(b.sums),
                                                      std::sqrt(fraction * (1 - fraction)) * gap));
      const bool suits =
          own == 0 ? growth(offset, spread, power) <= kMostGrowth : std::abs(offset) <= spread / 2;
      if (!suits && in_range_as_origin(own + offset, power)) own += offset;
      shared[bound.inputs[i]] = own;
    }
  }
  // A product's sums do not show its inputs, so it follows a polynomial, or else keeps the first
  // origin that it has had.
  for (const BoundTerm& bound : a.features.terms()) {
    for (Index i = 0; i < std::ssize(bound.inputs) && bound.term->is_product(); ++i) {
      double& own = origin[bound.first_input + i];
      if (powers[bound.first_input + i] == 0) continue;
      if (own == 0 && !b.features.raw()) own = b.features.origin_of(bound)[i];
      own = shared.try_emplace(bound.inputs[i], own).first->second;
    }
  }
  return origin;
}

// Moving is exact, and errors that were made about a point within the data stay as small as they
// were. Those made about 0 are relative to the raw columns, which may be far larger. Returns the
// error that this part then has in the merged sums.
double moved_error(const SumsAbout& part, const SumsAbout& merged) {
  bool leaves_zero = false;
  for (Index i = 0; i < std::ssize(merged.features.layout().origin); ++i) {
    const bool was_zero = part.features.raw() || part.features.layout().origin[i] == 0;
    leaves_zero = leaves_zero || (was_zero && merged.features.layout().origin[i] != 0);
  }
  if (!leaves_zero) return part.sums.error;
  const VecD bounds = part.sums.mapped_norm_bounds(part.features.map_to(merged.features));
  double ratio = 1;
  for (Index j = 0; j < bounds.size(); ++j) {
    if (bounds[j] > 0)
      ratio = std::max(ratio, bounds[j] / (merged.sums.norm(j) * merged.sums.unit[j]));
  }
  return part.sums.error * ratio * ratio;
}

Sums<Dd> moved(const SumsAbout& part, const Features& to) {
  if (part.features.layout().origin == to.layout().origin) return part.sums;
  return part.sums.mapped(part.features.map_to(to));
}

SumsAbout merged_about(const Features& features, const SumsAbout& a, const SumsAbout& b) {
  SumsAbout merged{features, moved(a, features)};
  merged.sums.add(moved(b, features));
  return merged;
}

}  // namespace

VecD sample_input(const Design& design, Rows rows, Index column) {
  std::vector<double> values;
  // Where most rows have weight 0, the sample grows until it finds some that do not.
  for (Index count = kOriginSample;; count *= kOriginSample) {
    values.clear();
    for (const Index row : sample_rows(rows, count)) {
      const double value = design.x().at(row, column).hi;
      if (std::isfinite(value) && (!design.weights() || design.weights()->at(row, 0).hi > 0))
        values.push_back(value);
    }
    if (values.size() >= 3 || count >= rows.count) return map(values);
  }
}

std::optional<Features> choose_origin(const Design& design, double most_growth) {
  const Features& features = design.features();
  const std::vector<int> powers = features.origin_powers();
  if (powers.empty()) return std::nullopt;
  std::map<Index, Indices> slots;  // Of each column of X, among the terms' inputs.
  for (const BoundTerm& bound : features.terms()) {
    for (Index i = 0; i < std::ssize(bound.inputs); ++i) {
      if (powers[bound.first_input + i] > 0)
        slots[bound.inputs[i]].push_back(bound.first_input + i);
    }
  }
  std::vector<double> origin;
  for (const auto& [column, own] : slots) {
    const int power = powers[std::ranges::max(own, {}, [&](Index slot) { return powers[slot]; })];
    VecD sample = sample_input(design, design.all(), column);
    if (sample.size() == 0) continue;
    std::sort(sample.begin(), sample.end());
    // The median is a value of the data, so constants become zeros and integers stay whole.
    const double median = sample[sample.size() / 2];
    const double spread = (sample.array() - median).abs().mean();
    if (growth(median, spread, power) <= most_growth || !in_range_as_origin(median, power))
      continue;
    origin.resize(features.input_count());
    for (const Index slot : own) origin[slot] = median;
  }
  return origin.empty() ? std::nullopt : std::optional(features.about(std::move(origin)));
}

Sums<Dd> SumsAbout::raw() const {
  const DefaultRounding rounding;
  return moved(*this, features.about({}));
}

void SumsAbout::add(const SumsAbout& other) {
  if (other.sums.weight.hi == 0) return;
  if (sums.weight.hi == 0) {
    *this = SumsAbout(other);
    return;
  }
  const auto movable = [](const BoundTerm& bound) { return bound.term->origin_power() > 0; };
  if (features.raw() && other.features.raw() && std::ranges::none_of(features.terms(), movable))
    return sums.add(other.sums);
  const Features target = features.about(pooled_origin(*this, other));
  if (target.layout().origin == features.layout().origin &&
      target.layout().origin == other.features.layout().origin) {
    return sums.add(other.sums);
  }
  SumsAbout merged = merged_about(target, *this, other);
  const double mine = moved_error(*this, merged);
  const double theirs = moved_error(other, merged);
  if (std::max(mine, theirs) > kMostErrorGrowth * merged.sums.error) {
    merged = merged_about(mine > theirs ? features : other.features, *this, other);
  } else {
    merged.sums.error = std::max(mine, theirs);
  }
  *this = std::move(merged);
}

}  // namespace gramfit::detail
