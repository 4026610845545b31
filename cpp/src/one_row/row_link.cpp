#include "one_row/row_link.hpp"

#include "fixed_effects/slopes.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {
namespace {

bool needs_low_parts(const Fit& fit) {
  const auto has_low = [](const auto& each) { return each.effects_low.size() > 0; };
  return fit.predictor.predictions.low.size() > 0 || std::ranges::any_of(fit.absorbed, has_low) ||
         std::ranges::any_of(fit.absorbed_slopes, has_low);
}

template <class Effects>
Dd effect_at(const Effects& part, Index level, Index column) {
  return {part.effects(level, column),
          part.effects_low.size() > 0 ? part.effects_low(level, column) : 0.0};
}

}  // namespace

RowLink::RowLink(const Fit& fit, InputList& inputs)
    : fit_(fit),
      features_(fit.predictor.layout, fit.predictor.centre, inputs),
      extended_(needs_low_parts(fit) ||
                (fit.covariance && fit.covariance->along_root.low.size() > 0)),
      predictions_(prediction_functions(fit), features_, needs_low_parts(fit)) {
  for (const AbsorbedFactor& factor : fit.absorbed) {
    Key& key = factors_.emplace_back(Key{Levels(factor.levels), 0, {}});
    key.cell = inputs.factor(std::ssize(factors_) - 1, key.levels);
  }
  for (const AbsorbedSlopes& slopes : fit.absorbed_slopes) {
    const Index number = std::ssize(slopes_);
    Key& key = slopes_.emplace_back(Key{Levels(slopes.levels), 0, {}});
    key.cell = inputs.slope_key(number, key.levels);
    for (Index j = 0; j < slopes.effects.cols() / fit.coef.cols(); ++j)
      key.inputs.push_back(inputs.slope_input(number, j));
  }
}

Status RowLink::evaluate(const Cell* row, Index target, const RowSpace& space, double& link) const {
  const std::vector<double>& origin = fit_.predictor.layout.origin;
  Status status =
      features_.evaluate(row, origin.empty() ? nullptr : origin.data(), extended_, space);
  if (status != Status::ok) return status;
  Dd sum = predictions_.value(space.entries, target);
  if (!std::isfinite(sum.hi)) return Status::out_of_range;
  if (!factors_.empty()) status = add_effects(row, target, sum);
  if (!slopes_.empty() && status == Status::ok) status = add_slopes(row, target, sum);
  link = sum.hi;
  return status;
}

Status RowLink::add_effects(const Cell* row, Index target, Dd& sum) const {
  for (Index f = 0; f < std::ssize(factors_); ++f) {
    const AbsorbedFactor& factor = fit_.absorbed[f];
    Index level = 0;
    const Status status = read_level(row[factors_[f].cell], factors_[f].levels, level);
    if (status != Status::ok) return status;
    sum += effect_at(factor, level, target);
    // The data say nothing of the sum of effects from two sets of linked levels.
    for (Index g = 0; g < f && factor.components.size() > 0; ++g) {
      const Matrix& sets = fit_.absorbed[g].components;
      Index other = 0;
      read_level(row[factors_[g].cell], factors_[g].levels, other);
      if (sets.size() > 0 && factor.components(level, g) != sets(other, f)) sum = kNaN;
    }
  }
  return Status::ok;
}

Status RowLink::add_slopes(const Cell* row, Index target, Dd& sum) const {
  std::array<Dd, kMostSlopeInputs> values;
  for (std::size_t s = 0; s < slopes_.size(); ++s) {
    const AbsorbedSlopes& slopes = fit_.absorbed_slopes[s];
    const Index count = std::ssize(slopes_[s].inputs);
    Index level = 0;
    Status status = read_level(row[slopes_[s].cell], slopes_[s].levels, level);
    for (Index j = 0; j < count && status == Status::ok; ++j)
      status = read_number(row[slopes_[s].inputs[j]], values[j]);
    if (status != Status::ok) return status;
    Recurrence(slopes.recurrence, count).apply(level, values.data());
    if (!slopes.offset.empty()) sum += slopes.offset[target];
    for (Index j = 0; j < count; ++j)
      sum += values[j] * effect_at(slopes, level, j * fit_.coef.cols() + target);
  }
  return Status::ok;
}

GroupLink::GroupLink(const GroupedFits& fits, InputList& inputs)
    : fits_(fits),
      features_(fits.predictor.layout, {}, inputs),
      keys_(fits.keys),
      cell_(inputs.group(keys_)) {}

// A fit that lacks a category's dropped level cannot predict for it. Such a row is 0 throughout the
// term. `own` counts the targets of all fits.
bool GroupLink::has_dropped_level(Index own, std::span<const RowEntry> entries) const {
  const Index m = features_.features().count();
  for (auto at = std::ranges::lower_bound(fits_.references, own * m);
       at != fits_.references.end() && *at < (own + 1) * m; ++at) {
    for (const BoundTerm& bound : features_.features().terms()) {
      const auto within = [&](Index j) {
        return j >= bound.span.first && j < bound.span.first + bound.span.count;
      };
      const auto shows = [&](const RowEntry& entry) {
        return within(entry.column) && entry.hi != 0;
      };
      if (within(*at % m) && std::ranges::none_of(entries, shows)) return true;
    }
  }
  return false;
}

Status GroupLink::evaluate(const Cell* row, Index target, const RowSpace& space,
                           double& link) const {
  Index group = 0;
  Status status = read_level(row[cell_], keys_, group);
  if (status == Status::ok) status = features_.evaluate(row, nullptr, true, space);
  if (status != Status::ok) return status;
  const std::span<const RowEntry> entries(space.entries, features_.entries());
  const Index k = fits_.intercept.cols();
  const Index own = group * k + target;
  Dd sum = Dd::sum(fits_.intercept(group, target), fits_.intercept_low(group, target));
  for (const RowEntry& entry : entries) {
    if (!std::isfinite(entry.hi)) return Status::out_of_range;
    if (entry.hi != 0) sum += Dd(entry.hi, entry.lo) * fits_.coef(group, entry.column * k + target);
  }
  if (has_dropped_level(own, entries)) sum = kNaN;
  if (!std::isnan(sum.hi) && fits_.origins.size() > 0 && !map(fits_.origins).row(own).isZero(0)) {
    const double* about = fits_.about_origin.data() + own * fits_.about_origin.cols();
    features_.evaluate(row, fits_.origins.data() + own * fits_.origins.cols(), true, space);
    sum = Dd::sum(about[features_.features().count()], about[features_.features().count() + 1]);
    for (const RowEntry& entry : entries) sum += Dd(entry.hi, entry.lo) * about[entry.column];
  }
  link = sum.hi;
  return Status::ok;
}

}  // namespace gramfit::detail
