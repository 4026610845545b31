// P-splines: B-splines on equal cells, with a penalty on the differences of their coefficients.
#include "basis/column_statistics.hpp"
#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

struct SmoothShape {
  Index k;
  int degree;
  int order;
};

std::shared_ptr<const Term> equal_splines(double from, double to, Index count, int degree) {
  require_memory(cells(count, 2 * blocking::kRows), "a smooth of ", count, " cells");
  std::vector<double> knots(count + 1);
  for (Index i = 0; i <= count; ++i)
    knots[i] = std::lerp(from, to, static_cast<double>(i) / static_cast<double>(count));
  return Basis::bspline(knots, degree).terms()[0]->term;
}

// What all smooths share, whether or not they know their range.
class SmoothTerm : public Term {
 public:
  SmoothTerm(SmoothShape shape, std::vector<double> place)
      : shape_(shape), place_(std::move(place)) {}

  [[nodiscard]] std::string kind() const override { return "smooth"; }
  [[nodiscard]] Record arguments() const override {
    return {{"k", to_value(shape_.k)},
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
  RangedSmooth(SmoothShape shape, const std::array<double, 3>& range)
      : SmoothTerm(shape, {range.begin(), range.end()}),
        splines_(equal_splines(range[1], range[2], shape.k - shape.degree, shape.degree)) {}

  [[nodiscard]] Indices stencil() const override { return splines_->stencil(); }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    if (origin() == 0) return splines_->evaluate_band(x, out);
    const Columns offsets = lay_out(x.scratch, x.columns[0], 1, x.columns[0].lo != nullptr);
    kernels().bases.difference(x.columns[0], origin(), offsets);
    splines_->evaluate_band({{&offsets, 1}, x.rows, nullptr, x.scratch}, out);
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
    return difference_smoothing(shape_.k, shape_.order, false, runtime);
  }

 private:
  [[nodiscard]] double origin() const { return place_[0]; }

  std::shared_ptr<const Term> splines_;
};

class PendingSmooth : public SmoothTerm {
 public:
  explicit PendingSmooth(SmoothShape shape) : SmoothTerm(shape, {}) {}

  [[nodiscard]] Learns learns() const override { return Learns::values; }
  [[nodiscard]] std::shared_ptr<const Term> learn(ColumnStatistics& statistics,
                                                  const Indices& inputs) const override {
    return std::make_shared<RangedSmooth>(shape_, statistics.exact_range(inputs[0]));
  }
};

// The splines of one period, of which those that run past its end continue the first ones. That
// breaks the band, so the columns are dense.
class PeriodicSmooth : public SmoothTerm {
 public:
  PeriodicSmooth(SmoothShape shape, double period)
      : SmoothTerm(shape, {period}), splines_(equal_splines(0, period, shape.k, shape.degree)) {}

  void evaluate(const TermInputs& x, const Columns& out) const override {
    const Columns& input = x.columns[0];
    const Columns phases = lay_out(x.scratch, input, 1, true);
    for (Index i = 0; i < input.rows; ++i) {
      const double low = input.lo != nullptr ? std::fmod(input.lo[i], period()) : 0.0;
      Dd phase = Dd::sum(std::fmod(input.hi[i], period()), low);
      while (phase.hi < 0) phase += period();
      while ((phase - period()).hi >= 0) phase -= period();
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

Basis ranged_smooth(Index k, int degree, int order, const std::array<double, 3>& range) {
  const DefaultRounding rounding;
  if (!std::isfinite(range[0]))
    refuse("the stored smooth has the origin ", range[0], "; it is damaged");
  return basis_of(std::make_shared<RangedSmooth>(checked_shape(k, degree, order), range));
}

}  // namespace detail

Basis Basis::smooth(Index k, int degree, int order, std::optional<double> period) {
  const detail::DefaultRounding rounding;
  const detail::SmoothShape shape = detail::checked_shape(k, degree, order);
  if (!period) return Basis(std::make_shared<detail::PendingSmooth>(shape));
  detail::require_positive("period", *period);
  return Basis(std::make_shared<detail::PeriodicSmooth>(shape, *period));
}

}  // namespace gramfit
