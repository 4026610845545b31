// What follows from the covariance of least squares.
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"
#include "inference/wald.hpp"
#include "inference/whitened_rows.hpp"
#include "results/distributions.hpp"

namespace gramfit {
namespace {

// Up to here 1 − R² has the digits for an F statistic. Beyond, Wald's form has them, if it is
// cheap.
constexpr double kNearlyPerfect = 1 - 1e-6;
constexpr Index kMostPerfectFeatures = 512;

}  // namespace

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

FTest GaussianFit::test(const View& restrictions, const std::vector<double>& values,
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
  const WaldTests wald(*this, runtime);
  FTest result = wald.test(rows, values.empty() ? VecD(VecD::Zero(rows.rows())) : VecD(map(values)),
                           determined);
  if (wald.exceeds_clusters(result))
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
  // R² gives F only where the fit maximises a likelihood, which one by instruments does not.
  const bool projects = errors == Errors::classical && !map(log_likelihood).hasNaN();
  if (!defined || (projects && by_shares)) {
    for (const double share : shares) {
      result.statistic.push_back(
          defined ? std::max(0.0, share) / (1 - share) * df_resid / result.df_tested : kNaN);
      result.pvalue.push_back(f_tail(result.statistic.back(), result.df_tested, df_resid));
    }
    return result;
  }
  Runtime runtime = runtime_for(*this, options);
  const Index m = coef.rows();
  return WaldTests(*this, runtime)
      .test(Span{0, m}, std::ssize(constant) == m ? MatD(map(constant)) : MatD(m, 0), true);
}

}  // namespace gramfit
