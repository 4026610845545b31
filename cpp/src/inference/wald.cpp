#include "inference/wald.hpp"

#include <algorithm>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "algebra/pivoted_qr.hpp"
#include "basis/implied.hpp"
#include "inference/whitened_rows.hpp"
#include "results/distributions.hpp"

namespace gramfit::detail {
namespace {

// A restriction that adds less than the root of this to the others repeats them.
constexpr double kRepeatedRestriction = 1e-24;
// The same for null vectors, which may have come from sums in double.
constexpr double kRepeatedDirection = 1e-18;
// The same for a robust covariance, whose root comes from eigenvalues in double.
constexpr double kSingularSandwich = 1e-14;

// Beyond this, the rounding of the root leaves a statistic too few digits to be given.
constexpr double kMostTestCondition = 1e9;

// The factor of rows·rowsᵀ, with each row judged against `norms`.
PivotedCholesky factor_rows(const MatD& rows, const VecD& norms, double noise, Runtime& runtime) {
  const VecD scale = norms.unaryExpr(&nearest_power).cwiseInverse();
  const MatDd even = (scale.asDiagonal() * rows).cast<Dd>();
  PivotedCholesky factor = pivoted_cholesky(product(even, even.transpose(), runtime),
                                            {{}, VecD::Ones(rows.rows()), noise}, {}, runtime);
  factor.root = scale_rows(scale, std::move(factor.root));
  return factor;
}

// Far from 0, the raw coefficients of a polynomial are correlated to more digits than their root
// has. So tests are restated for the coefficients about the origin.
std::optional<GaussianFit> about_origin(const GaussianFit& fit, const Features& features) {
  if (features.raw() && map(fit.coef).hasNaN()) {
    // What separation left open is NaN, but its estimable combinations can still be tested.
    GaussianFit finite = fit;
    finite.coef = to_matrix(prediction_functions(fit).topRows(fit.coef.rows()).cast<double>());
    return finite;
  }
  if (features.raw() || !fit.predictor.has_intercept) return std::nullopt;
  const auto slopes = [&](const RowFunctions& functions) {
    return to_matrix(
        values_of(fit, functions, functions.high.cols()).topRows(features.count()).cast<double>());
  };
  GaussianFit moved = fit;
  Covariance& covariance = moved.covariance.value();
  moved.coef = slopes(fit.predictor.predictions);
  covariance.root = slopes(covariance.along_root);
  if (covariance.bread && covariance.bread->whitening.high.size() > 0)
    covariance.bread->root = slopes(covariance.bread->whitening);
  return moved;
}

// All null vectors, as raw coefficients: those that the terms imply, and those that the data leave
// open. It is empty unless there are some of the second kind, and they are known.
MatD open_directions(const GaussianFit& fit, const Features& features, const MatD& implied) {
  const std::optional<NullDirections>& null = fit.covariance->null;
  if (!null || fit.covariance->span) return {};
  const Index m = features.count();
  MatDd found = values_of(fit, null->along, std::ssize(null->tolerance)).topRows(m);
  if (!features.raw()) found = times(features.about({}).map_to(features).matrix, found);
  MatD all = MatD::Zero(m, found.cols() + implied.cols());
  for (Index c = 0; c < found.cols(); ++c)
    all.col(c) = found.col(c).cast<double>().stableNormalized();
  if (implied.size() > 0) all.rightCols(implied.cols()) = implied;
  return all;
}

Indices nonzero_columns(const MatD& matrix) {
  Indices found = first_indices(matrix.cols());
  std::erase_if(found, [&](Index j) { return matrix.col(j).isZero(0); });
  return found;
}

}  // namespace

VecD safe_row_norms(const MatD& rows) {
  VecD norms(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) norms[i] = safe_norm(rows.row(i));
  return norms;
}

WaldTests::WaldTests(const GaussianFit& fit, Span targets, Runtime& runtime)
    : fit_(fit),
      targets_(targets),
      runtime_(runtime),
      features_(fit.predictor.layout),
      moved_(about_origin(fit, features_)),
      stored_(moved_ ? *moved_ : fit),
      covariance_(stored_, runtime),
      root_(classical_root(stored_, runtime)),
      root_norms_(safe_row_norms(root_)) {
  if (features_.count() != fit.coef.rows() || std::ssize(fit.df_bands) != fit.coef.cols())
    refuse("the fit's coefficients do not suit its basis; use a fit as an estimator returned it");
  implied_ = implied_null(features_, fit.predictor.has_intercept);
  open_ = open_directions(fit, features_, implied_);
}

bool WaldTests::is_dependent(Span span) const {
  const auto next = std::ranges::lower_bound(fit_.report.dependent, span.first);
  return next != fit_.report.dependent.end() && *next < span.first + span.count;
}

MatD WaldTests::replaceable(Span span) const {
  const MatD& null = is_dependent(span) ? open_ : implied_;
  return null.size() > 0 ? MatD(null.middleRows(span.first, span.count)) : MatD(span.count, 0);
}

std::pair<MatD, MatD> WaldTests::whitened(Span span) const {
  const auto [first, count] = span;
  const MatD own = across(span, replaceable(span));
  const MatDd whiten =
      factor_rows(product(own, root_.middleRows(first, count), runtime_),
                  product(MatD(own.cwiseAbs()), root_norms_.segment(first, count), runtime_),
                  kRepeatedRestriction, runtime_)
          .root;
  const MatD rows = product(MatD(whiten.cast<double>().transpose()), own, runtime_);
  const Index q = rows.rows();
  MatD covariances(q * targets_.count, q);
  for (Index i = 0; i < targets_.count; ++i) {
    const Index t = targets_.first + i;
    const MatD sources = product(rows, covariance_.rows(first, count, t), runtime_);
    covariances.middleRows(i * q, q) = product(sources, sources.transpose(), runtime_);
    for (Index j = first; j < first + count; ++j) {
      if (covariance_.unknown(j, t)) covariances.middleRows(i * q, q).setConstant(kNaN);
    }
  }
  return {product(rows, map(stored_.coef).block(first, targets_.first, count, targets_.count),
                  runtime_),
          covariances};
}

FTest WaldTests::as_stored(const MatD& restrictions, const VecD& values, const Indices& involved,
                           bool determined) const {
  const Indices used = nonzero_columns(restrictions);
  const Index first = used.empty() ? 0 : used.front();
  const Index count = used.empty() ? 0 : used.back() + 1 - first;
  const MatD all = restrictions.middleCols(first, count);
  const VecD bounds = product(MatD(all.cwiseAbs()), root_norms_.segment(first, count), runtime_);
  const Indices kept = factor_rows(product(all, root_.middleRows(first, count), runtime_), bounds,
                                   kRepeatedRestriction, runtime_)
                           .pivots;
  const MatD rows = all(kept, Eigen::seqN(0, count));
  const std::vector<double> unknown(targets_.count, kNaN);
  FTest test{unknown, unknown, static_cast<double>(kept.size()), fit_.df_bands[targets_.first]};
  if (!determined || kept.empty() || exceeds_clusters(test)) return test;
  const MatD gaps =
      product(rows, map(stored_.coef).block(first, targets_.first, count, targets_.count), runtime_)
          .colwise() -
      VecD(values(kept));
  for (Index i = 0; i < targets_.count; ++i) {
    const Index t = targets_.first + i;
    const MatD sources = product(rows, covariance_.rows(first, count, t), runtime_);
    if (!sources.allFinite() ||
        std::ranges::any_of(involved, [&](Index j) { return covariance_.unknown(j, t); }))
      continue;
    const MatDd whiten =
        factor_rows(sources, safe_row_norms(sources),
                    fit_.errors == Errors::classical ? kExtendedNoise : kSingularSandwich, runtime_)
            .root;
    const double condition = (safe_row_norms(sources).asDiagonal() * whiten.cast<double>()).norm();
    if (whiten.cols() == rows.rows() && condition < kMostTestCondition) {
      test.statistic[i] = product(whiten.transpose(), VecDd(gaps.col(i).cast<Dd>()), runtime_)
                              .cast<double>()
                              .squaredNorm() /
                          test.df_tested;
    } else if (sources.isZero(0) && !gaps.col(i).isZero(0)) {
      test.statistic[i] = kInfinity;
    }
    test.pvalue[i] = f_tail(test.statistic[i], test.df_tested, test.df_resid);
  }
  return test;
}

// About an origin, the restrictions are first made far from parallel.
FTest WaldTests::test(const MatD& restrictions, const VecD& values, bool determined) const {
  const Indices involved = nonzero_columns(restrictions);
  if (!moved_ || restrictions.rows() == 0)
    return as_stored(restrictions, values, involved, determined);
  const VecD size = root_norms_.unaryExpr(&nearest_power);
  const MatDd rows = scale_rows(size, transposed_times(features_.about({}).map_to(features_).matrix,
                                                       restrictions.transpose().cast<Dd>()));
  const PivotedQr reduced = pivoted_qr(rows.transpose(), {}, runtime_, values.cast<Dd>());
  const Index rank = reduced.lengths.size();
  return as_stored(
      reduced.inverse_basis.topRows(rank).cast<double>() * size.cwiseInverse().asDiagonal(),
      reduced.carried.topRows(rank).cast<double>().cwiseQuotient(reduced.lengths.cast<double>()),
      involved, determined);
}

MatD WaldTests::across(Span span, const MatD& replaceable) const {
  require_memory(8 * cells(span.count, fit_.coef.rows()), "a test of ", span.count,
                 " coefficients");
  const MatDd own = replaceable.cast<Dd>();
  return pivoted_cholesky(product(own, own.transpose(), runtime_), {{}, {}, kRepeatedDirection}, {},
                          runtime_)
      .null.cast<double>()
      .transpose();
}

FTest WaldTests::test(Span span, const MatD& replaceable, bool determined) const {
  const MatD own = across(span, replaceable);
  MatD restrictions = MatD::Zero(own.rows(), fit_.coef.rows());
  restrictions.middleCols(span.first, span.count) = own;
  return test(restrictions, VecD::Zero(own.rows()), determined);
}

double WaldTests::quadratic_form(Span span, const MatD& replaceable) const {
  const MatD own = across(span, replaceable);
  const MatD each = covariance_.rows(span.first, span.count, targets_.first);
  if (!each.allFinite()) return kNaN;
  const VecD bounds = product(MatD(own.cwiseAbs()), safe_row_norms(each), runtime_);
  const MatDd whiten =
      factor_rows(product(own, each, runtime_), bounds, kSingularSandwich, runtime_).root;
  const VecD coef = map(stored_.coef).col(targets_.first).segment(span.first, span.count);
  return product(whiten.transpose(), MatDd(product(own, coef, runtime_).cast<Dd>()), runtime_)
      .cast<double>()
      .squaredNorm();
}

}  // namespace gramfit::detail
