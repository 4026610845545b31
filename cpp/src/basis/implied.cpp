#include "basis/implied.hpp"

#include <bit>
#include <map>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kNegligibleEntry = 1e-6;

// A symbol of the term that holds this column, told apart from the same powers about another
// origin. Centring takes the origin off a first power.
Symbol about_origin(const Features& features, Symbol symbol, Index column, bool centred) {
  if (features.raw() || (centred && symbol.size() == 1)) return symbol;
  const BoundTerm& bound = *std::ranges::find_if(features.terms(), [&](const BoundTerm& each) {
    return column < each.span.first + each.span.count;
  });
  for (Index i = 0; i < std::ssize(bound.inputs); ++i) {
    const std::string input = input_symbol(bound.inputs[i]);
    if (const double origin = features.origin_of(bound)[i]; origin != 0)
      std::ranges::replace(symbol, input,
                           join(input, " from ", std::bit_cast<std::uint64_t>(origin)));
  }
  return symbol;
}

}  // namespace

bool Elimination::add(VecD vector) {
  reduce(vector);
  if (vector.isZero(0)) return false;
  Eigen::Index pivot = 0;
  (vector.array() != 0).select(priority_.array(), -1.0).maxCoeff(&pivot);
  pivots_.push_back(pivot);
  vectors_.emplace_back((vector / vector[pivot]).sparseView());
  return true;
}

void Elimination::reduce(VecD& vector) const {
  const double negligible = kNegligibleEntry * vector.cwiseAbs().maxCoeff();
  for (std::size_t c = 0; c < pivots_.size(); ++c) {
    const double factor = vector[pivots_[c]];
    for (Eigen::SparseVector<double>::InnerIterator entry(vectors_[c]); entry && factor != 0;
         ++entry) {
      double& value = vector[entry.index()];
      value -= factor * entry.value();
      if (std::abs(value) <= negligible) value = 0;
    }
  }
}

MatD implied_null(const Features& features, bool centred, const Indices& absent) {
  if (features.plain()) return {};
  const Index m = features.count();
  // Each symbol's sums of columns, of which any two cancel. Centring makes 1 the sum of none.
  std::map<Symbol, std::vector<Indices>> sums;
  if (centred) sums[{}].emplace_back();
  for (Margin& margin : features.margins()) {
    if (margin.columns.empty()) continue;
    sums[about_origin(features, margin.symbol, margin.columns[0], centred)].push_back(
        std::move(margin.columns));
  }
  if (sums.size() > sums.count({})) {
    const std::vector<Symbol> symbols = features.symbols();
    std::map<Symbol, Index> columns;
    for (Index j = 0; j < m; ++j)
      columns.try_emplace(about_origin(features, symbols[j], j, centred), j);
    for (auto& [symbol, each] : sums) {
      if (const auto found = columns.find(symbol); found != columns.end())
        each.push_back({found->second});
    }
  }
  std::vector<Eigen::SparseVector<double>> kept;
  Elimination independent(VecD::Zero(m));
  const auto add = [&](const Indices& plus, const Indices& minus) {
    VecD vector = VecD::Zero(m);
    for (const Index j : plus) vector[j] += 1;
    for (const Index j : minus) vector[j] -= 1;
    if (independent.add(vector)) kept.emplace_back(vector.sparseView());
  };
  for (const Index j : absent) add({j}, {});
  for (const auto& [symbol, each] : sums) {
    for (std::size_t i = 1; i < each.size(); ++i) add(each[i], each[0]);
  }
  for (const Index j : features.zero_columns()) add({j}, {});
  require_memory(cells(m, std::ssize(kept)), "the dependences among ", m, " terms");
  MatD null(m, std::ssize(kept));
  for (Index c = 0; c < null.cols(); ++c) null.col(c) = kept[c];
  return null;
}

}  // namespace gramfit::detail
