// B-splines of one input. Each row has degree + 1 non-zeros side by side.
#include <algorithm>
#include <numeric>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"
#include "runtime/rounding.hpp"

namespace gramfit {
namespace detail {
namespace {

// Knots in rising order may repeat. The outer ones that are added continue the spacing at each end.
std::vector<double> padded_knots(const std::vector<double>& knots, int degree) {
  const double first_step = *std::ranges::upper_bound(knots, knots.front()) - knots.front();
  const double last_step = knots.back() - *(std::ranges::lower_bound(knots, knots.back()) - 1);
  std::vector<double> all = knots;
  for (int i = 1; i <= degree; ++i) {
    all.insert(all.begin(), knots.front() - i * first_step);
    all.push_back(knots.back() + i * last_step);
  }
  return all;
}

// The Cox-de Boor recurrence on the cell from t[0] to t[1], with polynomials in place of numbers.
// Column r holds the coefficients of spline r, as SplineTable describes them.
MatD cell_polynomials(const double* t, int degree) {
  MatD value = MatD::Zero(degree + 1, degree + 1);
  value(0, 0) = 1;
  for (int d = 1; d <= degree; ++d) {
    for (int r = d - 1; r >= 0; --r) {
      const double left = t[r + 1 - d];
      const double right = t[r + 1];
      for (int k = d - 1; k >= 0; --k) {
        const double part = value(k, r) / (right - left);
        value(k + 1, r + 1) += (t[1] - left) * part;
        value(k, r + 1) += (t[0] - left) * part;
        value(k + 1, r) += (right - t[1]) * part;
        value(k, r) = (right - t[0]) * part;
      }
    }
  }
  return value;
}

class BSplineTerm : public Term {
 public:
  BSplineTerm(const std::vector<double>& knots, int degree)
      : knots_(padded_knots(knots, degree)), degree_(degree) {
    const Index stride = BandStorage::stride_for(degree + 1);
    require_memory(cells(std::ssize(knots), stride * (degree + 1) + 8), "a spline of ",
                   knots.size(), " knots");
    for (Index i = 0; i + 1 < std::ssize(knots); ++i) {
      if (knots[i] == knots[i + 1]) continue;
      breaks_.push_back(knots[i]);
      inverse_length_.push_back(1 / (knots[i + 1] - knots[i]));
      first_.push_back(static_cast<std::int32_t>(i));
      coefs_.resize(coefs_.size() + stride * (degree + 1));
      Eigen::Map<RowMajor>(&*(coefs_.end() - stride * (degree + 1)), degree + 1, stride)
          .leftCols(degree + 1) = cell_polynomials(&knots_[i + degree], degree);
    }
    breaks_.push_back(knots.back());
    const Index buckets = kBucketsPerCell * std::ssize(first_);
    buckets_per_unit_ = static_cast<double>(buckets) / (knots.back() - knots.front());
    if (!map(inverse_length_).allFinite() || !map(knots_).allFinite() ||
        !(buckets_per_unit_ > 0 && buckets_per_unit_ < kInfinity)) {
      refuse("knots run from ", knots.front(), " to ", knots.back(),
             ", with a spacing that is out of range; rescale them");
    }
    cell_of_bucket_.assign(buckets + 2, 0);
    for (std::size_t i = 1; i + 1 < breaks_.size(); ++i) {
      ++cell_of_bucket_[static_cast<Index>((breaks_[i] - breaks_[0]) * buckets_per_unit_) + 1];
    }
    std::partial_sum(cell_of_bucket_.begin(), cell_of_bucket_.end(), cell_of_bucket_.begin());
  }

  [[nodiscard]] std::string kind() const override { return "bspline"; }
  [[nodiscard]] Record arguments() const override {
    return {{"knots", {std::vector(knots_.begin() + degree_, knots_.end() - degree_)}},
            {"degree", to_value(degree_)}};
  }
  void require_inputs(Index count) const override { require_one_input("bspline", count); }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override { return count(); }
  [[nodiscard]] Indices stencil() const override { return first_indices(degree_ + 1); }
  [[nodiscard]] bool sums_to_one() const override { return true; }

