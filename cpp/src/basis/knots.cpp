// B-splines whose knots the data places.
#include <numeric>

#include "basis/column_statistics.hpp"
#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Puts the values of these rising ranks in their sorted places, within [first, end).
void select_ranks(std::vector<double>& values, Index first, Index end, std::span<const Index> ranks,
                  Runtime& runtime) {
  if (ranks.empty()) return;
  runtime.poll();
  const std::size_t middle = ranks.size() / 2;
  std::nth_element(values.begin() + first, values.begin() + ranks[middle], values.begin() + end);
  select_ranks(values, first, ranks[middle], ranks.first(middle), runtime);
  select_ranks(values, ranks[middle] + 1, end, ranks.subspan(middle + 1), runtime);
}

// Evenly spaced in rank, and linear between neighbouring values, as NumPy's are.
std::vector<double> quantiles(std::vector<double> values, Index count, Runtime& runtime) {
  const Index last = std::ssize(values) - 1;
  Indices ranks;
  for (Index i = 0; i < count; ++i) {
    for (const Index rank : {i * last / (count - 1), std::min(last, i * last / (count - 1) + 1)}) {
      if (ranks.empty() || rank > ranks.back()) ranks.push_back(rank);
    }
  }
  select_ranks(values, 0, last + 1, ranks, runtime);
  std::vector<double> result(count);
  for (Index i = 0; i < count; ++i) {
    const Index rank = i * last / (count - 1);
    result[i] =
        std::lerp(values[rank], values[std::min(last, rank + 1)],
                  static_cast<double>(i * last % (count - 1)) / static_cast<double>(count - 1));
  }
  return result;
}

class PendingKnots : public PendingTerm {
 public:
  PendingKnots(Knots placement, Index count, int degree)
      : placement_(placement), count_(count), degree_(degree) {}

  [[nodiscard]] std::string kind() const override { return "bspline"; }
  [[nodiscard]] Record arguments() const override {
    return {{"knots", {std::string(placement_ == Knots::uniform ? "uniform" : "quantile")}},
            {"degree", to_value(degree_)},
            {"n_knots", to_value(count_)}};
  }
  void require_inputs(Index count) const override { require_one_input("bspline", count); }

  [[nodiscard]] std::shared_ptr<const Term> learn(ColumnStatistics& statistics,
                                                  const Indices& inputs) const override {
    require_memory(cells(count_, 2 * blocking::kRows), "a spline of ", count_, " knots");
    const auto [least, greatest] = statistics.range(inputs[0]);
    std::vector<double> knots(count_);
    for (Index i = 0; i < count_; ++i)
      knots[i] =
          std::lerp(least, greatest, static_cast<double>(i) / static_cast<double>(count_ - 1));
    if (placement_ == Knots::quantile)
      knots = quantiles(statistics.values(inputs[0]), count_, statistics.runtime());
    erase_repeats(knots);
    return Basis::bspline(knots, degree_).terms()[0]->term;
  }

 private:
  Knots placement_;
  Index count_;
  int degree_;
};

}  // namespace
}  // namespace detail

Basis Basis::bspline_knots(Knots placement, Index count, int degree) {
  detail::require_at_least("n_knots", count, 2);
  bspline({0, 1}, degree);  // A bad degree is refused now, and not when the data comes.
  return Basis(std::make_shared<detail::PendingKnots>(placement, count, degree));
}

}  // namespace gramfit
