#include "design/observations.hpp"

#include <set>

#include "basis/column_statistics.hpp"
#include "design/pass.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kObservedSlab = blocking::kMostSlabBlocks * blocking::kRows;
constexpr double kCyclesOfAnObservation = 20;
// The kernels bound the powers of a mean, so the mean itself must lie well within those bounds.
constexpr double kLargestMean = 1e100;

Columns one_column(Observed::Values& values, Index rows) {
  return {values.data(), nullptr, 0, rows, 1};
}

auto head_of(const Observed::Values& values, Index count) {
  return Eigen::Map<const Eigen::ArrayXd>(values.data(), count);
}

bool excludes_zero(Family family) {
  return family.kind != Family::Kind::binomial && family.power == 2;
}

}  // namespace

Source offset_column(const Data& offset, Index rows) {
  Source column(offset, "offset");
  if (column.rows() != rows || column.cols() != 1)
    refuse("X has ", rows, " rows and offset has shape (", column.rows(), ", ", column.cols(),
           "); give one value for each row of X");
  column.require_numbers();
  return column;
}

Observations::Observations(Response described, Classes known, Source y,
                           std::optional<Source> weights, std::optional<Source> offset,
                           Runtime& runtime, Scan* scan)
    : response(std::move(described)),
      y_(std::move(y)),
      weights_(std::move(weights)),
      offset_(std::move(offset)),
      scan_(scan) {
  const Family family = response.family;
  if (y_.cols() != 1)
    refuse("y has ", y_.cols(),
           " columns, and each target has weights of its own; fit one at a time, and for counts of "
           "successes and failures give the shares, with the trials as weights");
  if (family.kind != Family::Kind::binomial && y_.dictionary(0) != nullptr)
    refuse("y is a category, and the family is ", name_of(family.kind),
           "; give numbers, or use the binomial");
  if (known != Classes::given && family.kind == Family::Kind::binomial)
    find_classes(known == Classes::or_shares, runtime);
  const std::vector<Level>& classes = response.classes;
  if (classes.empty() && y_.dictionary(0) != nullptr)
    refuse("y is a category, and the fit is of shares; give numbers from 0 to 1");
  const bool as_it_is = classes.size() == 2 && y_.dictionary(0) == nullptr &&
                        LevelValue(classes[0]) == LevelValue(Level(0.0)) &&
                        LevelValue(classes[1]) == LevelValue(Level(1.0));
  if (!classes.empty() && !as_it_is) {
    classes_ = std::make_shared<const Levels>(classes);
    reader_.emplace(y_, 0, Coding{classes_.get(), false});
  }
  survey(runtime);
}

void Observations::for_each_window(Runtime& runtime, Gatherings gathered,
                                   const std::function<void(Rows)>& visit) const {
  if (scan_ == nullptr) return visit({0, y_.rows()});
  scan_->for_each_window(runtime, visit, std::move(gathered));
}

void Observations::find_classes(bool has_trials, Runtime& runtime) {
  std::vector<Level>& classes = response.classes;
  std::set<double> values;  // The ends of the range, and one more if there is one.
  if (scan_ != nullptr) {
    for (const auto& [value, weight] : scan_->target_sums().weight_of) values.insert(value);
  }
  if (y_.dictionary(0) != nullptr && scan_ != nullptr) {
    const std::vector<std::int32_t> ranks = ranks_of(*y_.dictionary(0));
    std::map<std::int32_t, Level> ranked;
    for (const double code : values)
      ranked[ranks[static_cast<Index>(code)]] = level_of(y_, 0, code);
    for (auto& [rank, level] : ranked) classes.push_back(std::move(level));
  } else if (y_.dictionary(0) != nullptr) {
    ColumnStatistics statistics(y_, weights_, runtime);
    statistics.needs_gram = false;
    classes = statistics.levels(0);
  } else {
    Observed seen{};
    for (Index first = 0; first < y_.rows() && scan_ == nullptr; first += blocking::kRows) {
      if (first % kObservedSlab == 0) runtime.poll();
      load(Rows{0, y_.rows()}.slice(first, blocking::kRows), seen);
      const double low = values.empty() ? kNaN : *values.begin();
      const double high = values.empty() ? kNaN : *values.rbegin();
      const bool many = values.size() > 2;
      for (Index i = 0; i < seen.count; ++i) {
        const double y = seen.y[i];
        const bool known = many ? y >= low && y <= high : (y - low) * (y - high) == 0;
        if (!known && seen.weights[i] > 0 && std::isfinite(y)) values.insert(y);
      }
      while (values.size() > 3) values.erase(std::next(values.begin()));
    }
    const bool within = values.empty() || (*values.begin() >= 0 && *values.rbegin() <= 1);
    const bool whole = values == std::set{0.0, 1.0};
    // Two shares are told from two classes by their trials. The survey names a row of any third.
    if (values.size() > 2 || (within && !whole && (values.size() < 2 || has_trials))) return;
    for (const double value : values) classes.push_back(level_of(y_, 0, value));
  }
  if (classes.size() == 1)
    refuse("y is ", level_quoted(classes[0]), " in every row; a binomial fit needs both classes");
  if (classes.size() > 2)
    refuse("y has ", classes.size(), " classes, among them ", level_quoted(classes[0]), ", ",
           level_quoted(classes[1]), " and ", level_quoted(classes[2]),
           "; a binomial fit takes two, so fit each against the rest");
}

