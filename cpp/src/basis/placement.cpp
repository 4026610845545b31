#include "basis/placement.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

using Chosen = std::optional<Indices>;  // Unset means all columns.

class ColumnFinder {
 public:
  ColumnFinder(const Names& names, Index inputs) : names_(names), inputs_(inputs) {}

  Chosen choose(const Placement& placement, Chosen given) {
    const auto absent = [&](const Column& column) { return named(column, given).empty(); };
    if (placement.kind == Placement::Kind::matched) {
      if (std::ranges::all_of(placement.columns, absent)) return given;
      if (const auto lost = std::ranges::find_if(placement.columns, absent);
          lost != placement.columns.end()) {
        refuse("the Gaussian centers have the column '", std::get<std::string>(*lost),
               "', which the basis is not given; name the centers' columns as X's, or pass "
               "centers.to_numpy()");
      }
    }
    Indices chosen;
    for (const Column& column : placement.columns) {
      const Indices found = find(column, given);
      chosen.insert(chosen.end(), found.begin(), found.end());
    }
    const bool all = placement.kind != Placement::Kind::on && !given &&
                     std::ssize(chosen) == inputs_ && std::ranges::is_sorted(chosen);
    return all ? std::nullopt : Chosen(std::move(chosen));
  }

 private:
  Indices named(const Column& column, const Chosen& given) {
    const Index unindexed = exact_.empty() ? std::ssize(names_) : 0;
    for (Index j = 0; j < unindexed; ++j) {
      const std::string_view name = names_[j];
      exact_.try_emplace(name, j);
      if (name.ends_with(']')) elements_[name.substr(0, name.rfind('['))].push_back(j);
    }
    const std::string& name = std::get<std::string>(column);
    Indices found;
    if (elements_.contains(name)) found = elements_.at(name);
    if (exact_.contains(name)) found = {exact_.at(name)};
    if (given) std::erase_if(found, [&](Index j) { return std::ranges::count(*given, j) == 0; });
    return found;
  }

  Indices find(const Column& column, const Chosen& given) {
    if (const Index* position = std::get_if<Index>(&column)) {
      const Index at = require_column(*position, given ? std::ssize(*given) : inputs_);
      return {given ? (*given)[at] : at};
    }
    const std::string& name = std::get<std::string>(column);
    if (names_.empty()) {
      refuse("the basis reads the column '", name,
             "' but X has no column names; pass a data frame, or give the column's position");
    }
    if (Indices found = named(column, given); !found.empty()) return found;
    Names choices;
    for (const Index j : given.value_or(first_indices(inputs_))) choices.push_back(names_[j]);
    refuse("the basis reads the column '", name, "'; choose from ", listing(choices));
  }

  const Names& names_;
  Index inputs_;
  std::unordered_map<std::string_view, Index> exact_;
  std::unordered_map<std::string_view, Indices> elements_;
};

bool is_position(const Column& column) { return std::holds_alternative<Index>(column); }

bool has_term(const Basis& basis, const std::function<bool(const PlacedTerm&)>& test) {
  bool found = false;
  for_each_term(basis, [&](const PlacedTerm& placed) { found = found || test(placed); });
  return found;
}

}  // namespace

Basis spelled_out(const Basis& basis) {
  return basis.terms().empty() ? basis_of(linear_term()) : basis;
}

Index require_column(Index column, Index available) {
  if (column < -available || column >= available) {
    refuse("the basis reads column ", column, " but there are ", available,
           " columns; choose from 0 to ", available - 1);
  }
  return column < 0 ? column + available : column;
}

Basis place(const Basis& basis, const Names& names, Index inputs) {
  if (basis.terms().empty()) return basis;
  ColumnFinder finder(names, names.empty() ? inputs : std::ssize(names));
  return replace_terms(basis, [&](PlacedTerm placed) {
    placed.columns.reset();
    for (auto at = placed.placements.rbegin(); at != placed.placements.rend(); ++at)
      placed.columns = finder.choose(*at, std::move(placed.columns));
    return std::vector{std::move(placed)};
  });
}

// A choice by position within another is a single choice.
Basis placed_by(const Basis& basis, const Placement& placement) {
  const std::vector<Column>& outer = placement.columns;
  if (outer.empty()) refuse("columns is empty; give at least one");
  const bool positions = std::ranges::all_of(outer, is_position);
  return replace_terms(spelled_out(basis), [&](PlacedTerm placed) {
    if (positions && placed.placements.empty()) placed.term->require_inputs(std::ssize(outer));
    Placement* last = placed.placements.empty() ? nullptr : &placed.placements.back();
    if (positions && last != nullptr && std::ranges::all_of(last->columns, is_position)) {
      for (Column& column : last->columns)
        column = outer[require_column(std::get<Index>(column), std::ssize(outer))];
    } else {
      placed.placements.push_back(placement);
    }
    return std::vector{std::move(placed)};
  });
}

bool is_plain(const Basis& basis) {
  if (basis.terms().size() != 1) return basis.terms().empty();
  const PlacedTerm& only = *basis.terms()[0];
  return only.term && !only.columns && !only.placements.empty() && only.term->kind() == "linear";
}

bool same_features(const Basis& a, const Basis& b) {
  if (is_plain(a) || is_plain(b)) return is_plain(a) && is_plain(b);
  return std::ranges::equal(a.terms(), b.terms(), [](const auto& ours, const auto& theirs) {
    return ours->columns == theirs->columns && ours->cells == theirs->cells &&
           std::ranges::equal(ours->factors, theirs->factors, same_features) &&
           (ours->term == theirs->term || ours->term->identity() == theirs->term->identity());
  });
}

Basis pinned(const Basis& basis, const std::vector<Column>& columns) {
  return replace_terms(spelled_out(basis), [&](PlacedTerm placed) {
    const bool chosen =
        !placed.placements.empty() && placed.placements.back().kind != Placement::Kind::matched;
    if (!placed.term->reads_inputs()) {
      placed.placements.clear();
    } else if (!chosen) {
      if (columns.empty()) refuse("X has no column left for the basis; give it a feature too");
      placed.placements.push_back({Placement::Kind::rest, columns});
    }
    return std::vector{std::move(placed)};
  });
}

bool counts_columns(const Basis& basis) {
  return has_term(basis, [](const PlacedTerm& placed) {
    return !placed.placements.empty() &&
           std::ranges::any_of(placed.placements.back().columns, is_position);
  });
}

bool has_categories(const Basis& basis) {
  return has_term(basis,
                  [](const PlacedTerm& placed) { return placed.term->learns() == Learns::levels; });
}

std::vector<Leaf> leaves(const Basis& basis, const Names& names, Index inputs) {
  std::vector<Leaf> found;
  for_each_term(place(spelled_out(basis), names, inputs), [&](const PlacedTerm& placed) {
    found.push_back({basis_of(placed.term),
                     placed.term->reads_inputs() ? placed.inputs(inputs) : Indices(),
                     placed.term->learns() == Learns::levels});
  });
  return found;
}

}  // namespace gramfit::detail
