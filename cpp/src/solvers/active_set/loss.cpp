#include "solvers/active_set/loss.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "equations/row_coordinates.hpp"
#include "gram/accumulate.hpp"
#include "gram/chosen_products.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

// Up to this many features a whole Gram matrix is cheaper than a pass for each λ: for more features
// than rows, and for sparse or banded ones.
constexpr Index kMostWideGram = 256;
constexpr Index kMostStructuredGram = 1024;

}  // namespace

template <class T>
Loss::Loss(const ConstrainedProblem& given, const Design* rows, Sums<T> sums, Runtime& threads)
    : posed(given), runtime(threads), known(first_indices(m())), place(known), rows_(rows) {
  adopt(std::move(sums));
}

template Loss::Loss(const ConstrainedProblem&, const Design*, Sums<double>, Runtime&);
template Loss::Loss(const ConstrainedProblem&, const Design*, Sums<Dd>, Runtime&);

Loss::Loss(const ConstrainedProblem& given, const Design& rows, Runtime& threads)
    : posed(given),
      runtime(threads),
      noise(kDoubleNoise),
      place(m(), -1),
      rows_(&rows),
      partial_(true) {
  ColumnNorms found = column_norms(rows, runtime);
  moments = std::move(found.moments);
  describe_columns(found.norms);
  if (posed.problem.precision == Precision::extended) extend();
}

Loss Loss::of(const ConstrainedProblem& given, const Design& rows, Runtime& threads) {
  if (prefers_columns(rows)) return {given, rows, threads};
  if (given.problem.precision == Precision::extended)
    return {given, &rows, accumulate<Dd>(rows, rows.all(), threads), threads};
  return {given, &rows, accumulate<double>(rows, rows.all(), threads), threads};
}

bool Loss::prefers_columns(const Design& rows) {
  return (rows.structured() && rows.m() > kMostStructuredGram) ||
         rows.m() > std::max(rows.all().count, kMostWideGram);
}

template <class T>
void Loss::adopt(Sums<T> sums) {
  for (Index j = 0; j < m(); ++j)
    has_constant = has_constant || (sums.norm(j) == 0 && sums.mean[j].hi != 0);
  const bool precise = kExtended<T> && sums.error < kUnitRoundoff;
  posed.problem.prepare(sums);
  moments = sums;
  for (const Span span : posed.exact) moments.sensitivity.segment(span.first, span.count).setZero();
  noise = std::max(sums.error, precise ? kExtendedNoise : kDoubleNoise);
  norm.resize(m() + sums.k());
  for (Index j = 0; j < norm.size(); ++j) norm[j] = sums.norm(j);
  spread = norm;
  require_memory(cells(m(), precise ? 2 * m() : m()), "the Gram matrix of ", m(), " terms");
  gram = Planes(m(), m(), precise);
  for (Index j = 0; j < m(); ++j) {
    for (Index i = 0; i <= j; ++i) {
      gram.set(i, j, sums.xx(i, j));
      gram.set(j, i, sums.xx(i, j));
    }
  }
  xy_ = sums.xy.template cast<Dd>();
  yy_ = sums.yy.template cast<Dd>();
}

// What Problem::prepare finds from whole sums.
void Loss::describe_columns(const VecD& centred_norms) {
  const Index k = rows_->k();
  const VecD offsets =
      moments.mean.cast<double>().cwiseQuotient(moments.unit) * std::sqrt(moments.weight.hi);
  const VecD sizes = centred_norms.binaryExpr(offsets, &hypotenuse);
  has_constant = (centred_norms.head(m()).array() == 0 && offsets.head(m()).array() != 0).any();
  moments.target_spread = centred_norms.tail(k).cwiseProduct(moments.unit.tail(k));
  if (!posed.problem.intercept) moments.mean.setZero();
  norm = posed.problem.intercept ? centred_norms : sizes;
  spread = norm;
  // Features that are evaluated, or cannot be shifted, are rounded before they are centred.
  const bool plain = rows_->features().plain();
  if (!plain || rows_->structured()) spread.head(m()) = sizes.head(m());
  moments.sensitivity = sizes.head(m());
  for (Index j = 0; j < m() && plain; ++j) {
    if (rows_->x().is_integer(j)) moments.sensitivity[j] = 0;
  }
  for (const Span span : posed.exact) moments.sensitivity.segment(span.first, span.count).setZero();
}

void Loss::include(const Indices& features) {
  const Index before = std::ssize(known);
  const Index count = before + std::ssize(features);
  if (count > gram.hi.cols()) {
    const Index room = std::min(m(), count + count / 4);
    require_memory(cells(room, extended() ? 4 * room : 2 * room), "the Gram matrix of ", count,
                   " active features");
    gram.grow(room, room);
  }
  for (const Index j : features) {
    place[j] = std::ssize(known);
    known.push_back(j);
  }
  const MatDd products =
      chosen_products(*rows_, moments, known, count - before, extended(), runtime);
  for (Index b = before; b < count; ++b) {
    for (Index a = 0; a <= b; ++a) {
      gram.set(a, b, products(a, b - before));
      gram.set(b, a, products(a, b - before));
    }
  }
}

void Loss::extend() {
  if (!partial_) return adopt(accumulate<Dd>(*rows_, rows_->all(), runtime));
  noise = kExtendedNoise;
  gram = Planes(0, 0, true);
  if (!known.empty()) include(std::exchange(known, {}));
}

ExpansionPoint Loss::expansion_at_zero(Index target) const {
  const double size = norm[m() + target];
  return {.point = VecDd::Zero(m()),
          .gradient = xy_.col(target),
          .rss = yy_[target],
          .mean_response = moments.mean[m() + target],
          .gradient_noise = noise * size * ErrorModel::discount(moments.count),
          .rss_noise = noise * size * size};
}

Residual Loss::residual_on(const Design& other, Index target, const MatDd& x, bool exact) const {
  Indices own = first_indices(m());
  own.resize(m() + x.cols(), m() + target);
  const Design design = other.with_targets(Indices(x.cols(), target));
  const RowCoordinates block(posed.problem, design, moments.mean(own), moments.unit(own));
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

ExpansionPoint Loss::measure(Index target, const VecDd& x, bool exact) {
  ++passes;
  const Residual residual = residual_on(*rows_, target, x, exact);
  const Dd mean = posed.problem.intercept ? residual.sum[0] / moments.weight : Dd();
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
