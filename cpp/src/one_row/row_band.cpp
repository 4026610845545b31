#include "one_row/row_band.hpp"

#include "results/covariance.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

RowBand::RowBand(const GaussianFit& fit, const RowFeatures& features, double level)
    : fit_(fit), stored_(fit.covariance.value()), features_(features) {
  Runtime runtime(1);
  const CovarianceRoot covariance(fit, runtime);
  const bool extended = stored_.along_root.low.size() > 0;
  root_.emplace(root_functions(fit, covariance), features, extended);
  if (stored_.null && !covariance.wide())
    null_.emplace(values_of(fit, stored_.null->along, std::ssize(stored_.null->tolerance)),
                  features, extended);
  if (const auto& unknown = stored_.unknown; unknown && unknown->along.high.size() > 0)
    unknown_.emplace(values_of(fit, unknown->along, unknown->along.high.cols()), features,
                     extended);
  lengths_ = covariance.lengths();
  deviations_ = map(stored_.deviation);
  span_ = covariance.span();
  for (Index t = 0; t < covariance.k(); ++t) {
    Target own{
        {covariance.first(t), covariance.width()}, 0, std::pow(covariance.mean_deviation(t), 2)};
    const bool same = t > 0 && (fit.df_bands.empty() || fit.df_bands[t] == fit.df_bands[t - 1]);
    own.factor = same ? targets_.back().factor : band_factor(fit, level, t);
    for (Index c = 0; c < own.columns.count; ++c)
      deviations_(c, t) *= lengths_[own.columns.first + c];
    for (Index j = 0; j < covariance.m() && stored_.levels; ++j)
      own.variance += std::pow(stored_.levels->deviation(j, t) * features.kept_centre()[j], 2);
    targets_.push_back(own);
  }
}

// Outside the span of a wide problem's rows, the prior's variance remains.
double RowBand::unspanned_variance(const RowEntry* entries, Index target, double* memory) const {
  const RowSpan& stored = *stored_.span;
  Eigen::Map<VecD> row(memory, span_.rows());
  Eigen::Map<VecD> along(memory + row.size(), span_.cols());
  row = -map(features_.kept_centre()) - map(stored_.mean_offset);
  for (const RowEntry& entry : std::span(entries, features_.entries()))
    row[entry.column] += entry.hi;
  row.array() *= map(stored.prior_scale).array();
  const double whole = row.squaredNorm();
  for (Index c = 0; c < along.size(); ++c) along[c] = span_.col(c).dot(row);
  for (Index c = 0; c < along.size(); ++c) row -= along[c] * span_.col(c);
  const double outside = row.squaredNorm();
  if (!stored.flat.empty() && stored.flat[target] > 0 &&
      outside > kWithinSpan * kWithinSpan * whole)
    return kInfinity;
  return stored.prior_deviation.empty() ? 0.0
                                        : outside * std::pow(stored.prior_deviation[target], 2);
}

bool RowBand::is_undetermined(const RowEntry* entries, Index target) const {
  const NullDirections& stored = *stored_.null;
  if (stored.count.empty()) return false;
  double leverage = 0;
  root_->for_each(entries, {0, stored_.whitened},
                  [&](Index c, double value) { leverage += std::pow(value * lengths_[c], 2); });
  const double distance = std::sqrt(std::max(1.0, leverage));
  bool open = false;
  null_->for_each(entries, {0, std::min(stored.count[target], null_->count())},
                  [&](Index c, double value) {
                    open = open || !(std::abs(value) <= distance * stored.tolerance[c]);
                  });
  return open;
}

double RowBand::deviation(const RowSpace& row, Index target, double noise_share,
                          double* memory) const {
  const Target& own = targets_[target];
  double squares = 0;
  if (unknown_) {
    unknown_->for_each(row.entries, {0, unknown_->count()},
                       [&](Index, double part) { squares += part * part; });
    if (squares * stored_.total_weight > kNoPart) return kNaN;
  }
  if (null_ && is_undetermined(row.entries, target)) return kInfinity;
  double open = stored_.span ? unspanned_variance(row.entries, target, memory) : 0.0;
  const Matrix& prior = stored_.unseen_deviation;
  for (const double* unseen = row.unseen; const Index term : features_.evaluated()) {
    if (*unseen > 0)
      open += term < prior.rows() ? *unseen * std::pow(prior(term, target), 2) : kInfinity;
    ++unseen;
  }
  if (open == kInfinity) return kInfinity;

  // Four sums, so that each addition need not wait for the last.
  std::array<double, 4> sums{open, own.variance, noise_share * fit_.noise_var[target], 0};
  const double* deviations = deviations_.data() + target * deviations_.rows();
  root_->for_each(row.entries, own.columns, [&](Index c, double value) {
    sums[c % 4] += value * deviations[c] * (value * deviations[c]);
  });
  for (Index e = 0; e < features_.entries() && stored_.levels; ++e) {
    const RowEntry& entry = row.entries[e];
    const double spread = stored_.levels->deviation(entry.column, target);
    sums[1] += spread * spread * entry.hi * (entry.hi - 2 * features_.kept_centre()[entry.column]);
  }
  return std::sqrt(std::max(sums[0] + sums[1] + sums[2] + sums[3], 0.0));
}

}  // namespace gramfit::detail
