#include "solvers/batched/small_sums.hpp"

#include <algorithm>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The corrections are no larger than the sums, so the precision of the products does for them.
template <class T>
void move_sums(const SmallLayout& layout, const VecD& shift, SmallSums& sums) {
  const Index ones = layout.columns();
  const Index* pairs = layout.shape().pairs;
  const auto step = [&](Index j) { return static_cast<T>(Dd::sum(sums.shift[j], -shift[j])); };
  const auto sum = [&](Index j) { return static_cast<T>(sums.values[layout.sum(j)]); };
  for (Index j = 0; j < ones; ++j) sums.excess[j] += sums.values[layout.square(j)].hi;
  for (Index e = 0; e < layout.entries(); ++e) {
    const Index a = pairs[2 * e];
    const Index b = pairs[2 * e + 1];
    if (b != ones) sums.values[e] += step(a) * (sum(b) + step(b) * sum(ones)) + step(b) * sum(a);
  }
  for (Index j = 0; j < ones; ++j) {
    sums.values[layout.sum(j)] += step(j) * sum(ones);
    sums.excess[j] = std::max(0.0, sums.excess[j] - sums.values[layout.square(j)].hi);
  }
  sums.shift = shift;
}

}  // namespace

SmallLayout::SmallLayout(Index m, Index k, bool intercept)
    : m_(m), k_(k), shifts_(intercept), sums_(m + k + 1), squares_(m + k + 1) {
  require_memory(256 * cells(m + 4, m + k + 4), "small fits of ", m, " terms");
  const Index ones = m + k;
  const auto add = [&](Index a, Index b) {
    if (b == ones) sums_[a] = entries();
    if (a == b) squares_[a] = entries();
    pairs_.insert(pairs_.end(), {a, b});
  };
  for (Index b = 0; b < m; ++b) {
    for (Index a = 0; a <= b; ++a) add(a, b);
  }
  for (Index a = 0; a < m; ++a) add(a, ones);
  add(ones, ones);
  for (Index t = m; t < ones; ++t) {
    for (Index a = 0; a < m; ++a) add(a, t);
    add(t, ones);
    add(t, t);
  }
}

Index SmallLayout::scratch() const {
  return std::max(8 * (columns() + 2) * (blocking::kRows + kPad), 2 * kPad * (m_ + 4) * (m_ + 4));
}

RunReader::RunReader(const Design& design, const Groups& groups, std::optional<double> halflife,
                     bool extended)
    : design_(design),
      groups_(groups),
      halflife_(halflife),
      low_parts_(extended || design.x().select(design.features().columns_read()).has_low_parts() ||
                 design.y()->has_low_parts()),
      weighted_(design.weights().has_value()) {
  if (!halflife) return;
  decayed_.resize(blocking::kRows);
  powers_.resize(blocking::kRows);
  for (Index i = 0; i < powers_.size(); ++i) powers_[i] = decay(i);
}

double RunReader::decay(Index rows) const {
  return halflife_ ? std::exp2(-static_cast<double>(rows) / *halflife_) : 1.0;
}

RowRun RunReader::read(Index first, Index count, Index end, Index now) {
  if (count == 0) return {{nullptr, nullptr, 0, 0, design_.m() + design_.k()}, nullptr};
  if (first < held_.first || first + count > held_.first + held_.count) {
    held_ = groups_.block(first, end);
    const Index next = held_.first + held_.count;
    design_.fetch(groups_.rows(next, std::min(held_.count, groups_.positions() - next)));
    weights_ = design_.pack_unweighted(held_, low_parts_, block_);
    if (weighted_ && !(weights_.minCoeff() >= 0)) require_valid();
  }
  offset_ = first - held_.first;
  const Columns& z = block_.z;
  RowRun run{{z.hi + offset_, low_parts_ ? z.lo + offset_ : nullptr, z.stride, count, z.cols - 1},
             weighted_ ? &weights_[offset_] : nullptr};
  if (halflife_) {
    const double last = decay(now - (first + count - 1));
    for (Index i = 0; i < count; ++i)
      decayed_[i] = weights_[offset_ + i] * (last * powers_[count - 1 - i]);
    run.weights = decayed_.data();
  }
  return run;
}

double RunReader::count_present(Index count) const {
  return static_cast<double>(weighted_ ? (weights_.segment(offset_, count).array() > 0).count()
                                       : count);
}

void heaviest_row(const SmallLayout& layout, const RowRun& run, VecD& shift) {
  const Columns& values = run.values;
  const Index row = run.weights != nullptr
                        ? std::max_element(run.weights, run.weights + values.rows) - run.weights
                        : 0;
  for (Index j = 0; j < values.cols; ++j) {
    const double value = values.hi[j * values.stride + row];
    shift[j] = layout.shifts() && std::isfinite(value) ? value : 0.0;
  }
}

void SmallSums::clear() {
  values.setZero();
  excess.setZero();
  count = 0;
}

void SmallSums::take(const SmallLayout& layout, const RowRun& run, bool extended, double* scratch) {
  heaviest_row(layout, run, shift);
  excess.setZero();
  kernels().small.sum(layout.shape(), run, shift.data(), extended, scratch,
                      reinterpret_cast<Pair*>(values.data()));
}

void SmallSums::add(const SmallLayout& layout, SmallSums& other, bool extended) {
  const double both = count + other.count;
  if (weightless(layout)) std::swap(*this, other);
  count = both;
  if (other.weightless(layout)) return;
  if (layout.shifts()) {
    const double theirs = other.values[layout.weight()].hi;
    const double total = values[layout.weight()].hi + theirs;
    // Stepping from the heavier side keeps the step small, and leaves a constant exact.
    const SmallSums& heavier = 2 * theirs > total ? other : *this;
    const SmallSums& lighter = 2 * theirs > total ? *this : other;
    VecD mean = heavier.shift;
    for (Index j = 0; j < mean.size(); ++j) {
      const double sums = values[layout.sum(j)].hi + other.values[layout.sum(j)].hi;
      mean[j] += (sums + lighter.values[layout.weight()].hi * (lighter.shift[j] - mean[j])) / total;
    }
    for (SmallSums* each : {this, &other})
      (extended ? move_sums<Dd> : move_sums<double>)(layout, mean, *each);
  }
  values += other.values;
  excess += other.excess;
}

void SmallSums::scale(double factor) {
  if (factor == 1) return;
  values *= Dd(factor);
  excess *= factor;
}

}  // namespace gramfit::detail
