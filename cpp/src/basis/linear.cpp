// The inputs themselves.
#include <algorithm>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class LinearTerm : public Term {
 public:
  [[nodiscard]] std::string kind() const override { return "linear"; }
  [[nodiscard]] std::optional<double> width(Index inputs) const override { return inputs; }
  [[nodiscard]] bool copies_inputs() const override { return true; }

  [[nodiscard]] std::string label(const Names& inputs) const override {
    return argument_list(inputs);
  }

  void name(const Names& inputs, Index /*width*/, Names& names) const override {
    names.insert(names.end(), inputs.begin(), inputs.end());
  }

  [[nodiscard]] std::vector<Symbol> symbols(const Indices& inputs, Index width) const override {
    std::vector<Symbol> result(width);
    for (Index j = 0; j < width; ++j) result[j] = {input_symbol(inputs[j])};
    return result;
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    for (Index j = 0; j < out.cols; ++j)
      kernels().bases.difference(x.columns[j], 0, columns(out, j));
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    for (Index j = 0; j < width; ++j) out[j] = entry_of(j, x.values[j]);
    return 0;
  }

  // Integers are exact, but for the rounding of their double-double mean.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    return (summary.magnitude.array() > 0)
        .select(summary.size, summary.norm + 4 * kUnitRoundoff * summary.size);
  }
};

class FirstDegreeTerm : public LinearTerm {
 public:
  [[nodiscard]] std::string kind() const override { return "polynomial"; }
  [[nodiscard]] Record arguments() const override { return {{"degree", to_value(1)}}; }
  [[nodiscard]] std::string identity() const override { return LinearTerm().identity(); }
};

}  // namespace
}  // namespace detail

std::shared_ptr<const detail::Term> detail::linear_term() { return std::make_shared<LinearTerm>(); }

std::shared_ptr<const detail::Term> detail::first_degree_term() {
  return std::make_shared<FirstDegreeTerm>();
}

Basis Basis::linear() { return {}; }

}  // namespace gramfit
