#include "inference/sandwich.hpp"

#include <algorithm>

#include "algebra/eigenvalues.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "inference/scores.hpp"
#include "results/covariance.hpp"

namespace gramfit::detail {
namespace {

// An eigenvalue is negative, and not a rounding error, below this part of the largest.
constexpr double kClearlyNegative = -1e-10;

// The correction for small samples, as fixest makes it.
double correction(const GaussianFit& fit, double count, double parameters) {
  if (fit.errors == Errors::hc0 || fit.errors == Errors::hc2 || fit.errors == Errors::hc3) return 1;
  if (fit.cluster_counts.empty()) return count / (count - parameters);
  const auto clusters = static_cast<double>(std::ranges::min(fit.cluster_counts));
  return (count - 1) / (count - parameters) * clusters / (clusters - 1);
}

MatD positive_root(const Eigenpairs& pairs) {
  return pairs.vectors * pairs.values.cwiseMax(0.0).cwiseSqrt().asDiagonal();
}

// Whether a matrix is indefinite does not depend on its coordinates, but its repair does. The
// convention is that of the raw coefficients, which are `to_raw` times the whitened ones.
MatD repaired_root(const MatD& meat, const MatD& to_raw, Runtime& runtime) {
  const MatD raw = positive_root(
      eigenpairs(product(product(to_raw, meat, runtime), to_raw.transpose(), runtime), runtime));
  const MatDd wide = to_raw.cast<Dd>();
  const MatDd normal = orthonormalise(wide, runtime).root;
  const MatDd basis = product(wide, normal, runtime);
  const MatD root =
      product(normal, product(basis.transpose(), MatDd(raw.cast<Dd>()), runtime), runtime)
          .cast<double>();
  return positive_root(eigenpairs(product(root, root.transpose(), runtime), runtime));
}

Meat meat_of(const WhitenedRows& rows, const Design& design, const std::vector<Codes>& clusters,
             GaussianFit& fit, Runtime& runtime) {
  if (fit.errors == Errors::clustered) return clustered_meat(rows, design, clusters, runtime);
  if (fit.errors == Errors::newey_west) return serial_meat(rows, design, fit.lags, runtime);
  const int power = fit.errors == Errors::hc2 ? 1 : fit.errors == Errors::hc3 ? 2 : 0;
  return independent_meat(rows, design, power, fit.unit_leverages, runtime);
}

// The coefficients, and below them the intercept, from one target's whitened coordinates.
MatD whitened_to_raw(const GaussianFit& fit, const CovarianceRoot& classical, Index target) {
  const Covariance& stored = fit.covariance.value();
  const Index m = classical.m();
  const Index r = classical.width();
  const Index first = classical.first(target);
  MatD to_raw = MatD::Zero(m + 1, r + (fit.predictor.has_intercept ? 1 : 0));
  to_raw.topLeftCorner(m, r) =
      classical.root().middleCols(first, r) * classical.lengths().segment(first, r).asDiagonal();
  if (!fit.predictor.has_intercept) return to_raw;
  to_raw.row(m).head(r) =
      stored.intercept_along_root.empty()
          ? VecD(-(map(fit.predictor.centre).asDiagonal() * to_raw.topLeftCorner(m, r))
                      .colwise()
                      .sum())
          : VecD(map(stored.intercept_along_root).segment(first, r));
  to_raw(m, r) = 1 / std::sqrt(stored.total_weight);
  return to_raw;
}

std::vector<Codes> code_clusters(const std::vector<Source>& clusters, const Design& design,
                                 GaussianFit& fit, Runtime& runtime) {
  std::vector<Codes> codes;
  codes.reserve(clusters.size());
  for (const Source& each : clusters) {
    fit.cluster_counts.push_back(codes.emplace_back(each, design.weights(), runtime).count());
    if (codes.back().count() < 2)
      refuse(
          "the rows fitted make only 1 cluster; clustered errors need at least 2, so give finer "
          "ones, or use HC1");
  }
  return codes;
}

RowFunctions as_functions(const MatDd& values, bool extended) {
  return {to_matrix(values.cast<double>()), extended ? to_matrix(low_parts(values)) : Matrix()};
}

}  // namespace

void set_robust_covariance(Sample& sample, const Inference& inference,
                           const std::vector<Source>& clusters, const Fitted& fitted,
                           GaussianFit& fit) {
  Runtime& runtime = sample.runtime;
  const Design& design = *sample.rows(sample.features().about(fit.predictor.layout.origin));
  const Absorbed* absorbed = sample.absorbed(fit.predictor.layout);
  const std::vector<Codes> codes = code_clusters(clusters, design, fit, runtime);
  if (static_cast<double>(inference.lags) >= fitted.count)
    refuse("lags is ", inference.lags, " for ", fitted.count, " rows; it must be fewer");
  fit.errors = inference.errors;
  fit.lags = inference.lags;

  const CovarianceRoot classical(fit, runtime);
  const Index m = design.m();
  const Index k = design.k();
  const Index r = classical.width();
  const Index width = r + (fit.predictor.has_intercept ? 1 : 0);
  if (width == 0) return;
  const bool slopes_only = codes.size() == 2 && absorbed != nullptr;
  const Index judged = slopes_only ? r : width;
  const double nested = absorbed != nullptr ? sample.factors()->nested_df(codes) : 0.0;

  MatD raw(m + 1, width * k);
  MatDd along(m + 1, width * k);
  Matrix deviation(width, k);
  Bread bread;
  bool extended = false;
  // Targets that share a root share a pass.
  const Index together = fitted.shrinkage.empty() ? k : 1;
  for (Index first = 0; first < k; first += together) {
    const Design own = together == k ? design : design.with_targets({first});
    const WhitenedRows rows(fit, own, absorbed, first, fitted.small_residuals, runtime);
    const Meat meat = meat_of(rows, own, codes, fit, runtime);
    const MatD to_raw = whitened_to_raw(fit, classical, first);
    MatD roots = MatD::Zero(width, width * together);
    for (Index i = 0, t = first; i < together; ++i, ++t) {
      const double parameters = fitted.parameters[t];
      const double factor =
          parameters < fitted.count ? correction(fit, fitted.count, parameters - nested) : kNaN;
      map(deviation).col(t).setConstant(std::sqrt(factor) * rows.unit[i]);
      MatD middle = meat[i].topLeftCorner(judged, judged);
      if (!fitted.shrinkage.empty())
        middle.topLeftCorner(r, r) +=
            fitted.shrinkage[t] * (fit.noise_var[t] / std::pow(deviation(0, t), 2));
      if (judged == 0 || !middle.allFinite()) continue;
      const Eigenpairs pairs = eigenpairs(middle, runtime);
      const bool indefinite =
          codes.size() == 2 &&
          pairs.values.minCoeff() < kClearlyNegative * pairs.values.cwiseAbs().maxCoeff();
      fit.repaired = fit.repaired || indefinite;
      roots.block(0, i * width, judged, judged) =
          indefinite ? repaired_root(middle, to_raw.topLeftCorner(slopes_only ? m : m + 1, judged),
                                     runtime)
                     : positive_root(pairs);
    }
    raw.middleCols(first * width, roots.cols()) = product(to_raw, roots, runtime);
    along.middleCols(first * width, roots.cols()) =
        product(rows.functions, MatDd(roots.cast<Dd>()), runtime);
    extended = rows.extended;
    if (fitted.shrinkage.empty())
      bread = {to_matrix(to_raw.topLeftCorner(m, r)), as_functions(rows.functions, extended)};
  }

  Covariance& stored = fit.covariance.value();
  stored.bread = std::move(bread);
  stored.span.reset();
  stored.root = to_matrix(raw.topRows(m));
  stored.deviation = std::move(deviation);
  stored.along_root = as_functions(along, extended);
  stored.intercept_along_root = to_vector(raw.row(m).transpose());
  stored.whitened = width;
  stored.intercept_defined = stored.intercept_defined && !slopes_only;
}

}  // namespace gramfit::detail
