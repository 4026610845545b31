// Logistic steps of one width at given centres.
#include <algorithm>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class SigmoidTerm : public Term {
 public:
  SigmoidTerm(const std::vector<double>& centers, double width)
      : centers_(read_points(view(centers), "centers")), width_(width) {}

  [[nodiscard]] std::string kind() const override { return "sigmoid"; }
  [[nodiscard]] Record arguments() const override {
    return {{"centers", {centers_}}, {"width", {width_}}};
  }
  void require_inputs(Index count) const override { require_one_input("sigmoid", count); }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return centers_.size();
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    for (Index j = 0; j < out.cols; ++j) {
      kernels().bases.sigmoid(x.columns[0], centers_[j], width_, columns(out, j).hi);
    }
    clear_low_parts(out);
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    PaddedValue input(x.values[0]);
    std::array<double, kPad> value{};
    for (Index j = 0; j < width; ++j) {
      kernels().bases.sigmoid(input.column(), centers_[j], width_, value.data());
      out[j] = entry_of(j, value[0]);
    }
    return 0;
  }

  // The slope φ·(1 − φ)/width is below both φ/width and (1 − φ)/width.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    VecD result = summary.size;
    for (Index j = 0; j < result.size() && summary.magnitude[0] > 0; ++j) {
      const double complement =
          hypotenuse(summary.norm[j], (1 - summary.mean[j]) * summary.root_weight);
      result[j] += (std::abs(centers_[j]) / width_ + 1) * std::min(summary.size[j], complement);
    }
    return result;
  }

 private:
  std::vector<double> centers_;
  double width_;
};

}  // namespace
}  // namespace detail

Basis Basis::sigmoid(const std::vector<double>& centers, double width) {
  detail::require_positive("width", width);
  return Basis(std::make_shared<detail::SigmoidTerm>(centers, width));
}

}  // namespace gramfit