void Observations::survey(Runtime& runtime) {
  const bool binomial = response.family.kind == Family::Kind::binomial;
  const double least = excludes_zero(response.family) ? std::numeric_limits<double>::min() : 0.0;
  const double greatest = binomial ? 1.0 : std::numeric_limits<double>::max();
  const bool whole = !response.classes.empty();
  // A scan's own survey has seen all but the family, so only a bad row is looked for again.
  if (scan_ != nullptr &&
      (whole || (scan_->target().least.hi >= least && scan_->target().greatest.hi <= greatest))) {
    least_offset_ = offset_ ? scan_->offset().least.hi : 0.0;
    greatest_offset_ = offset_ ? scan_->offset().greatest.hi : 0.0;
    return;
  }
  Observed seen{};
  for_each_window(runtime, {}, [&](Rows window) {
    for (Index first = 0; first < window.count; first += blocking::kRows) {
      if (first % kObservedSlab == 0) runtime.poll();
      load(window.slice(first, blocking::kRows), seen);
      const auto fine = [&](const auto& y, const auto& weights, const auto& offset) {
        // A product with 0 shows a value that is not finite.
        return ((y + weights + offset) * 0.0).sum() == 0 && weights.minCoeff() >= 0 &&
               y.minCoeff() >= least && y.maxCoeff() <= greatest &&
               (!whole || (y * (1 - y)).maxCoeff() == 0);
      };
      const auto y = head_of(seen.y, seen.count);
      const auto weights = head_of(seen.weights, seen.count);
      const auto offset = head_of(seen.offset, seen.count);
      for (Index i = fine(y, weights, offset) ? seen.count : 0; i < seen.count; ++i) {
        if (!fine(y.segment(i, 1), weights.segment(i, 1), offset.segment(i, 1)))
          blame(window[first + i]);
      }
      for (Index i = 0; i < seen.count && offset_; ++i) {
        if (weights[i] == 0) continue;
        least_offset_ = std::min(least_offset_, offset[i]);
        greatest_offset_ = std::max(greatest_offset_, offset[i]);
      }
    }
  });
  if (least_offset_ > greatest_offset_) least_offset_ = greatest_offset_ = 0;
}

void Observations::blame(Index row) const {
  const double weight = weights_ ? weights_->at(row, 0).hi : 1.0;
  if (!(weight >= 0 && weight < kInfinity))
    refuse("weights has ", weight, " at row ", row, "; a weight must be finite and not negative");
  y_.require_finite(row);
  if (offset_) offset_->require_finite(row);
  const Family family = response.family;
  const std::vector<Level>& classes = response.classes;
  const std::string needs =
      !classes.empty() ? join("the fit's classes are ", level_quoted(classes.front()), " and ",
                              level_quoted(classes.back()))
      : family.kind == Family::Kind::binomial
          ? "a binomial target has two values, or holds shares from 0 to 1 with the trials as "
            "weights; for more classes, fit each against the rest"
      : excludes_zero(family) ? "a gamma target is positive; for zeros, use a Tweedie power below 2"
                              : join("a ", name_of(family.kind), " target must not be negative");
  refuse("y has ", level_quoted(level_of(y_, 0, y_.at(row, 0))), " at row ", y_.row_number(row),
         "; ", needs);
}

void Observations::load_weights(Rows rows, const Columns& out) const {
  if (weights_) {
    weights_->load(rows, 0, nullptr, out);
  } else {
    std::fill(std::fill_n(out.hi, rows.count, 1.0), out.hi + out.rows, 0.0);
  }
  if (weight_scale != 1) values_of(out) *= weight_scale;
  if (!left_out) return;
  std::array<std::uint8_t, blocking::kRows> marks{};
  left_out(rows, marks.data());
  for (Index i = 0; i < rows.count; ++i) out.hi[i] = marks[i] != 0 ? 0.0 : out.hi[i];
}

Indices Observations::list_left_out(Runtime& runtime) const {
  Indices listed;
  if (!left_out) return listed;
  for_each_window(runtime, {appended(listed)}, [&](Rows window) {
    for (Index first = 0; first < window.count; first += blocking::kRows) {
      const Rows rows = window.slice(first, blocking::kRows);
      std::array<std::uint8_t, blocking::kRows> marks{};
      left_out(rows, marks.data());
      for (Index i = 0; i < rows.count; ++i) {
        if (marks[i] != 0) listed.push_back(y_.row_number(rows[i]));
      }
    }
  });
  return listed;
}

