// Moving the origin of the polynomials among some features.
//
// In a product, (x − c)²·z brings in x·z, which the product has too, and z on its own. So its
// origin can move only if the other terms, with a constant, make up each such margin. All terms on
// one column of X then share their origin, so that their columns still add up to each other.
#include <set>

#include "basis/features.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kConstant = -1;

Symbol without_one(Symbol symbol, const std::string& factor) {
  symbol.erase(std::ranges::find(symbol, factor));
  return symbol;
}

Symbol with_one(Symbol symbol, const std::string& factor) {
  symbol.insert(std::ranges::upper_bound(symbol, factor), factor);
  return symbol;
}

class ProductTranslation {
 public:
  ProductTranslation(const Features& features, const BoundTerm& product)
      : product_(product), symbols_(product.term->symbols(product.inputs, product.span.count)) {
    columns_[{}] = kConstant;
    for (Index j = 0; j < product.span.count; ++j)
      columns_.try_emplace(symbols_[j], product.span.first + j);
    for (Index t = 0; t < std::ssize(features.terms()); ++t) {
      const BoundTerm& other = features.terms()[t];
      if (other.term->penalties() > 0 || features.is_shrunk(t)) continue;
      Index next = other.span.first;
      for (Symbol& symbol : other.term->symbols(other.inputs, other.span.count))
        columns_.try_emplace(std::move(symbol), next++);
    }
    for (const BoundTerm* leaf : product.leaves()) {
      if (leaf->term->sums_to_one() && leaf->span.count > 1)
        partitions_.push_back(leaf->term->symbols(leaf->inputs, leaf->span.count));
    }
  }

  /// As Term::translate(), for a step in some columns of X. Returns false if a margin is missing.
  bool translate(const std::map<Index, Dd>& steps, std::vector<Entry>& entries,
                 VecDd& constant) const {
    std::map<std::string, Dd> by_symbol;
    for (const auto& [input, step] : steps) by_symbol[input_symbol(input)] = step;
    for (Index j = 0; j < product_.span.count; ++j) {
      std::map<Symbol, Dd> sum{{{}, 1.0}};
      for (const std::string& factor : symbols_[j]) {
        std::map<Symbol, Dd> next;
        for (const auto& [symbol, value] : sum) {
          next[with_one(symbol, factor)] += value;
          if (by_symbol.contains(factor)) next[symbol] += value * by_symbol[factor];
        }
        sum = std::move(next);
        // Each monomial needs a column, and n factors have 2ⁿ of them.
        if (sum.size() > columns_.size()) return false;
      }
      const Index column = product_.span.first + j;
      for (const auto& [symbol, value] : sum) {
        const auto parts =
            symbol == symbols_[j] ? Combination{{column, 1.0}} : combination_for(symbol);
        if (parts.empty()) return false;
        for (const auto& [part, sign] : parts) {
          if (part == kConstant) {
            constant[column] += value * sign;
          } else {
            entries.emplace_back(part, column, value * sign);
          }
        }
      }
    }
    return true;
  }

 private:
  using Combination = std::vector<std::pair<Index, double>>;

  // A level that another term drops is 1 less the others.
  [[nodiscard]] Combination combination_for(const Symbol& symbol) const {
    if (const auto found = columns_.find(symbol); found != columns_.end())
      return {{found->second, 1.0}};
    for (const std::vector<Symbol>& levels : partitions_) {
      const auto own = std::ranges::find_if(
          levels, [&](const Symbol& level) { return std::ranges::includes(symbol, level); });
      if (own == levels.end()) continue;
      const Symbol rest = without_one(symbol, own->front());
      Combination parts;
      for (const Symbol& level : levels) {
        const bool same = level == *own;
        if (const auto found = columns_.find(same ? rest : with_one(rest, level.front()));
            found != columns_.end())
          parts.emplace_back(found->second, same ? 1.0 : -1.0);
      }
      if (parts.size() == levels.size()) return parts;
    }
    return {};
  }

  const BoundTerm& product_;
  std::vector<Symbol> symbols_;
  std::map<Symbol, Index> columns_;
  std::vector<std::vector<Symbol>> partitions_;
};

