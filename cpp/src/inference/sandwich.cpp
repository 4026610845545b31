#include "inference/sandwich.hpp"

#include <algorithm>

#include "algebra/eigenvalues.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "inference/scores.hpp"

namespace gramfit::detail {
namespace {

// An eigenvalue is negative, and not a rounding error, below this part of the largest.
constexpr double kClearlyNegative = -1e-10;

bool is_nested(const Codes& factor, const Codes& clusters) {
  for (std::size_t row = 0; row < factor.of_row.size(); ++row) {
    const std::int32_t level = factor.of_row[row];
    if (level >= 0 && clusters.of_row[row] != clusters.of_row[factor.first_rows[level]])
      return false;
  }
  return true;
}

// The correction for small samples, as fixest makes it.
double correction(const Design& design, const std::vector<Codes>& clusters,
                  const LeastSquaresFit& fit) {
  if (fit.errors == Errors::hc0 || fit.errors == Errors::hc2 || fit.errors == Errors::hc3) return 1;
  auto parameters = static_cast<double>(fit.report.rank + (fit.predictor.has_intercept ? 1 : 0));
  for (std::size_t f = 0; design.absorbed() != nullptr && f < design.absorbed()->factors.size();
       ++f) {
    const Codes& factor = design.absorbed()->factors[f];
    if (std::ranges::none_of(clusters, [&](const Codes& each) { return is_nested(factor, each); }))
      parameters += static_cast<double>(factor.count() - 1);
  }
  if (parameters >= fit.count) return kNaN;
  if (clusters.empty()) return fit.count / (fit.count - parameters);
  return (fit.count - 1) / (fit.count - parameters) * (fit.df_tests() + 1) / fit.df_tests();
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

}  // namespace

void set_robust_covariance(const Design& design, const Inference& inference,
                           const std::vector<Source>& clusters, LeastSquaresFit& fit,
                           Runtime& runtime) {
  std::vector<Codes> codes;
  codes.reserve(clusters.size());
  for (const Source& each : clusters) {
    fit.cluster_counts.push_back(codes.emplace_back(each, design.weights(), runtime).count());
    if (codes.back().count() < 2)
      refuse(
          "the rows fitted make only 1 cluster; clustered errors need at least 2, so give finer "
          "ones, or use HC1");
  }
  if (static_cast<double>(inference.lags) >= fit.count)
    refuse("lags is ", inference.lags, " for ", fit.count, " rows; it must be fewer");
  const WhitenedRows rows(fit, design, runtime);
  const MatD root = classical_root(fit, runtime);
  const Index m = design.m();
  const Index r = root.cols();
  const Index width = rows.width();
  fit.errors = inference.errors;
  fit.lags = inference.lags;
  if (width == 0) return;
  const int power = fit.errors == Errors::hc2 ? 1 : fit.errors == Errors::hc3 ? 2 : 0;
  Meat meat = fit.errors == Errors::clustered ? clustered_meat(rows, design, codes, runtime)
              : fit.errors == Errors::newey_west
                  ? serial_meat(rows, design, inference.lags, runtime)
                  : independent_meat(rows, design, power, fit.unit_leverages, runtime);

  // The coefficients, and below them the intercept, from the whitened coordinates.
  Covariance& stored = fit.covariance.value();
  MatD to_raw = MatD::Zero(m + 1, width);
  to_raw.topLeftCorner(m, r) = root;
  if (width > r) {
    to_raw.row(m).head(r) =
        stored.intercept_along_root.empty()
            ? VecD(-(map(fit.predictor.centre).asDiagonal() * root).colwise().sum())
            : VecD(map(stored.intercept_along_root));
    to_raw(m, r) = rows.functions(m, r).hi;
  }
  const bool slopes_only = codes.size() == 2 && design.absorbed() != nullptr;
  const Index judged = slopes_only ? r : width;
  const double scale = fit.df_resid > 0 ? std::sqrt(correction(design, codes, fit)) : kNaN;
  MatD roots = MatD::Zero(width, width * design.k());
  stored.deviation = Matrix(width, design.k());
  for (Index t = 0; t < design.k(); ++t) {
    map(stored.deviation).col(t).setConstant(scale * rows.unit[t]);
    if (judged == 0 || !meat[t].allFinite()) continue;
    const MatD own = meat[t].topLeftCorner(judged, judged);
    const Eigenpairs pairs = eigenpairs(own, runtime);
    const bool indefinite =
        codes.size() == 2 &&
        pairs.values.minCoeff() < kClearlyNegative * pairs.values.cwiseAbs().maxCoeff();
    fit.repaired = fit.repaired || indefinite;
    roots.block(0, t * width, judged, judged) =
        indefinite
            ? repaired_root(own, to_raw.topLeftCorner(slopes_only ? m : m + 1, judged), runtime)
            : positive_root(pairs);
  }
  const MatD raw = product(to_raw, roots, runtime);
  const MatDd along = product(rows.functions, MatDd(roots.cast<Dd>()), runtime);
  const auto as_functions = [&](const MatDd& values) {
    return RowFunctions{to_matrix(values.cast<double>()),
                        rows.extended ? to_matrix(low_parts(values)) : Matrix()};
  };
  stored.bread = {to_matrix(root), as_functions(rows.functions)};
  stored.root = to_matrix(raw.topRows(m));
  stored.along_root = as_functions(along);
  stored.intercept_along_root = to_vector(raw.row(m).transpose());
  stored.whitened = width;
  stored.intercept_defined = stored.intercept_defined && !slopes_only;
}

}  // namespace gramfit::detail
