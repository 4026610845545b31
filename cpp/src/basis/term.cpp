#include "basis/term.hpp"

#include <algorithm>
#include <set>

#include "basis/placement.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {

void Term::name(const Names& inputs, Index width, Names& names) const {
  const std::string stem = function_name();
  const std::string list = argument_list(inputs);
  for (Index j = 0; j < width; ++j) {
    names.push_back(join(stem, width > 1 ? text(j) : "", "(", list, ")"));
  }
}

std::string Term::label(const Names& inputs) const {
  return join(function_name(), inputs.empty() ? "" : join("(", argument_list(inputs), ")"));
}

void Term::evaluate(const TermInputs& x, const Columns& out) const {
  if (out.cols == 0) return;
  BandStorage storage;
  const Indices offsets = stencil();
  const BandedRows band = storage.lay_out(offsets, out.rows, out.lo != nullptr);
  evaluate_band(x, band);
  for (Index j = 0; j < out.cols; ++j) std::fill_n(columns(out, j).hi, out.rows, 0.0);
  clear_low_parts(out);
  for (Index i = 0; i < out.rows; ++i) {
    for (Index r = 0; r < band.count; ++r) {
      const Index at = (band.first[i] + offsets[r]) * out.stride + i;
      out.hi[at] = band.hi[i * band.stride + r];
      if (out.lo != nullptr) out.lo[at] = band.lo[i * band.stride + r];
    }
  }
}

RowShape Term::row_shape(Index width) const {
  const Indices offsets = stencil();
  const Index entries = offsets.empty() ? width : std::ssize(offsets);
  return {entries, entries};
}

double Term::evaluate_row(const RowInputs& /*x*/, Index width, RowEntry* out) const {
  for (Index j = 0; j < width; ++j) out[j] = entry_of(j, kNaN);
  return 0;
}

std::vector<Margin> Term::margins(Index width) const {
  if (!sums_to_one()) return {};
  return {{{}, first_indices(width)}};
}

std::vector<Symbol> Term::symbols(const Indices& inputs, Index width) const {
  std::string stem = join(kind(), " ", std::hash<std::string>()(identity()));
  for (const Index column : inputs) stem += input_symbol(column);
  std::vector<Symbol> result(width);
  for (Index j = 0; j < width; ++j) result[j] = {join(stem, " ", j)};
  return result;
}

std::optional<double> PendingTerm::width(Index /*inputs*/) const {
  refuse("the stored state has a term that never met data; it is damaged");
}

Indices PlacedTerm::inputs(Index available) const {
  Indices used = columns ? *columns : first_indices(available);
  for (const Index column : used) require_column(column, available);
  term->require_inputs(std::ssize(used));
  return used;
}

void for_each_term(const Basis& basis, const std::function<void(const PlacedTerm&)>& visit) {
  for (const auto& placed : basis.terms()) {
    if (placed->factors.empty()) visit(*placed);
    for (const Basis& factor : placed->factors) for_each_term(factor, visit);
  }
}

Basis replace_terms(const Basis& basis,
                    const std::function<std::vector<PlacedTerm>(const PlacedTerm&)>& replace) {
  std::vector<std::shared_ptr<const PlacedTerm>> terms;
  for (const auto& placed : basis.terms()) {
    PlacedTerm product{.term = nullptr, .cells = placed->cells, .reversed = placed->reversed};
    for (const Basis& factor : placed->factors)
      product.factors.push_back(replace_terms(factor, replace));
    for (PlacedTerm& each : placed->factors.empty() ? replace(*placed) : std::vector{product})
      terms.push_back(std::make_shared<const PlacedTerm>(std::move(each)));
  }
  return Basis(std::move(terms));
}

Basis with_all_cells(const Basis& basis) {
  std::vector<std::shared_ptr<const PlacedTerm>> terms;
  for (const auto& placed : basis.terms()) {
    PlacedTerm whole = *placed;
    whole.cells.clear();
    for (Basis& factor : whole.factors) factor = with_all_cells(factor);
    terms.push_back(std::make_shared<const PlacedTerm>(std::move(whole)));
  }
  return Basis(std::move(terms));
}

bool has_penalties(const Basis& basis) {
  return std::ranges::any_of(basis.terms(), [](const auto& placed) {
    if (placed->term) return placed->term->penalties() > 0;
    return placed->factors.size() == 1 || std::ranges::any_of(placed->factors, has_penalties);
  });
}

Indices columns_read(const Basis& basis, Index available) {
  if (basis.terms().empty()) return first_indices(available);
  std::set<Index> read;
  for_each_term(basis, [&](const PlacedTerm& placed) {
    const Indices inputs = placed.inputs(available);
    if (placed.term->reads_inputs()) read.insert(inputs.begin(), inputs.end());
  });
  return {read.begin(), read.end()};
}

BandedRows BandStorage::lay_out(const Indices& stencil, Index rows, bool extended) {
  const Index stride = stride_for(std::ssize(stencil));
  double* hi = values_.reserve(rows * stride * (extended ? 2 : 1));
  double* lo = extended ? hi + rows * stride : nullptr;
  if (extended) std::fill_n(lo, rows * stride, 0.0);
  return {first_.reserve(rows), hi, lo, stride, rows, std::ssize(stencil), stencil.data()};
}

void require_positive(const char* name, double value) {
  if (!(value >= 1e-300 && value <= 1e300)) {
    refuse(name, " is ", value, "; it must be positive and finite");
  }
}

void require_at_least(const char* name, Index value, Index least) {
  if (value < least) refuse(name, " is ", value, "; it must be at least ", least);
}

void require_one_input(const char* kind, Index count) {
  if (count != 1) {
    refuse("the ", kind, " basis takes one column but is given ", count,
           "; place it with .on(column)");
  }
}

std::vector<double> read_points(const View& points, const char* name) {
  const RowMajor values = Source(points, name).read_all();
  if (values.size() == 0) refuse(name, " is empty; give at least one");
  return {values.data(), values.data() + values.size()};
}

std::string input_symbol(Index column) { return join("x", column); }

std::string argument_list(const Names& inputs) {
  constexpr std::size_t kMostListed = 3;
  if (inputs.size() > kMostListed) return "x";
  std::string list = inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) list += ", " + inputs[i];
  return list;
}

}  // namespace gramfit::detail
