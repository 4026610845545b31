// A basis as a record of its `kind` and arguments, and back. That is how it is stored, and how
// Python makes and shows one. The arguments are named as those of Python's classes.
#include "basis/placement.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

Value record_of(const std::string& kind, Record arguments) {
  arguments.insert(arguments.begin(), {"kind", {kind}});
  return {std::move(arguments)};
}

Value describe_term(const PlacedTerm& placed) {
  if (!placed.term) {
    List parts;
    for (const Basis& factor : placed.factors) parts.push_back(describe(factor));
    Record fields{{"parts", {parts}}};
    if (!placed.cells.empty()) fields.push_back({"cells", {placed.cells}});
    if (placed.reversed) fields.push_back({"reversed", {true}});
    return record_of(parts.size() == 1 ? "shrunk" : "product", std::move(fields));
  }
  Value result = record_of(placed.term->kind(), placed.term->arguments());
  for (const auto& [kind, columns] : placed.placements) {
    List chosen;
    for (const Column& column : columns)
      chosen.push_back(std::visit([](auto each) { return to_value(std::move(each)); }, column));
    if (kind == Placement::Kind::matched) {
      std::get<Record>(result.data).push_back({"names", {chosen}});
    } else {
      result = record_of(kind == Placement::Kind::on ? "on" : "rest",
                         {{"basis", result}, {"columns", {chosen}}});
    }
  }
  return result;
}

Basis placed_as_stored(const Basis& basis, Placement::Kind kind, const std::vector<Level>& stored) {
  Placement placement{kind, {}};
  for (const Level& column : stored) {
    if (const auto* name = std::get_if<std::string>(&column)) {
      placement.columns.emplace_back(*name);
    } else if (const auto* position = std::get_if<std::int64_t>(&column);
               position != nullptr && kind != Placement::Kind::matched) {
      placement.columns.emplace_back(*position);
    } else {
      refuse_field("columns");
    }
  }
  return placed_by(basis, placement);
}

Basis gaussian_of(const Archive& given) {
  const auto centers = given.get<std::optional<Matrix>>("centers");
  const auto width = given.get<std::optional<double>>("width");
  const auto count = given.get<std::optional<Index>>("n_centers");
  if (centers.has_value() == count.has_value())
    refuse("Gaussian takes either centers or n_centers; give one of the two");
  if (count) {
    const auto seed = given.get<Level>("seed");
    const auto* large = std::get_if<std::uint64_t>(&seed);
    return Basis::gaussian_centers(*count, width,
                                   large != nullptr ? *large : given.get<Index>("seed"));
  }
  const Basis basis =
      width ? Basis::gaussian(view(*centers), *width) : Basis::gaussian(view(*centers));
  const auto names = given.get<std::optional<std::vector<Level>>>("names");
  return names ? placed_as_stored(basis, Placement::Kind::matched, *names) : basis;
}

Basis bspline_of(const Archive& given) {
  const auto count = given.get<std::optional<Index>>("n_knots");
  const auto knots = given.get<Value>("knots");
  const auto* placement = std::get_if<std::string>(&knots.data);
  if (placement == nullptr) {
    if (count) refuse("n_knots is ", *count, " beside given knots; leave it out");
    return Basis::bspline(given.get<std::vector<double>>("knots"), given.get<int>("degree"));
  }
  if (!count || (*placement != "uniform" && *placement != "quantile")) {
    refuse("knots is '", *placement, "' and n_knots is ", count ? text(*count) : "None",
           "; give the knots, or 'uniform' or 'quantile' with their number");
  }
  return Basis::bspline_knots(*placement == "uniform" ? Knots::uniform : Knots::quantile, *count,
                              given.get<int>("degree"));
}

