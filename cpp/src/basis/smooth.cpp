// P-splines: B-splines with a penalty on the differences of their coefficients. The cells are
// equal, unless the data chose their number.
#include <numeric>

#include "basis/column_statistics.hpp"
#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

constexpr Index kUsualSmooth = 20;
// Values that differ by less than this part of their size were meant to be the same.
constexpr double kSameValue = 1e-12;

struct SmoothShape {
  Index k;  // 0 until the data choose it.
  int degree;
  int order;
};

std::vector<double> equal_knots(double from, double to, Index count) {
  require_memory(cells(count, 2 * blocking::kRows), "a smooth of ", count, " cells");
  std::vector<double> knots(count + 1);
  for (Index i = 0; i <= count; ++i)
    knots[i] = std::lerp(from, to, static_cast<double>(i) / static_cast<double>(count));
  return knots;
}

std::shared_ptr<const Term> splines_on(const std::vector<double>& knots, int degree) {
  return Basis::bspline(knots, degree).terms()[0]->term;
}

// The gaps between values, of which none counts for more than one of so many equal cells.
VecD capped_gaps(const VecD& gaps, Index count) {
  std::vector<double> rising = to_vector(gaps);
  std::ranges::sort(rising);
  std::vector<double> totals(rising.size());
  std::partial_sum(rising.begin(), rising.end(), totals.begin());
  Index last = gaps.size() - 1;
  for (; last > 0 && count > 1 && rising[last] * static_cast<double>(count) > totals[last]; --last)
    --count;
  return gaps.cwiseMin(totals[last] / static_cast<double>(count));
}

// Half of the knots follow the distinct values, which serves a skewed input. The other half follow
// the distances, which serves the tails. A far value or an empty stretch takes at most one cell.
std::vector<double> placed_knots(std::vector<double> values, const std::array<double, 3>& range,
                                 Index fewest, Index most) {
  for (double& value : values) value = std::clamp(value - range[0], range[1], range[2]);
  values.insert(values.end(), {range[1], range[2]});
  std::ranges::sort(values);
  const auto is_same = [](double a, double b) {
    return std::abs(b - a) <= kSameValue * std::abs(a);
  };
  // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile a subrange.
  values.erase(std::unique(values.begin(), values.end(), is_same), values.end());
  values.back() = range[2];
  const Index gaps = std::ssize(values) - 1;
  const Index count = std::max(fewest, std::min(most, gaps));
  const VecD lengths = capped_gaps(map(values).tail(gaps) - map(values).head(gaps), count);
  // In cells. Where there are few values, each gets a knot.
  const double by_length = count < gaps ? 0.5 : 0.0;
  const VecD shares = static_cast<double>(count) * (by_length * lengths.array() / lengths.sum() +
                                                    (1 - by_length) / static_cast<double>(gaps));
  std::vector<double> knots{values.front()};
  double passed = 0;
  for (Index i = 0; i < gaps; passed += shares[i++]) {
    while (std::ssize(knots) < count && static_cast<double>(knots.size()) <= passed + shares[i])
      knots.push_back(std::lerp(values[i], values[i + 1],
                                (static_cast<double>(knots.size()) - passed) / shares[i]));
  }
  knots.push_back(values.back());
  erase_repeats(knots);
  return knots;
}

// What all smooths share, whether or not they know their range.
class SmoothTerm : public Term {
 public:
  SmoothTerm(SmoothShape shape, std::vector<double> place)
      : shape_(shape), place_(std::move(place)) {}

  [[nodiscard]] std::string kind() const override { return "smooth"; }
  [[nodiscard]] Record arguments() const override {
    return {{"k", shape_.k > 0 ? to_value(shape_.k) : Value()},
            {"degree", to_value(shape_.degree)},
            {"order", to_value(shape_.order)},
            {"period", place_.size() == 1 ? Value{place_[0]} : Value()},
            {"learnt", place_.size() == 3 ? Value{place_} : Value()}};
  }

  [[nodiscard]] bool one_for_each_input() const override { return true; }
  [[nodiscard]] std::optional<double> width(Index inputs) const override {
    if (place_.empty() || inputs != 1)
      refuse("the stored state has a smooth that never met data; it is damaged");
    return shape_.k;
  }
  [[nodiscard]] bool sums_to_one() const override { return true; }
  [[nodiscard]] bool is_smooth() const override { return true; }
  [[nodiscard]] Index penalties() const override { return 1; }

 protected:
  SmoothShape shape_;
  std::vector<double>
      place_;  // A range as in ColumnStatistics::exact_range, or a period, or nothing yet.
};

