#include "equations/gram_columns.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "equations/row_coordinates.hpp"
#include "gram/tolerances.hpp"

namespace gramfit::detail {
namespace {

// Up to this many features a whole Gram matrix is cheaper than a pass for each λ: for more features
// than rows, and for sparse or banded ones.
constexpr Index kMostWideGram = 256;
constexpr Index kMostStructuredGram = 1024;

}  // namespace

GramColumns::GramColumns(NormalEquations& given, bool partial, std::optional<ColumnNorms> norms)
    : problem(given.problem),
      runtime(given.runtime),
      place(m(), -1),
      equations_(given),
      partial_(partial) {
  if (partial) {
    ColumnNorms found = norms ? *std::move(norms) : column_norms(*problem.rows, runtime);
    moments = std::move(found.moments);
    noise = kDoubleNoise;
    describe_columns(found.norms);
  } else {
    known = place = first_indices(m());
    if (!given.starts_extended()) adopt(given.rounded());
  }
  if (given.starts_extended()) extend();
}

bool GramColumns::prefers_columns(const Design& rows) {
  if (rows.scan() != nullptr) return false;  // Each few columns would cost a scan.
  return (rows.structured() && rows.m() > kMostStructuredGram) ||
         rows.m() > std::max(rows.all().count, kMostWideGram);
}

template <class T>
void GramColumns::adopt(const Sums<T>& sums) {
  const std::optional<Sums<double>>& centred = equations_.centred();
  for (Index j = 0; j < m() && centred; ++j)
    has_constant = has_constant || (centred->norm(j) == 0 && centred->mean[j].hi != 0);
  const bool precise = kExtended<T> && sums.error < kUnitRoundoff;
  moments = sums;
  noise = std::max(sums.error, precise ? kExtendedNoise : kDoubleNoise);
  norm.resize(m() + sums.k());
  for (Index j = 0; j < norm.size(); ++j) norm[j] = sums.norm(j);
  spread = norm;
  const auto own_norm = [&](Index j) {
    return centred ? centred->norm(j) * centred->unit[j] : norm[j] * sums.unit[j];
  };
  set_penalty_scale(VecD::NullaryExpr(m(), own_norm), centred ? centred->mean : sums.mean);
  require_memory(cells(m(), precise ? 2 * m() : m()), "the Gram matrix of ", m(), " terms");
  entries = Planes(m(), m(), precise);
  for (Index j = 0; j < m(); ++j) {
    for (Index i = 0; i <= j; ++i) {
      entries.set(i, j, sums.xx(i, j));
      entries.set(j, i, sums.xx(i, j));
    }
  }
  xy_ = sums.xy.template cast<Dd>();
  yy_ = sums.yy.template cast<Dd>();
}

// What Problem::prepare finds from whole sums.
// With absorbed effects they are those of the features as they were given, as beside dummies.
void GramColumns::set_penalty_scale(const VecD& norms, const VecDd& mean) {
  const VecD& given = problem.absorbed.spread.size() > 0 ? problem.absorbed.spread : norms;
  penalty_scale = problem.penalty.deviations;
  if (penalty_scale.size() > 0) return;
  penalty_scale.setOnes(m());
  for (Index j = 0; j < m() && problem.penalty.standardizes; ++j)
    penalty_scale[j] =
        standard_scale(given[j], moments.weight.hi, !problem.intercept && mean[j].hi != 0);
}

void GramColumns::describe_columns(const VecD& centred_norms) {
  const Index k = problem.rows->k();
  const VecD offsets =
      moments.mean.cast<double>().cwiseQuotient(moments.unit) * std::sqrt(moments.weight.hi);
  const VecD sizes = centred_norms.binaryExpr(offsets, &hypotenuse);
  has_constant = (centred_norms.head(m()).array() == 0 && offsets.head(m()).array() != 0).any();
  moments.target_spread = centred_norms.tail(k).cwiseProduct(moments.unit.tail(k));
  set_penalty_scale(centred_norms.cwiseProduct(moments.unit), moments.mean);
  if (!problem.intercept) moments.mean.setZero();
  norm = problem.intercept ? centred_norms : sizes;
  spread = norm;
  // Features that are evaluated, or cannot be shifted, are rounded before they are centred.
  const bool plain = problem.rows->plain();
  if (!plain || problem.rows->structured()) spread.head(m()) = sizes.head(m());
  if (const VecD& before = problem.absorbed.spread; before.size() > 0)
    spread = sizes.binaryExpr(before.cwiseQuotient(moments.unit), &hypotenuse);
  moments.absorbed = problem.absorbed.df;
  moments.sensitivity = sizes.cwiseMax(spread).head(m());
  for (Index j = 0; j < m() && plain; ++j) {
    if (problem.rows->x().is_integer(j)) moments.sensitivity[j] = 0;
  }
  for (const Span span : problem.exact)
    moments.sensitivity.segment(span.first, span.count).setZero();
}

void GramColumns::include(const Indices& features) {
  const Index before = std::ssize(known);
  const Index count = before + std::ssize(features);
  if (count > entries.hi.cols()) {
    const Index room = std::min(m(), count + count / 4);
    require_memory(cells(room, extended() ? 4 * room : 2 * room), "the Gram matrix of ", count,
                   " active features");
    entries.grow(room, room);
  }
  for (const Index j : features) {
    place[j] = std::ssize(known);
    known.push_back(j);
  }
  const MatDd products =
      chosen_products(*problem.rows, moments, known, count - before, extended(), runtime);
  for (Index b = before; b < count; ++b) {
    for (Index a = 0; a <= b; ++a) {
      entries.set(a, b, products(a, b - before));
      entries.set(b, a, products(a, b - before));
    }
  }
}

void GramColumns::extend() {
  if (!partial_) return adopt(equations_.extended());
  noise = kExtendedNoise;
  entries = Planes(0, 0, true);
  if (!known.empty()) include(std::exchange(known, {}));
}

ExpansionPoint GramColumns::expansion_at_zero(Index target) const {
  const double size = norm[m() + target];
  return {.point = VecDd::Zero(m()),
          .gradient = xy_.col(target),
          .rss = yy_[target],
          .mean_response = moments.mean[m() + target],
          .gradient_noise = noise * size * target_noise_share(moments.count),
          .rss_noise = noise * size * size};
}

Residual GramColumns::residual_on(const Design& other, Index target, const MatDd& x,
                                  bool exact) const {
  Indices own = first_indices(m());
  own.resize(m() + x.cols(), m() + target);
  const Design design = other.with_targets(Indices(x.cols(), target));
  const RowCoordinates block(problem, design, moments.mean(own), moments.unit(own));
  const VecDd levels = block.offset(x).array() + block.target_offset(0);
  Residual residual = measure_residual(design, block.standard(), x, levels, exact, runtime);
  residual.gradient = block.products(std::move(residual.gradient), residual.sum);
  residual.term_size.resize(x.cols());
  for (Index c = 0; c < x.cols(); ++c) {
    residual.term_size[c] =
        norm[m() + target] + safe_norm(x.col(c).cast<double>().cwiseProduct(spread.head(m())));
  }
  return residual;
}

ExpansionPoint GramColumns::measure(Index target, const VecDd& x, bool exact) {
  ++passes;
  const Residual residual = residual_on(*problem.rows, target, x, exact);
  const Dd mean = problem.intercept ? residual.sum[0] / moments.weight : Dd();
  const double left = std::sqrt(std::max(0.0, residual.rss[0].hi));
  const double terms = residual.term_size[0];
  const double pass_noise = exact ? kExtendedNoise : kDoubleNoise;
  return {.point = x,
          .gradient = residual.gradient,
          .rss = residual.rss[0] - residual.sum[0] * mean,
          .mean_response = moments.mean[m() + target] + scaled(mean, moments.unit[m() + target]),
          .gradient_noise = pass_noise * left,
          .residual_noise = pass_noise * terms,
          .rss_noise = pass_noise * left * (left + terms / 4)};
}

}  // namespace gramfit::detail
