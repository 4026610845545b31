// The sines and cosines of a period and its harmonics.
#include <algorithm>
#include <numbers>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class FourierTerm : public Term {
 public:
  FourierTerm(double period, int harmonics) : period_(period), harmonics_(harmonics) {}

  [[nodiscard]] std::string kind() const override { return "fourier"; }
  [[nodiscard]] Record arguments() const override {
    return {{"period", {period_}}, {"harmonics", to_value(harmonics_)}};
  }
  void require_inputs(Index count) const override { require_one_input("fourier", count); }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return 2.0 * harmonics_;
  }
  [[nodiscard]] bool needs_magnitude() const override { return true; }

  void name(const Names& inputs, Index width, Names& names) const override {
    for (Index j = 0; j < width; ++j) {
      names.push_back(
          join(j % 2 == 0 ? "sin" : "cos", j / 2 + 1, "(", inputs[0], "/", period_, ")"));
    }
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    for (Index k = 1; k <= harmonics_; ++k) {
      kernels().bases.fourier(x.columns[0], period_, static_cast<double>(k),
                              columns(out, 2 * k - 2).hi, columns(out, 2 * k - 1).hi);
    }
    clear_low_parts(out);
  }

  double evaluate_row(const RowInputs& x, Index /*width*/, RowEntry* out) const override {
    PaddedValue input(x.values[0]);
    std::array<double, kPad> sin{};
    std::array<double, kPad> cos{};
    for (Index k = 0; k < harmonics_; ++k) {
      kernels().bases.fourier(input.column(), period_, static_cast<double>(k + 1), sin.data(),
                              cos.data());
      out[2 * k] = entry_of(2 * k, sin[0]);
      out[2 * k + 1] = entry_of(2 * k + 1, cos[0]);
    }
    return 0;
  }

  // The slope of a sine is its cosine's, so a sine that is zero at every sample is all doubt. The
  // phase within one period is rounded for integers too.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    VecD result = summary.size;
    const double radians = 2 * std::numbers::pi * (summary.magnitude[0] / period_ + 0.25);
    for (Index j = 0; j < result.size(); ++j) {
      const Index harmonic = j / 2 + 1;
      result[j] += static_cast<double>(harmonic) * radians * summary.size[j ^ 1];
    }
    return result;
  }

 private:
  double period_;
  int harmonics_;
};

}  // namespace
}  // namespace detail

Basis Basis::fourier(double period, int harmonics) {
  detail::require_positive("period", period);
  detail::require_at_least("harmonics", harmonics, 1);
  return Basis(std::make_shared<detail::FourierTerm>(period, harmonics));
}

}  // namespace gramfit
