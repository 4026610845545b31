// One column of ones.
#include <algorithm>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class ConstantTerm : public Term {
 public:
  [[nodiscard]] std::string kind() const override { return "constant"; }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override { return 1; }
  [[nodiscard]] bool reads_inputs() const override { return false; }
  [[nodiscard]] bool sums_to_one() const override { return true; }

  void name(const Names& /*inputs*/, Index /*width*/, Names& names) const override {
    names.emplace_back("1");
  }

  [[nodiscard]] std::vector<Symbol> symbols(const Indices& /*inputs*/,
                                            Index /*width*/) const override {
    return {Symbol()};
  }

  void evaluate(const TermInputs& /*x*/, const Columns& out) const override {
    std::fill_n(out.hi, out.rows, 1.0);
    clear_low_parts(out);
  }

  double evaluate_row(const RowInputs& /*x*/, Index /*width*/, RowEntry* out) const override {
    out[0] = entry_of(0, 1.0);
    return 0;
  }
};

}  // namespace
}  // namespace detail

Basis Basis::constant() { return Basis(std::make_shared<detail::ConstantTerm>()); }

}  // namespace gramfit