std::set<Index> polynomial_inputs(const BoundTerm& bound) {
  std::set<Index> inputs;
  for (const BoundTerm* leaf : bound.leaves()) {
    if (leaf->term->origin_power() > 0) inputs.insert(leaf->inputs.begin(), leaf->inputs.end());
  }
  return inputs;
}

// The columns of X on which the products' origins can move.
std::set<Index> movable_in_products(const Features& features) {
  std::set<Index> movable;
  for (const BoundTerm& bound : features.terms()) {
    if (bound.term->is_product()) movable.merge(polynomial_inputs(bound));
  }
  // At an unseen level the indicators do not add up to 1.
  if (movable.empty() || std::ranges::any_of(features.terms(), &BoundTerm::allows_unseen))
    return {};
  for (const BoundTerm& bound : features.terms()) {
    for (const BoundTerm* leaf : bound.leaves()) {
      for (std::size_t i = 0; i < leaf->inputs.size() && leaf->term->copies_inputs(); ++i)
        movable.erase(leaf->inputs[i]);
    }
  }
  for (Index t = 0; t < std::ssize(features.terms()); ++t) {
    const BoundTerm& bound = features.terms()[t];
    std::map<Index, Dd> steps;
    for (const Index input : polynomial_inputs(bound)) {
      if (movable.contains(input)) steps[input] = 1.0;
    }
    if (steps.empty() || !bound.term->is_product()) continue;
    std::vector<Entry> entries;
    VecDd constant = VecDd::Zero(features.count());
    if (bound.term->penalties() > 0 || features.is_shrunk(t) ||
        !ProductTranslation(features, bound).translate(steps, entries, constant))
      std::erase_if(movable, [&](Index input) { return steps.contains(input); });
  }
  return movable;
}

}  // namespace

std::vector<int> Features::origin_powers() const {
  const auto moves = [](const BoundTerm& bound) {
    return bound.term->origin_power() > 0 || bound.term->is_product();
  };
  if (std::ranges::none_of(terms_, moves)) return {};
  const std::set<Index> movable = movable_in_products(*this);
  // A product that stays at 0 keeps there the polynomials that its columns add up to.
  std::set<Index> held;
  for (const BoundTerm& bound : terms_) {
    std::set<Index> own = bound.term->is_product() ? polynomial_inputs(bound) : std::set<Index>();
    if (!own.empty() && !bound.term->margins(bound.span.count).empty()) held.merge(own);
  }
  std::vector<int> powers;
  for (const BoundTerm& bound : terms_) {
    for (const BoundTerm* leaf : bound.leaves()) {
      for (const Index input : leaf->inputs) {
        const bool free = movable.contains(input) || (leaf == &bound && !held.contains(input));
        powers.push_back(free ? leaf->term->origin_power() : 0);
      }
    }
  }
  return powers;
}

bool Features::has_moved_product() const {
  return !raw() && std::ranges::any_of(terms_, [&](const BoundTerm& bound) {
    return bound.term->is_product() &&
           !map(layout_.origin).segment(bound.first_input, std::ssize(bound.inputs)).isZero(0);
  });
}

AffineMap Features::map_to(const Features& other) const {
  std::vector<Entry> entries;
  VecDd constant = VecDd::Zero(count_);
  for (const BoundTerm& bound : terms_) {
    VecDd step(std::ssize(bound.inputs));
    std::map<Index, Dd> steps;
    for (Index i = 0; i < step.size(); ++i) {
      step[i] = Dd::sum(raw() ? 0.0 : origin_of(bound)[i],
                        other.raw() ? 0.0 : -other.origin_of(bound)[i]);
      if (step[i].hi != 0) steps[bound.inputs[i]] = step[i];
    }
    if (!steps.empty() && bound.term->is_product()) {
      if (!ProductTranslation(*this, bound).translate(steps, entries, constant))
        refuse("the stored state has an origin that its products cannot have; it is damaged");
    } else if (!steps.empty() && bound.term->origin_power() > 0) {
      bound.term->translate(step, bound.span.first, entries, constant);
    } else {
      for (Index j = bound.span.first; j < bound.span.first + bound.span.count; ++j)
        entries.emplace_back(j, j, 1.0);
    }
  }
  return {sparse_of(count_, count_, entries), std::move(constant)};
}

}  // namespace gramfit::detail