class RangedSmooth : public SmoothTerm {
 public:
  /// With no knots, the cells are equal.
  RangedSmooth(SmoothShape shape, const std::array<double, 3>& range, std::vector<double> knots)
      : SmoothTerm(shape, {range.begin(), range.end()}),
        knots_(std::move(knots)),
        splines_(splines_on(
            knots_.empty() ? equal_knots(range[1], range[2], shape.k - shape.degree) : knots_,
            shape.degree)) {}

  [[nodiscard]] Record arguments() const override {
    Record all = SmoothTerm::arguments();
    if (!knots_.empty()) all.push_back({"knots", {knots_}});
    return all;
  }
  [[nodiscard]] std::optional<std::array<double, 3>> range() const override {
    return std::array{place_[0], place_[1], place_[2]};
  }
  [[nodiscard]] Indices stencil() const override { return splines_->stencil(); }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    if (origin() == 0) return splines_->evaluate_band(x, out);
    const Columns offsets = lay_out(x.scratch, x.columns[0], 1, x.columns[0].lo != nullptr);
    kernels().bases.difference(x.columns[0], origin(), offsets);
    splines_->evaluate_band({{&offsets, 1}, x.rows, nullptr, x.scratch}, out);
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    const Dd offset = origin() == 0 ? x.values[0] : x.values[0] - origin();
    return splines_->evaluate_row({&offset, 1, nullptr, false}, width, out);
  }

  [[nodiscard]] std::optional<std::pair<SplineTable, double>> splines() const override {
    return std::pair(splines_->splines().value().first, origin());
  }

  // The knots are rounded even where the inputs are integers. Floats also lose to the origin.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    TermSummary as_floats = summary;
    as_floats.magnitude.setOnes();
    const double cell = (place_[2] - place_[1]) / static_cast<double>(shape_.k - shape_.degree);
    const double lost = summary.magnitude[0] > 0 ? std::abs(origin()) / cell : 0.0;
    return splines_->sensitivity(as_floats) + lost * summary.size;
  }

  [[nodiscard]] Smoothing smoothing(Index /*width*/, Runtime& runtime) const override {
    return difference_smoothing(shape_.k, shape_.order, false, runtime, spacing());
  }

 private:
  [[nodiscard]] double origin() const { return place_[0]; }

  // De Boor's: a derivative's coefficients are the differences over the spans of their splines. The
  // outer knots continue the spacing at each end, as those of the splines do.
  [[nodiscard]] MatD spacing() const {
    if (knots_.empty() || shape_.order < 2) return {};
    const Index last = std::ssize(knots_) - 1;
    const auto knot = [&](Index i) {
      const Index inner = std::clamp<Index>(i, 0, last);
      const Index cell = std::min(inner, last - 1);
      return knots_[inner] + static_cast<double>(i - inner) * (knots_[cell + 1] - knots_[cell]);
    };
    VecD lengths = map(knots_).tail(last) - map(knots_).head(last);
    std::sort(lengths.begin(), lengths.end());
    const double unit = lengths[last / 2];
    MatD result(shape_.k, shape_.order - 1);
    for (Index step = 0; step < result.cols(); ++step) {
      const Index span = std::max<Index>(1, shape_.degree - step);
      for (Index i = 0; i < shape_.k; ++i)
        result(i, step) = (knot(i + 1) - knot(i + 1 - span)) / static_cast<double>(span) / unit;
    }
    return result;
  }

  std::vector<double> knots_;
  std::shared_ptr<const Term> splines_;
};

class PendingSmooth : public SmoothTerm {
 public:
  explicit PendingSmooth(SmoothShape shape) : SmoothTerm(shape, {}) {}

  [[nodiscard]] Learns learns() const override { return Learns::values; }
  [[nodiscard]] std::shared_ptr<const Term> learn(ColumnStatistics& statistics,
                                                  const Indices& inputs) const override {
    const std::array<double, 3> range = statistics.exact_range(inputs[0]);
    if (shape_.k > 0) return std::make_shared<RangedSmooth>(shape_, range, std::vector<double>());
    SmoothSizes& sizes = statistics.sizes;
    if (sizes.wanted.size() == sizes.learnt.size()) sizes.wanted.push_back(sizes.usual);
    const std::vector<double> knots = placed_knots(
        statistics.distinct_values(inputs[0]), range, std::max(1, shape_.order + 1 - shape_.degree),
        sizes.wanted[sizes.learnt.size()] - shape_.degree);
    const SmoothShape shape{std::ssize(knots) - 1 + shape_.degree, shape_.degree, shape_.order};
    auto term = std::make_shared<RangedSmooth>(shape, range, knots);
    sizes.learnt.push_back(term.get());
    return term;
  }
};

