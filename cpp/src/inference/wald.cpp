// Tests of several coefficients at once, and what else follows from a least-squares covariance.
#include <algorithm>
#include <set>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "algebra/pivoted_qr.hpp"
#include "basis/implied.hpp"
#include "inference/whitened_rows.hpp"
#include "results/covariance.hpp"
#include "results/distributions.hpp"

namespace gramfit {
namespace detail {
namespace {

// A restriction that adds less than the root of this to the others repeats them.
constexpr double kRepeatedRestriction = 1e-24;
// The same for null vectors, which may have come from sums in double.
constexpr double kRepeatedDirection = 1e-18;
// The same for a robust covariance, whose root comes from eigenvalues in double.
constexpr double kSingularSandwich = 1e-14;

// Beyond this, the rounding of the root leaves a statistic too few digits to be given.
constexpr double kMostTestCondition = 1e9;
// Up to here 1 − R² has the digits for an F statistic. Beyond, Wald's form has them, if it is
// cheap.
constexpr double kNearlyPerfect = 1 - 1e-6;
constexpr Index kMostPerfectFeatures = 512;

// The factor of rows·rowsᵀ, with each row judged against `norms`.
PivotedCholesky factor_rows(const MatD& rows, const VecD& norms, double noise, Runtime& runtime) {
  const VecD scale = norms.unaryExpr(&nearest_power).cwiseInverse();
  const MatDd even = (scale.asDiagonal() * rows).cast<Dd>();
  PivotedCholesky factor = pivoted_cholesky(product(even, even.transpose(), runtime),
                                            {{}, VecD::Ones(rows.rows()), noise}, {}, runtime);
  factor.root = scale_rows(scale, std::move(factor.root));
  return factor;
}

VecD safe_row_norms(const MatD& rows) {
  VecD norms(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) norms[i] = safe_norm(rows.row(i));
  return norms;
}

bool exceeds_clusters(const LeastSquaresFit& fit, const FTest& test) {
  return !fit.cluster_counts.empty() && test.df_tested > test.df_resid;
}

FTest wald_as_stored(const LeastSquaresFit& fit, const MatD& restrictions, const VecD& values,
                     const Indices& involved, bool determined, Runtime& runtime) {
  const CovarianceRoot covariance(fit, runtime);
  const MatD root = classical_root(fit, runtime);
  const VecD bounds = product(MatD(restrictions.cwiseAbs()), safe_row_norms(root), runtime);
  const Indices kept =
      factor_rows(product(restrictions, root, runtime), bounds, kRepeatedRestriction, runtime)
          .pivots;
  const MatD rows = restrictions(kept, Eigen::seqN(0, restrictions.cols()));
  const std::vector<double> unknown(covariance.k(), kNaN);
  FTest test{unknown, unknown, static_cast<double>(kept.size()), fit.df_tests()};
  if (!determined || kept.empty() || exceeds_clusters(fit, test)) return test;
  const MatD gaps = product(rows, map(fit.coef), runtime).colwise() - VecD(values(kept));
  for (Index t = 0; t < covariance.k(); ++t) {
    const MatD sources = covariance.to_sources(rows, t);
    if (!sources.allFinite() ||
        std::ranges::any_of(involved, [&](Index j) { return covariance.unknown(j, t); }))
      continue;
    const MatDd whiten =
        factor_rows(sources, safe_row_norms(sources),
                    fit.errors == Errors::classical ? kExtendedNoise : kSingularSandwich, runtime)
            .root;
    const double condition = (safe_row_norms(sources).asDiagonal() * whiten.cast<double>()).norm();
    if (whiten.cols() == rows.rows() && condition < kMostTestCondition) {
      test.statistic[t] = product(whiten.transpose(), VecDd(gaps.col(t).cast<Dd>()), runtime)
                              .cast<double>()
                              .squaredNorm() /
                          test.df_tested;
    } else if (sources.isZero(0) && !gaps.col(t).isZero(0)) {
      test.statistic[t] = kInfinity;
    }
    test.pvalue[t] = f_tail(test.statistic[t], test.df_tested, test.df_resid);
  }
  return test;
}

// Far from 0, the raw coefficients of a polynomial are correlated to more digits than their root
// has. So the test is restated for the coefficients about the origin, in rows that are far from
// parallel.
FTest wald(const LeastSquaresFit& fit, const MatD& restrictions, const VecD& values,
           bool determined, Runtime& runtime) {
  const Features features(fit.predictor.layout);
  Indices involved = first_indices(restrictions.cols());
  std::erase_if(involved, [&](Index j) { return restrictions.col(j).isZero(0); });
  if (features.raw() || !fit.predictor.has_intercept || restrictions.rows() == 0)
    return wald_as_stored(fit, restrictions, values, involved, determined, runtime);
  const Index m = features.count();
  const auto slopes = [&](const RowFunctions& functions) {
    return to_matrix(values_of(fit, functions, functions.high.cols()).topRows(m).cast<double>());
  };
  LeastSquaresFit moved = fit;
  moved.coef = slopes(fit.predictor.predictions);
  moved.covariance->root = slopes(fit.covariance->along_root);
  if (fit.covariance->bread)
    moved.covariance->bread->root = slopes(fit.covariance->bread->whitening);
  const VecD size = safe_row_norms(classical_root(moved, runtime)).unaryExpr(&nearest_power);
  const MatDd rows = scale_rows(size, transposed_times(features.about({}).map_to(features).matrix,
                                                       restrictions.transpose().cast<Dd>()));
  const PivotedQr reduced = pivoted_qr(rows.transpose(), {}, runtime, values.cast<Dd>());
  const Index rank = reduced.lengths.size();
  return wald_as_stored(
      moved, reduced.inverse_basis.topRows(rank).cast<double>() * size.cwiseInverse().asDiagonal(),
      reduced.carried.topRows(rank).cast<double>().cwiseQuotient(reduced.lengths.cast<double>()),
      involved, determined, runtime);
}

// That the coefficients of a span are 0, but along directions in which the rest can stand in for
// them.
FTest span_test(const LeastSquaresFit& fit, Span span, const MatD& replaceable, bool determined,
                Runtime& runtime) {
  require_memory(8 * cells(span.count, fit.coef.rows()), "a test of ", span.count, " coefficients");
  const MatDd own = replaceable.cast<Dd>();
  const MatD across = pivoted_cholesky(product(own, own.transpose(), runtime),
                                       {{}, {}, kRepeatedDirection}, {}, runtime)
                          .null.cast<double>();
  MatD restrictions = MatD::Zero(across.cols(), fit.coef.rows());
  restrictions.middleCols(span.first, span.count) = across.transpose();
  return wald(fit, restrictions, VecD::Zero(across.cols()), determined, runtime);
}

// All null vectors, as raw coefficients: those that the terms imply, and those that the data leave
// open. It is empty unless there are some of the second kind, and they are known.
MatD open_directions(const LeastSquaresFit& fit, const Features& features, const MatD& implied) {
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

bool is_contained(const Features::Part& part, const Features::Part& other) {
  const auto is_product = [](const Features::Part& each) {
    return each.terms[0].term->is_product();
  };
  const auto inputs_of = [](const Features::Part& each) {
    return std::set<Index>(each.terms[0].inputs.begin(), each.terms[0].inputs.end());
  };
  if (!is_product(other)) return false;
  const std::set<Index> inner = inputs_of(part);
  const std::set<Index> outer = inputs_of(other);
  return !inner.empty() && std::ranges::includes(outer, inner) &&
         (!is_product(part) || inner != outer);
}

}  // namespace
}  // namespace detail

using namespace detail;

double LeastSquaresFit::df_tests() const {
  return cluster_counts.empty() ? df_resid
                                : static_cast<double>(std::ranges::min(cluster_counts) - 1);
}

std::vector<double> LeastSquaresFit::adjusted_r2() const {
  const double total =
      df_resid + absorbed_df + static_cast<double>(report.rank) - (constant.empty() ? 0 : 1);
  return to_vector((1 - (1 - map(r2).array()) * (df_resid > 0 ? total / df_resid : kNaN)).matrix());
}

// ΦᵀΦ is the pseudo-inverse of root·rootᵀ, and each factor is the product of their two diagonals.
std::vector<double> LeastSquaresFit::vif(const Options& options) const {
  require_covariance(*this);
  Runtime runtime = runtime_for(*this, options);
  MatD root = classical_root(*this, runtime);
  const MatD implied = implied_null(Features(predictor.layout), predictor.has_intercept);
  if (root.cols() == root.rows())
    root = safe_row_norms(root).unaryExpr(&nearest_power).cwiseInverse().asDiagonal() * root;
  const MatDd wide = root.cast<Dd>();
  const MatDd normal = orthonormalise(wide, runtime).root;
  const MatD dual =
      product(product(wide, normal, runtime), normal.transpose(), runtime).cast<double>();
  std::vector<double> result =
      to_vector(safe_row_norms(root).cwiseProduct(safe_row_norms(dual)).cwiseAbs2());
  for (Index j = 0; j < root.rows(); ++j) {
    if ((implied.size() > 0 && !implied.row(j).isZero(0)) ||
        std::ranges::binary_search(report.dependent, j))
      result[j] = kInfinity;
  }
  return result;
}

FTest LeastSquaresFit::test(const View& restrictions, const std::vector<double>& values,
                            const Options& options) const {
  require_covariance(*this);
  Runtime runtime = runtime_for(*this, options);
  const MatD rows = Source(restrictions, "the restrictions").read_all();
  if (rows.rows() == 0 || rows.cols() != coef.rows() || rows.isZero(0))
    refuse("the restrictions have shape (", rows.rows(), ", ", rows.cols(),
           "); give at least one row that is not zero, with ", coef.rows(), " columns");
  if ((!values.empty() && std::ssize(values) != rows.rows()) || !map(values).allFinite())
    refuse("value has ", values.size(), " entries for ", rows.rows(),
           " restrictions; give a finite one for each");
  const bool determined = std::ranges::all_of(report.dependent, [&](Index j) {
    return j >= 0 && j < rows.cols() && rows.col(j).isZero(0);
  });
  FTest result =
      wald(*this, rows, values.empty() ? VecD(VecD::Zero(rows.rows())) : VecD(map(values)),
           determined, runtime);
  if (exceeds_clusters(*this, result))
    refuse("the test has ", result.df_tested, " restrictions, and ", result.df_resid + 1,
           " clusters support only ", result.df_resid, "; test fewer at once");
  return result;
}

FTest LeastSquaresFit::overall_test(const Options& options) const {
  require_covariance(*this);
  const std::vector<double>& shares = within_r2.empty() ? r2 : within_r2;
  FTest result{{}, {}, static_cast<double>(report.rank - (constant.empty() ? 0 : 1)), df_resid};
  const bool by_shares =
      coef.rows() > kMostPerfectFeatures || (map(shares).array() < kNearlyPerfect).all();
  const bool defined = result.df_tested > 0 && df_resid > 0;
  if (!defined || (errors == Errors::classical && by_shares)) {
    for (const double share : shares) {
      result.statistic.push_back(
          defined ? std::max(0.0, share) / (1 - share) * df_resid / result.df_tested : kNaN);
      result.pvalue.push_back(f_tail(result.statistic.back(), result.df_tested, df_resid));
    }
    return result;
  }
  Runtime runtime = runtime_for(*this, options);
  const Index m = coef.rows();
  return span_test(*this, {0, m}, std::ssize(constant) == m ? MatD(map(constant)) : MatD(m, 0),
                   true, runtime);
}

std::vector<TermTest> LeastSquaresFit::anova(const Options& options) const {
  require_covariance(*this);
  Runtime runtime = runtime_for(*this, options);
  const Features features(predictor.layout);
  if (features.count() != coef.rows())
    refuse("the fit's coefficients do not suit its basis; use a fit as an estimator returned it");
  const MatD implied = implied_null(features, predictor.has_intercept);
  const MatD open = open_directions(*this, features, implied);
  const std::vector<Features::Part> parts = features.parts();
  std::vector<TermTest> tests;
  for (const Features::Part& part : parts) {
    if (std::ranges::any_of(parts,
                            [&](const Features::Part& other) { return is_contained(part, other); }))
      continue;
    const auto [first, width] = part.span;
    const auto next = std::ranges::lower_bound(report.dependent, first);
    const bool determined = next == report.dependent.end() || *next >= first + width;
    const MatD& replaceable = determined ? implied : open;
    tests.push_back({&part - parts.data(),
                     span_test(*this, part.span,
                               replaceable.size() > 0 ? MatD(replaceable.middleRows(first, width))
                                                      : MatD(width, 0),
                               determined || open.size() > 0, runtime)});
  }
  return tests;
}

}  // namespace gramfit