Basis smooth_of(const Archive& given) {
  using Values = std::optional<std::vector<double>>;
  const auto degree = given.get<int>("degree");
  const auto order = given.get<int>("order");
  if (const auto learnt = given.get<Values>("learnt")) {
    if (learnt->size() != 3) refuse_field("learnt");
    return ranged_smooth(given.get<Index>("k"), degree, order,
                         {(*learnt)[0], (*learnt)[1], (*learnt)[2]},
                         given.get<Values>("knots").value_or(std::vector<double>()));
  }
  const auto range = given.get<Values>("range");
  if (range && range->size() != 2) refuse("range has ", range->size(), " values; give (low, high)");
  return Basis::smooth(given.get<std::optional<Index>>("k"), degree, order,
                       given.get<std::optional<double>>("period"),
                       range ? std::optional(std::pair((*range)[0], (*range)[1])) : std::nullopt);
}

Basis categorical_of(const Archive& given) {
  const auto levels = given.get<std::optional<std::vector<Level>>>("levels");
  const auto unseen = given.get<std::string>("unseen");
  if (unseen != "raise" && unseen != "zero")
    refuse("unseen is '", unseen, "'; choose 'raise' or 'zero'");
  if (levels && levels->empty()) refuse("levels is []; give at least one, and no None");
  if (given.find("reference") != nullptr)
    return categorical_from(given.get<Level>("reference"), given.get<bool>("drop_first"));
  const auto make = given.find("covers") != nullptr ? covering_categorical : Basis::categorical;
  return make(levels.value_or(std::vector<Level>()), given.get<bool>("drop_first"),
              unseen == "zero" ? Unseen::zero : Unseen::raise);
}

Basis joined_of(const std::string& kind, const Archive& given) {
  const auto parts = given.get<List>("parts");
  if (parts.empty() || (kind != "sum" && parts.size() != (kind == "product" ? 2 : 1)))
    refuse_field("parts");
  Basis basis = basis_of(parts[0]);
  if (kind == "shrunk") return basis.shrunk();
  if (kind == "product") {
    return Basis(std::vector{std::make_shared<const PlacedTerm>(
        PlacedTerm{.term = nullptr,
                   .factors = {basis, basis_of(parts[1])},
                   .cells = given.get<std::optional<Indices>>("cells").value_or(Indices()),
                   .reversed = given.get<std::optional<bool>>("reversed").value_or(false)})});
  }
  for (std::size_t i = 1; i < parts.size(); ++i) basis += basis_of(parts[i]);
  return basis;
}

}  // namespace

Value describe(const Basis& basis) {
  const Basis whole = spelled_out(basis);
  List parts;
  for (const auto& placed : whole.terms()) parts.push_back(describe_term(*placed));
  return parts.size() == 1 ? std::move(parts[0]) : record_of("sum", {{"parts", {parts}}});
}

Basis basis_of(const Value& description) {
  const Archive given(description);
  const auto kind = given.get<std::string>("kind");
  if (kind == "linear") return Basis::linear();
  if (kind == "constant") return Basis::constant();
  if (kind == "polynomial") return Basis::polynomial(given.get<int>("degree"));
  if (kind == "gaussian") return gaussian_of(given);
  if (kind == "bspline") return bspline_of(given);
  if (kind == "smooth") return smooth_of(given);
  if (kind == "categorical") return categorical_of(given);
  if (kind == "sigmoid")
    return Basis::sigmoid(given.get<std::vector<double>>("centers"), given.get<double>("width"));
  if (kind == "fourier")
    return Basis::fourier(given.get<double>("period"), given.get<int>("harmonics"));
  if (kind == "custom") {
    const auto stored = given.get<Value>("function");
    const auto* function = std::get_if<Basis::Function>(&stored.data);
    if (function == nullptr) refuse_field("function");
    return Basis::custom(*function, given.get<std::string>("name"));
  }
  if (kind == "on" || kind == "rest") {
    return placed_as_stored(basis_of(given.get<Value>("basis")),
                            kind == "on" ? Placement::Kind::on : Placement::Kind::rest,
                            given.get<std::vector<Level>>("columns"));
  }
  if (kind != "sum" && kind != "product" && kind != "shrunk") refuse_field("kind");
  return joined_of(kind, given);
}

}  // namespace gramfit::detail