  void evaluate_band(const TermInputs& x, const BandedRows& out) const override {
    kernels().bases.splines(table(), x.columns[0], out);
  }

  double evaluate_row(const RowInputs& x, Index /*width*/, RowEntry* out) const override {
    Dd input = x.values[0];
    std::array<double, round_up(kHighestSplineDegree + 1, kBandPad)> values;
    std::int32_t first = 0;
    const Index length = degree_ + 1;
    kernels().bases.splines(
        table(), {&input.hi, &input.lo, 1, 1, 1},
        {&first, values.data(), nullptr, BandStorage::stride_for(length), 1, length, nullptr});
    for (Index r = 0; r < length; ++r) out[r] = entry_of(first + r, values[r]);
    return 0;
  }

  [[nodiscard]] std::optional<std::pair<SplineTable, double>> splines() const override {
    return std::pair(table(), 0.0);
  }

  // Repeated knots can leave a spline no cell to live on.
  [[nodiscard]] Indices zero_columns() const override {
    Indices zero;
    for (Index j = 0; j < count(); ++j) {
      if (support(j).first >= support(j).second) zero.push_back(j);
    }
    return zero;
  }

  // In its tails a spline is a power of the distance, so its slope is about φ^(1 − 1/degree) over
  // the length of a cell. Hölder's inequality bounds the norm of that by the column's own.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    VecD result = summary.size * std::max(1, degree_);
    for (Index j = 0; j < count() && degree_ > 0 && summary.magnitude[0] > 0; ++j) {
      if (result[j] == 0) continue;
      const auto [from, to] = support(j);
      const double slope = std::pow(summary.size[j] / summary.root_weight, -1.0 / degree_) *
                           (degree_ + 1) / (to - from);
      result[j] += std::max(std::abs(from), std::abs(to)) * slope * summary.size[j];
    }
    return result;
  }

 private:
  // With this many, a bucket holds at most one knot unless their spacing varies as much.
  static constexpr Index kBucketsPerCell = 4;

  [[nodiscard]] SplineTable table() const {
    return {degree_,       std::ssize(first_), breaks_.data(),         inverse_length_.data(),
            first_.data(), coefs_.data(),      cell_of_bucket_.data(), buckets_per_unit_};
  }
  [[nodiscard]] Index count() const { return std::ssize(knots_) - degree_ - 1; }
  [[nodiscard]] std::pair<double, double> support(Index j) const {
    return {std::max(knots_[j], breaks_.front()),
            std::min(knots_[j + degree_ + 1], breaks_.back())};
  }

  std::vector<double> knots_;
  int degree_;
  // The arrays of a SplineTable.
  std::vector<double> breaks_;
  std::vector<double> inverse_length_;
  std::vector<std::int32_t> first_;
  std::vector<double> coefs_;
  std::vector<std::int32_t> cell_of_bucket_;
  double buckets_per_unit_;
};

}  // namespace
}  // namespace detail

Basis Basis::bspline(const std::vector<double>& knots, int degree) {
  using detail::refuse;
  const detail::DefaultRounding rounding;
  if (degree < 0 || degree > detail::kHighestSplineDegree) {
    refuse("degree is ", degree, "; it must be from 0 to ", detail::kHighestSplineDegree);
  }
  detail::require_at_least("the number of knots", std::ssize(knots), 2);
  const std::vector<double> finite = detail::read_points(view(knots), "knots");
  if (const auto at = std::ranges::is_sorted_until(knots); at != knots.end()) {
    refuse("knots has ", at[0], " after ", at[-1], "; the knots must not decrease");
  }
  if (knots.front() == knots.back())
    refuse("the knots are all ", knots[0], "; they must span a range");
  return Basis(std::make_shared<detail::BSplineTerm>(finite, degree));
}

}  // namespace gramfit
