#include "one_row/folded_terms.hpp"

namespace gramfit::detail {
namespace {

// Σₖ bₖ·(1 − t)^(degree − k)·tᵏ, by Horner's rule in 1 − t.
std::array<double, 4> folded_cell(const SplineTable& table, Index cell, const double* coef) {
  const Index stride = BandStorage::stride_for(table.degree + 1);
  std::array<double, 4> powers{};
  for (Index k = 0; k <= table.degree; ++k) {
    for (Index i = k; i > 0; --i) powers[i] -= powers[i - 1];
    const double* own = table.coefs + (cell * (table.degree + 1) + k) * stride;
    powers[k] =
        std::inner_product(own, own + table.degree + 1, coef + table.first[cell], powers[k]);
  }
  return powers;
}

std::vector<double> folded_levels(const BoundTerm& bound, const double* coef) {
  std::vector<double> effects(bound.term->coding(0).levels->size());
  for (std::size_t level = 0; level < effects.size() && bound.span.count > 0; ++level) {
    const Dd place = static_cast<double>(level);
    RowEntry entry{};
    bound.term->evaluate_row({&place, 1, nullptr, false}, bound.span.count, &entry);
    effects[level] = entry.hi * coef[entry.column];
  }
  return effects;
}

}  // namespace

FoldedTerms::Curve FoldedTerms::curve_of(Index cell, const SplineTable& table, double origin,
                                         const double* coef) {
  Curve curve{cell, origin, table.breaks[0], table.breaks[table.cells], table.buckets_per_unit,
              {},   {}};
  for (Index c = 0; c < table.cells; ++c)
    curve.pieces.push_back({table.breaks[c], table.inverse_length[c], folded_cell(table, c, coef)});
  curve.pieces.push_back({kNaN, kNaN, {}});
  const auto last = static_cast<Index>((curve.greatest - curve.least) * table.buckets_per_unit);
  for (Index b = 0; b <= last; ++b) {
    const Index first = table.cell_of_bucket[b];
    const Index knots = table.cell_of_bucket[b + 1] - first;
    curve.buckets.push_back(
        {knots == 1 ? table.breaks[first + 1] : kInfinity, knots > 1 ? table.cells : first});
  }
  return curve;
}

std::optional<FoldedTerms> FoldedTerms::of(const Features& features, const VecD& values,
                                           const std::vector<double>& centre, InputList& inputs) {
  FoldedTerms folded;
  const auto add_line = [&](Index input, Index j) {
    folded.lines_.push_back({inputs.column(input, nullptr), centre[j], values[j]});
  };
  for (Index j = 0; j < features.count() && features.plain(); ++j) add_line(j, j);
  Dd constant = values[features.count()];
  for (const BoundTerm& bound : features.terms()) {
    const auto [first, count] = bound.span;
    const double* coef = values.data() + first;
    if (bound.term->copies_inputs()) {
      for (Index i = 0; i < count; ++i) add_line(bound.inputs[i], first + i);
      continue;
    }
    if (const auto splines = bound.term->splines(); splines && splines->first.degree <= 3) {
      folded.curves_.push_back(
          curve_of(inputs.column(bound.inputs[0], nullptr), splines->first, splines->second, coef));
    } else if (bound.term->learns() == Learns::levels) {
      const Levels* levels = bound.term->coding(0).levels;
      folded.categories_.push_back(
          {inputs.column(bound.inputs[0], levels), levels, folded_levels(bound, coef)});
    } else {
      return std::nullopt;
    }
    for (Index j = 0; j < count; ++j) constant -= Dd::product(coef[j], centre[first + j]);
  }
  folded.constant_ = constant.hi;
  return folded;
}

}  // namespace gramfit::detail
