#include "basis/features.hpp"

#include <algorithm>
#include <set>

#include "basis/placement.hpp"
#include "basis/product.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Doubles that a pass holds for each feature, at the least: a block, and its panels.
constexpr double kScratchPerFeature = 2 * blocking::kRows;

}  // namespace

void BoundTerm::require_seen(const Source& x, Rows rows) const {
  for (Index i = 0; i < std::ssize(inputs); ++i) {
    if (const Coding coding = term->coding(i); coding.levels != nullptr)
      LevelReader(x, inputs[i], coding).require_seen(rows);
  }
}

Names BoundTerm::own_names(const Names& all) const {
  Names own;
  for (const Index j : inputs) own.push_back(all[j]);
  return own;
}

bool BoundTerm::allows_unseen() const {
  return term->omits_cells() ||
         std::ranges::any_of(first_indices(std::ssize(inputs)),
                             [&](Index i) { return term->coding(i).allows_unseen; });
}

std::vector<const BoundTerm*> BoundTerm::leaves() const {
  if (!term->is_product()) return {this};
  std::vector<const BoundTerm*> all;
  for (const Features* factor : term->factors()) {
    for (const BoundTerm& bound : factor->terms())
      std::ranges::copy(bound.leaves(), std::back_inserter(all));
  }
  return all;
}

Features::Features(const Basis& basis, const Source& x, std::shared_ptr<const Names> names)
    : layout_{basis, x.cols(), {}, {}, std::move(names)} {
  bind([&](const Term& term, const Indices& inputs) {
    std::optional<double> width = term.width(std::ssize(inputs));
    if (!width) width = term.probe_width(x.select(inputs));
    layout_.widths.push_back(static_cast<Index>(std::min(*width, 1e18)));
    return *width;
  });
}

Features::Features(Layout layout) : layout_(std::move(layout)) {
  std::size_t next = 0;
  const auto require_terms = [&](bool enough) {
    if (!enough)
      refuse("the stored state has ", layout_.widths.size(),
             " terms, and its basis has not; it is damaged");
  };
  bind([&](const Term& term, const Indices& inputs) {
    require_terms(next < layout_.widths.size());
    const auto stored = static_cast<double>(layout_.widths[next++]);
    if (stored < 0 || term.width(std::ssize(inputs)).value_or(stored) != stored)
      refuse("the stored state has a term of ", stored, " features; it is damaged");
    return stored;
  });
  require_terms(next == layout_.widths.size());
  if (!raw() &&
      (plain() || std::ssize(layout_.origin) != input_count_ || !map(layout_.origin).allFinite())) {
    refuse("the stored state has an origin of ", layout_.origin.size(), " values; it is damaged");
  }
}

Features::Features(const Basis& basis, Index inputs, const WidthOf& width_of)
    : layout_{basis, inputs, {}, {}, {}} {
  append(basis, width_of);
}

void Features::bind(const WidthOf& width_of) {
  if (!is_plain(layout_.basis)) return append(layout_.basis, width_of);
  count_ = input_count_ = layout_.inputs;
}

void Features::append(const Basis& basis, const WidthOf& width_of) {
  const auto& all = basis.terms();
  for (const auto& placed : all) {
    if (placed->factors.size() == 1) {
      const Index first = std::ssize(terms_);
      append(placed->factors[0], width_of);
      shrunk_.push_back({first, std::ssize(terms_) - first});
      continue;
    }
    std::shared_ptr<const Term> term = placed->term;
    Indices inputs;
    double width = 1;
    std::vector<Features> factors;
    for (const Basis& factor : placed->factors) {
      factors.push_back(Features(factor, layout_.inputs, width_of));
      width *= static_cast<double>(factors.back().count());
      for (const BoundTerm& bound : factors.back().terms())
        inputs.insert(inputs.end(), bound.inputs.begin(), bound.inputs.end());
    }
    if (!placed->cells.empty()) width = static_cast<double>(placed->cells.size());
    if (term) {
      inputs = placed->inputs(layout_.inputs);
      width = width_of(*term, inputs);
    }
    // Asking the system is slow, so only the whole is checked, unless a term is huge on its own.
    if (const double total = static_cast<double>(count_) + width;
        &placed == &all.back() || width > 1e9) {
      require_memory(kScratchPerFeature * total, "a basis of ",
                     total < 1e18 ? text(std::llround(total)) : text(total), " terms");
    }
    if (!term) term = product_term(std::move(factors[0]), std::move(factors[1]), *placed);
    if (!term->reads_inputs()) inputs.clear();
    terms_.push_back({term,
                      std::move(inputs),
                      input_count_,
                      {count_, static_cast<Index>(width)},
                      term->stencil()});
    count_ += terms_.back().span.count;
    input_count_ += std::ssize(terms_.back().inputs);
    thread_safe_ = thread_safe_ && term->thread_safe();
  }
}

bool Features::has_constant_column() const {
  return std::ranges::any_of(
      terms_, [](const BoundTerm& bound) { return bound.inputs.empty() && bound.span.count > 0; });
}

