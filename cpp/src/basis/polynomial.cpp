// All monomials of the inputs up to a total degree.
#include <algorithm>
#include <map>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Visits each monomial of degree 2 and up, in order, as (its index, an input, the earlier monomial
// that the input multiplies). The first `inputs` monomials are the inputs themselves.
template <class Visitor>
void for_each_monomial(Index inputs, int degree, Visitor visit) {
  // Input i multiplies the last monomials of the previous degree, those with no input before it.
  // In n inputs there are n + d − 2 choose d − 1 of those.
  Index begin = 0;
  Index next = inputs;
  for (int d = 2; d <= degree; ++d) {
    const Index end = next;
    Index parents = end - begin;
    for (Index i = 0; i < inputs; ++i) {
      for (Index parent = end - parents; parent < end; ++parent) visit(next++, i, parent);
      parents = parents * (inputs - i - 1) / (inputs - i + d - 2);
    }
    begin = end;
  }
}

// Each monomial as its inputs with their powers, and a way back from those to its index.
class Monomials {
 public:
  using Powers = std::map<Index, int>;
  static constexpr Index kOne = -1;

  Monomials(Index inputs, int degree) {
    index_[{}] = kOne;
    for (Index i = 0; i < inputs; ++i) append({{i, 1}});
    for_each_monomial(inputs, degree, [&](Index, Index input, Index parent) {
      Powers powers = powers_[parent];
      ++powers[input];
      append(std::move(powers));
    });
  }

  [[nodiscard]] Index count() const { return std::ssize(powers_); }
  [[nodiscard]] const Powers& powers(Index j) const { return powers_[j]; }

  // The monomial j with the power of one input raised or lowered by 1.
  [[nodiscard]] Index neighbour(Index j, Index input, int change) const {
    Powers powers = j == kOne ? Powers() : powers_[j];
    powers[input] += change;
    if (powers[input] == 0) powers.erase(input);
    return index_.at(powers);
  }

 private:
  void append(Powers powers) {
    index_[powers] = count();
    powers_.push_back(std::move(powers));
  }

  std::vector<Powers> powers_;
  std::map<Powers, Index> index_;
};

class PolynomialTerm : public Term {
 public:
  explicit PolynomialTerm(int degree) : degree_(degree) {}

  [[nodiscard]] std::string kind() const override { return "polynomial"; }
  [[nodiscard]] Record arguments() const override { return {{"degree", to_value(degree_)}}; }
  [[nodiscard]] bool reads_inputs() const override { return degree_ > 0; }
  [[nodiscard]] int origin_power() const override { return degree_; }
  [[nodiscard]] int roundings() const override { return degree_; }

  // (inputs + degree) choose degree, less the constant.
  [[nodiscard]] std::optional<double> width(Index inputs) const override {
    double terms = 1;
    const auto larger = static_cast<double>(std::max<Index>(inputs, degree_));
    for (Index i = 1; i <= std::min<Index>(inputs, degree_) && terms < kInfinity; ++i) {
      terms = terms * (larger + static_cast<double>(i)) / static_cast<double>(i);
    }
    return std::round(terms) - 1;
  }

  void name(const Names& inputs, Index width, Names& names) const override {
    const Monomials monomials(std::ssize(inputs), degree_);
    for (Index j = 0; j < width; ++j) {
      std::string name;
      for (const auto& [input, power] : monomials.powers(j)) {
        name += join(name.empty() ? "" : " ", inputs[input], power > 1 ? join("^", power) : "");
      }
      names.push_back(std::move(name));
    }
  }

  [[nodiscard]] std::vector<Symbol> symbols(const Indices& inputs, Index width) const override {
    std::vector<Symbol> result(width);
    const Monomials monomials(std::ssize(inputs), degree_);
    for (Index j = 0; j < width; ++j) {
      for (const auto& [input, power] : monomials.powers(j))
        result[j].insert(result[j].end(), power, input_symbol(inputs[input]));
      std::ranges::sort(result[j]);
    }
    return result;
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    const BasisKernels& bases = kernels().bases;
    const Index inputs = std::ssize(x.columns);
    for (Index i = 0; i < inputs; ++i) {
      bases.difference(x.columns[i], x.origin != nullptr ? x.origin[i] : 0.0, columns(out, i));
    }
    for_each_monomial(inputs, degree_, [&](Index monomial, Index input, Index parent) {
      bases.multiply(columns(out, input), columns(out, parent), columns(out, monomial));
    });
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    if (width == 0) return 0;
    for (Index i = 0; i < x.count; ++i)
      out[i] = entry_of(i, x.values[i] - (x.origin != nullptr ? x.origin[i] : 0.0));
    for_each_monomial(x.count, degree_, [&](Index monomial, Index input, Index parent) {
      out[monomial] = entry_product(monomial, out[input], out[parent], x.extended);
    });
    return 0;
  }

  // Multiplies out the products of (xᵢ + stepᵢ), each from the expansion of its parent.
  void translate(const VecDd& step, Index first, std::vector<Entry>& entries,
                 VecDd& constant) const override {
    const Monomials monomials(step.size(), degree_);
    std::vector<std::map<Index, Dd>> expansions(monomials.count());
    const auto expand = [&](Index monomial, Index input, const std::map<Index, Dd>& parent) {
      for (const auto& [part, factor] : parent) {
        expansions[monomial][monomials.neighbour(part, input, 1)] += factor;
        if (step[input].hi != 0) expansions[monomial][part] += factor * step[input];
      }
    };
    for (Index i = 0; i < step.size(); ++i) expand(i, i, {{Monomials::kOne, 1.0}});
    for_each_monomial(step.size(), degree_, [&](Index monomial, Index input, Index parent) {
      expand(monomial, input, expansions[parent]);
    });
    for (Index j = 0; j < monomials.count(); ++j) {
      for (const auto& [part, factor] : expansions[j]) {
        if (part == Monomials::kOne) {
          constant[first + j] = factor;
        } else {
          entries.emplace_back(first + part, first + j, factor);
        }
      }
    }
  }

  // |x·∂ψ/∂x| is at most power·(|ψ| + |origin|·|ψ without one factor of x|).
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    VecD result = summary.size;
    const Index inputs = summary.magnitude.size();
    if (summary.origin == nullptr) {
      VecD inexact = VecD::Zero(result.size());  // The factors of each monomial that are floats.
      inexact.head(inputs) = (summary.magnitude.array() > 0).cast<double>();
      for_each_monomial(inputs, degree_, [&](Index monomial, Index input, Index parent) {
        inexact[monomial] = inexact[input] + inexact[parent];
      });
      return result + result.cwiseProduct(inexact);
    }
    const Monomials monomials(inputs, degree_);
    for (Index j = 0; j < result.size(); ++j) {
      for (const auto& [input, power] : monomials.powers(j)) {
        if (summary.magnitude[input] == 0) continue;
        const Index lower = monomials.neighbour(j, input, -1);
        const double size = lower == Monomials::kOne ? summary.root_weight : summary.size[lower];
        result[j] += power * (summary.size[j] + std::abs(summary.origin[input]) * size);
      }
    }
    return result;
  }

 private:
  int degree_;
};

}  // namespace
}  // namespace detail

Basis Basis::polynomial(int degree) {
  detail::require_at_least("degree", degree, 0);
  return Basis(degree == 1 ? detail::first_degree_term()
                           : std::make_shared<detail::PolynomialTerm>(degree));
}

}  // namespace gramfit