void Observations::load(Rows rows, Observed& out) const {
  rows = rows.unlisted();
  out.family = response.family;
  out.count = round_up(rows.count, kPad);
  load_weights(rows, one_column(out.weights, out.count));
  if (reader_) {
    reader_->load(rows, one_column(out.y, out.count));
  } else {
    y_.load(rows, 0, nullptr, one_column(out.y, out.count));
  }
  if (offset_) {
    offset_->load(rows, 0, &offset_origin_, one_column(out.offset, out.count));
  } else {
    std::fill_n(out.offset.begin(), out.count, 0.0);
  }
  for (Index i = weights_ || left_out ? 0 : rows.count; i < out.count; ++i) {
    if (out.weights[i] != 0) continue;
    out.y[i] = 1;
    out.offset[i] = 0;
  }
}

Source Observations::weights() const {
  const auto fill = [own = *this](Rows rows, std::shared_ptr<void>&, const Columns& out) {
    own.load_weights(rows, out);
  };
  return {std::make_shared<const ComputedColumns>(ComputedColumns{y_.rows(), 1, fill}), 0, 1,
          "weights"};
}

double Observations::centre_offsets() {
  offset_origin_ = least_offset_ / 2 + greatest_offset_ / 2;
  least_offset_ -= offset_origin_;
  greatest_offset_ -= offset_origin_;
  return offset_origin_;
}

VecD Observations::sum(Index size, Runtime& runtime,
                       const std::function<void(const Observed&, double*)>& visit) const {
  VecD sums = VecD::Zero(size);
  for_each_window(runtime, {summed(sums)}, [&](Rows all) {
    const Index slabs = divide_up(all.count, kObservedSlab);
    MatD parts(size, slabs);
    const double cycles = kCyclesOfAnObservation * static_cast<double>(all.count);
    runtime.for_each(slabs, runtime.threads_for(slabs, cycles), [&](Index slab, int) {
      const Rows rows = all.slice(slab * kObservedSlab, kObservedSlab);
      VecD own = VecD::Zero(size);
      Observed seen{};
      for (Index first = 0; first < rows.count; first += blocking::kRows) {
        load(rows.slice(first, blocking::kRows), seen);
        visit(seen, own.data());
      }
      parts.col(slab) = own;
    });
    for (Index slab = 0; slab < slabs; ++slab) sums += parts.col(slab);
  });
  return sums;
}

VecD Observations::totals(Runtime& runtime) const {
  if (scan_ == nullptr || left_out) {
    return sum(2, runtime, [](const Observed& seen, double* out) {
      out[0] += head_of(seen.weights, seen.count).sum();
      out[1] += (head_of(seen.weights, seen.count) * head_of(seen.y, seen.count)).sum();
    });
  }
  const Scan::TargetSums& known = scan_->target_sums();
  VecD sums(2);
  sums << known.weight.hi, known.weighted.hi;
  for (const auto& [value, weight] : known.weight_of) {
    if (classes_ && classes_->find(level_of(y_, 0, value)) == 1) sums[1] = weight.hi;
  }
  return sums;
}

// The constant lies between those for the least and the greatest offset. Newton's method takes over
// from bisection once its steps are short.
double Observations::null_constant(double mean, Runtime& runtime) const {
  const bool logit = response.family.kind == Family::Kind::binomial;
  const double centre = std::log(mean) - (logit ? std::log1p(-mean) : 0.0);
  double low = centre - greatest_offset_;
  double high = centre - least_offset_;
  double constant = low / 2 + high / 2;
  while (constant > low && constant < high) {
    const VecD sums = sum(2, runtime, [&](const Observed& seen, double* out) {
      Observed::Values link;
      Observed::Values score;
      Observed::Values curvature;
      link.fill(constant);
      kernels().families.derivatives(seen.at(link.data()), false, score.data(), curvature.data(),
                                     nullptr);
      out[0] += head_of(score, seen.count).sum();
      out[1] += head_of(curvature, seen.count).sum();
    });
    const double step = sums[0] / sums[1];
    if (std::abs(step) < 1e-5) return constant + step;
    (step > 0 ? low : high) = constant;
    const bool near = std::abs(step) < 0.5 && constant + step > low && constant + step < high;
    constant = near ? constant + step : low / 2 + high / 2;
  }
  return constant;
}

NullFit Observations::null_fit(bool has_constant, Runtime& runtime) const {
  const VecD sums = totals(runtime);
  if (sums[0] == 0) return {kNaN, kNaN, 0};
  NullFit fit{sums[1] / sums[0]};
  if (fit.mean != 0 && !(fit.mean < kLargestMean && fit.mean > 1 / kLargestMean))
    refuse("y has the mean ", fit.mean, "; rescale it to between 1e-100 and 1e100");
  if (has_constant) fit.constant = null_constant(fit.mean, runtime);
  if (!std::isfinite(fit.constant)) return fit;
  if (!response.classes.empty() && !offset_) {
    fit.deviance = 2 * (sums[1] * std::log1p(std::exp(-fit.constant)) +
                        (sums[0] - sums[1]) * std::log1p(std::exp(fit.constant)));
    return fit;
  }
  fit.deviance = sum(1, runtime, [&](const Observed& seen, double* out) {
    Observed::Values link;
    link.fill(fit.constant);
    out[0] += kernels().families.deviances(seen.at(link.data()), link.data());
  })[0];
  return fit;
}

}  // namespace gramfit::detail