Indices Features::columns_read() const {
  if (plain()) return first_indices(count_);
  std::set<Index> read;
  for (const BoundTerm& bound : terms_) read.insert(bound.inputs.begin(), bound.inputs.end());
  return {read.begin(), read.end()};
}

Names Features::input_names(Names given) const {
  if (given.empty()) given = names_of(layout_);
  if (!given.empty() && std::ssize(given) != layout_.inputs) {
    refuse("there are ", given.size(), " names for ", layout_.inputs, " inputs; give one each");
  }
  for (Index j = std::ssize(given); j < layout_.inputs; ++j) given.push_back(join("x", j));
  return given;
}

Names Features::names(Names inputs) const {
  inputs = input_names(std::move(inputs));
  if (plain()) return inputs;
  Names result;
  for (const BoundTerm& bound : terms_)
    bound.term->name(bound.own_names(inputs), bound.span.count, result);
  // Two terms of one kind, such as the waves of two periods, name different functions alike.
  if (std::set(result.begin(), result.end()).size() == result.size()) return result;
  const std::vector<Symbol> all = symbols();
  std::map<std::string, std::map<Symbol, std::size_t>> meanings;
  for (std::size_t j = 0; j < result.size(); ++j) {
    std::map<Symbol, std::size_t>& own = meanings[result[j]];
    if (const std::size_t number = own.try_emplace(all[j], own.size() + 1).first->second;
        number > 1)
      result[j] += join(" #", number);
  }
  return result;
}

Features Features::regrown(const Basis& basis) const {
  Layout layout = layout_;
  layout.basis = basis;
  auto width = layout.widths.begin();
  for_each_term(basis, [&](const PlacedTerm& placed) {
    if (placed.term->learns() == Learns::levels)
      *width = static_cast<Index>(placed.term->width(1).value());
    ++width;
  });
  return Features(std::move(layout));
}

Indices Features::places_in(const Features& other) const {
  Indices places;
  for (std::size_t t = 0; t < terms_.size(); ++t) {
    const BoundTerm& mine = terms_[t];
    const BoundTerm& theirs = other.terms_[t];
    // Columns of one term that share a symbol are equal, so any of them will do.
    std::map<Symbol, Index> known;
    Index next = theirs.span.first;
    for (Symbol& symbol : theirs.term->symbols(theirs.inputs, theirs.span.count))
      known.try_emplace(std::move(symbol), next++);
    const std::vector<Symbol> symbols = mine.term->symbols(mine.inputs, mine.span.count);
    for (const Symbol& symbol : symbols) {
      const auto found = known.find(symbol);
      places.push_back(found != known.end() ? found->second : -1);
    }
  }
  return places;
}

Features Features::about(std::vector<double> origin) const {
  Features moved = *this;
  if (std::ranges::all_of(origin, [](double value) { return value == 0; })) origin.clear();
  moved.layout_.origin = std::move(origin);
  return moved;
}

MatD Features::constant_combinations() const {
  const auto constant = [](const BoundTerm& bound) { return bound.term->sums_to_one(); };
  MatD result = MatD::Zero(count_, std::ranges::count_if(terms_, constant));
  Index next = 0;
  for (const BoundTerm& bound : terms_) {
    if (constant(bound)) result.col(next++).segment(bound.span.first, bound.span.count).setOnes();
  }
  return result;
}

std::vector<Symbol> Features::symbols() const {
  std::vector<Symbol> all;
  for (const BoundTerm& bound : terms_)
    std::ranges::move(bound.term->symbols(bound.inputs, bound.span.count), std::back_inserter(all));
  return all;
}

std::vector<Margin> Features::margins() const {
  std::vector<Margin> all;
  for (const BoundTerm& bound : terms_) {
    for (Margin& margin : bound.term->margins(bound.span.count)) {
      for (Index& j : margin.columns) j += bound.span.first;
      all.push_back(std::move(margin));
    }
  }
  return all;
}

Indices Features::zero_columns() const {
  Indices all;
  for (const BoundTerm& bound : terms_) {
    for (const Index j : bound.term->zero_columns()) all.push_back(bound.span.first + j);
  }
  return all;
}

VecD Features::sensitivity(const TermSummary& all) const {
  if (plain()) return linear_term()->sensitivity(all);
  VecD result(count_);
  for (const BoundTerm& bound : terms_) {
    const auto own = Eigen::seqN(bound.span.first, bound.span.count);
    result(own) = bound.term->sensitivity(
        {all.norm(own), all.size(own), all.mean(own), all.root_weight,
         all.magnitude.segment(bound.first_input, std::ssize(bound.inputs)), origin_of(bound)});
  }
  return result;
}

void Features::blame(const Source& x, Index row, Index feature) const {
  if (plain()) x.require_finite(row);
  for (const BoundTerm& bound : terms_) {
    if (feature >= bound.span.first + bound.span.count) continue;
    x.select(bound.inputs).require_finite(row);
    bound.require_seen(x, {row, 1});
    bound.term->blame(x.row_number(row), feature - bound.span.first);
    break;
  }
  refuse("feature ", feature, " overflows at row ", x.row_number(row), " of X; rescale X");
}

}  // namespace gramfit::detail