// The splines of one period, of which those that run past its end continue the first ones. That
// breaks the band, so the columns are dense.
class PeriodicSmooth : public SmoothTerm {
 public:
  PeriodicSmooth(SmoothShape shape, double period)
      : SmoothTerm(shape, {period}),
        splines_(splines_on(equal_knots(0, period, shape.k), shape.degree)) {}

  void evaluate(const TermInputs& x, const Columns& out) const override {
    const Columns& input = x.columns[0];
    const Columns phases = lay_out(x.scratch, input, 1, true);
    for (Index i = 0; i < input.rows; ++i) {
      const Dd phase = phase_of({input.hi[i], input.lo != nullptr ? input.lo[i] : 0.0});
      phases.hi[i] = phase.hi;
      phases.lo[i] = phase.lo;
    }
    BandStorage storage;
    const Indices offsets = splines_->stencil();
    const BandedRows band = storage.lay_out(offsets, out.rows, false);
    splines_->evaluate_band({{&phases, 1}, x.rows, nullptr, x.scratch}, band);
    values_of(out).setZero();
    clear_low_parts(out);
    for (Index i = 0; i < out.rows; ++i) {
      for (Index r = 0; r < band.count; ++r) {
        const Index j = band.first[i] + r;
        out.hi[(j < shape_.k ? j : j - shape_.k) * out.stride + i] = band.hi[i * band.stride + r];
      }
    }
  }

  [[nodiscard]] RowShape row_shape(Index width) const override {
    return splines_->row_shape(width);
  }
  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    const Dd phase = phase_of(x.values[0]);
    splines_->evaluate_row({&phase, 1, nullptr, false}, width, out);
    for (Index r = 0; r <= shape_.degree; ++r) out[r].column %= shape_.k;
    return 0;
  }

  [[nodiscard]] bool needs_magnitude() const override { return true; }

  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    const double cells_out = (1 + summary.magnitude[0] / period()) * static_cast<double>(shape_.k);
    return summary.size * (1 + shape_.degree * cells_out);
  }

  [[nodiscard]] Smoothing smoothing(Index /*width*/, Runtime& runtime) const override {
    return difference_smoothing(shape_.k, shape_.order, true, runtime);
  }

 private:
  [[nodiscard]] double period() const { return place_[0]; }
  [[nodiscard]] Dd phase_of(Dd x) const {
    Dd phase = Dd::sum(std::fmod(x.hi, period()), x.lo != 0 ? std::fmod(x.lo, period()) : 0.0);
    while (phase.hi < 0) phase += period();
    while ((phase - period()).hi >= 0) phase -= period();
    return phase;
  }

  std::shared_ptr<const Term> splines_;
};

SmoothShape checked_shape(Index k, int degree, int order) {
  Basis::bspline({0, 1}, degree);  // It refuses a bad degree.
  if (k <= degree) refuse("k is ", k, " for degree ", degree, "; it must be at least ", degree + 1);
  if (order < 0 || order >= k || order > kHighestDifference) {
    refuse("order is ", order, " for k = ", k, "; it must be from 0 to ", kHighestDifference,
           " and below k");
  }
  return {k, degree, order};
}

}  // namespace

Basis ranged_smooth(Index k, int degree, int order, const std::array<double, 3>& range,
                    const std::vector<double>& knots) {
  const DefaultRounding rounding;
  if (!std::isfinite(range[0]))
    refuse("the stored smooth has the origin ", range[0], "; it is damaged");
  if (!knots.empty() && (std::ssize(knots) != k - degree + 1 ||
                         std::ranges::adjacent_find(knots, std::greater_equal()) != knots.end()))
    refuse_field("knots");
  return basis_of(std::make_shared<RangedSmooth>(checked_shape(k, degree, order), range, knots));
}

}  // namespace detail

Basis Basis::smooth(std::optional<Index> k, int degree, int order, std::optional<double> period,
                    std::optional<std::pair<double, double>> range) {
  const detail::DefaultRounding rounding;
  detail::SmoothShape shape =
      detail::checked_shape(k.value_or(detail::kUsualSmooth), degree, order);
  if (range) {
    const auto [low, high] = *range;
    if (period || !(low < high && std::isfinite(high - low)))
      detail::refuse("range is (", low, ", ", high,
                     "); give two finite numbers that rise, and no period");
    const double origin = std::abs(low) > 4 * (high - low) ? low : 0.0;
    return detail::ranged_smooth(shape.k, degree, order, {origin, low - origin, high - origin}, {});
  }
  if (!period) {
    shape.k = k.value_or(0);
    return Basis(std::make_shared<detail::PendingSmooth>(shape));
  }
  detail::require_positive("period", *period);
  return Basis(std::make_shared<detail::PeriodicSmooth>(shape, *period));
}

}  // namespace gramfit
