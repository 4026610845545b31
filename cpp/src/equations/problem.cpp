#include "equations/problem.hpp"

#include <utility>

#include "algebra/pivoted_cholesky.hpp"

namespace gramfit::detail {
namespace {

// A value that was rounded to double is off by a fraction of its size before centring, not after.
// That is judged on all the rows together, since a column may be nearly constant in some of them.
template <class T>
double evaluation_error(const Features& features, const Sums<T>& sums) {
  double worst = 0;
  for (const BoundTerm& bound : features.terms()) {
    if (bound.term->is_indicator()) continue;
    // Columns that count as summing to exactly 1 miss that by a rounding.
    const int roundings = bound.term->roundings() + (bound.term->sums_to_one() ? 1 : 0);
    const double rounding = std::sqrt(roundings) * kUnitRoundoff;
    for (Index j = bound.span.first; j < bound.span.first + bound.span.count && rounding > 0; ++j) {
      if (sums.norm(j) > 0) worst = std::max(worst, rounding * sums.size(j) / sums.norm(j));
    }
  }
  return std::min(1.0, worst);
}

// In the data's units, for the block's columns.
template <class T>
VecD sensitivity_of(const Problem& problem, const Sums<T>& sums) {
  const Index m = sums.m();
  VecD size(m);
  for (Index j = 0; j < m; ++j) size[j] = sums.size(j) * sums.unit[j];
  // The inputs were rounded before any effects were taken off them.
  if (const VecD& spread = problem.absorbed.spread; spread.size() > 0)
    size = size.binaryExpr(spread.head(m), &hypotenuse);
  if (problem.features.plain() && sums.magnitude.size() == 0) return size;
  VecD norm = size;
  for (Index j = 0; j < m && problem.intercept; ++j) norm[j] = sums.norm(j) * sums.unit[j];
  const VecD magnitude = sums.magnitude.size() > 0
                             ? sums.magnitude
                             : VecD::Constant(problem.features.input_count(), kUnmeasured);
  return problem.features.sensitivity({norm, size, sums.mean.head(m).template cast<double>(),
                                       std::sqrt(sums.weight.hi), magnitude, nullptr});
}

// Makes one column 1 less the others of its span.
void make_complement(Span span, Index p, Sums<Dd>& sums) {
  VecDd row = VecDd::Zero(sums.m());
  sums.xy.row(p).setZero();
  sums.mean[p] = 1.0;
  const auto others = [&](auto visit) {
    for (Index j = span.first; j < span.first + span.count; ++j) {
      if (j != p) visit(j, sums.unit[j] / sums.unit[p]);
    }
  };
  others([&](Index j, double ratio) {
    for (Index i = 0; i < sums.m(); ++i)
      row[i] -= scaled(sums.xx(std::min(i, j), std::max(i, j)), ratio);
    sums.xy.row(p) -= sums.xy.row(j) * Dd(ratio);
    sums.mean[p] -= sums.mean[j];
  });
  row[p] = 0.0;
  others([&](Index j, double ratio) { row[p] -= scaled(row[j], ratio); });
  for (Index i = 0; i < sums.m(); ++i) sums.xx(std::min(i, p), std::max(i, p)) = row[i];
}

}  // namespace

Penalty Problem::raw_norm() const {
  const Penalty identity(VecD::Ones(m()));
  return coordinates.raw() ? identity : identity.in_coordinates(coordinates.to_raw());
}

std::vector<std::pair<Span, Index>> Problem::partitions_of_unity(const VecDd& mean) const {
  std::vector<std::pair<Span, Index>> found;
  for (const BoundTerm& bound : features.terms()) {
    if (!bound.term->sums_to_one()) continue;
    Eigen::Index fullest = 0;
    mean.segment(bound.span.first, bound.span.count).cast<double>().maxCoeff(&fullest);
    found.emplace_back(bound.span, bound.span.first + fullest);
  }
  if (!intercept && found.size() == 1) found.clear();
  return found;
}

template <class T>
void Problem::convert(Sums<T>& sums) const {
  if constexpr (kExtended<T>) {
    for (const auto& [span, fullest] : partitions_of_unity(sums.mean)) {
      if (sums.error < kUnitRoundoff) make_complement(span, fullest, sums);
    }
  }
  const std::optional<AffineMap>& map = coordinates.from_block();
  if (!map) return;
  const VecD bounds = sums.mapped_norm_bounds(*map);
  sums = sums.mapped(*map);
  // Where columns cancel, their errors do not. One of which nothing is left was a dependence.
  double ratio = 1;
  for (Index j = 0; j < m(); ++j) {
    const double bound = bounds[j] / sums.unit[j];
    if (sums.error < kUnitRoundoff && sums.norm(j) <= 2 * kStoredRounding * bound) {
      sums.clear(j);
    } else if (bound > 0) {
      ratio = std::max(ratio, bound / (intercept ? sums.norm(j) : sums.size(j)));
    }
  }
  sums.error = std::min(1.0, sums.error * ratio * ratio);
}

template <class T>
void Problem::prepare(Sums<T>& sums) const {
  require_weight(sums.weight.hi);
  VecD sensitivity = sensitivity_of(*this, sums);
  sums.absorbed = absorbed.df;
  if (absorbed.error.size() > 0) sensitivity += absorbed.error.head(m()) * (2 / kStoredRounding);
  // In double, what is left of a column has the rounding of the effects that were taken off it.
  for (Index j = 0; j < absorbed.spread.size() && sums.error >= kUnitRoundoff; ++j) {
    if (absorbed.spread[j] > 0)
      sums.error = std::max(sums.error, std::min(1.0, kUnitRoundoff * absorbed.spread[j] /
                                                          (sums.norm(j) * sums.unit[j])));
  }
  if (intercept && sums.error >= kUnitRoundoff)
    sums.error = std::max(sums.error, evaluation_error(features, sums));
  sums.target_spread.resize(sums.k());
  for (Index t = 0; t < sums.k(); ++t)
    sums.target_spread[t] = sums.norm(m() + t) * sums.unit[m() + t];
  if (const std::optional<AffineMap>& map = coordinates.from_block()) {
    VecD mapped = map->constant.cast<double>().cwiseAbs() * std::sqrt(sums.weight.hi);
    for_each_entry(map->matrix, [&](Index i, Index j, Dd value) {
      mapped[j] += std::abs(value.hi) * sensitivity[i];
    });
    sensitivity = mapped;
  }
  convert(sums);
  if (!intercept) sums.recentre(VecDd::Zero(sums.mean.size()));
  for (const Span span : exact) sensitivity.segment(span.first, span.count).setZero();
  sensitivity.array() /= sums.unit.head(m()).array();
  sums.sensitivity = std::move(sensitivity);
}

template void Problem::convert(Sums<double>&) const;
template void Problem::convert(Sums<Dd>&) const;
template void Problem::prepare(Sums<double>&) const;
template void Problem::prepare(Sums<Dd>&) const;

}  // namespace gramfit::detail
