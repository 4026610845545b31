#include "equations/solution.hpp"

namespace gramfit::detail {

Solution::Solution(const Features& features, Index targets, bool has_intercept)
    : layout(features.layout()),
      intercept(has_intercept),
      coef(features.count(), targets),
      mean_response(targets),
      residual_norm(targets) {}

void Solution::set_coef(const MatDd& values) {
  coef = to_matrix(values.cast<double>());
  coef_low = to_matrix(low_parts(values));
}

void Solution::impose(Constraints constraints, Runtime& runtime) {
  if (constraints.directions.cols() == 0) return;
  MatDd values = precise_coef();
  constraints.impose(values, true, runtime);
  set_coef(values);
  if (covariance)
    constraints.impose(
        covariance->root,
        covariance->needs_low_parts || !coordinates.raw() || report.precision == "extended",
        runtime);
  if (!coordinates.raw() && Features(layout).has_moved_product())
    raw_constraints = std::move(constraints);
}

void Solution::recentre(const VecDd& mean) {
  for (Index j = 0; j < coef.rows(); ++j) {
    const Dd gap = mean[j] - moments.mean[j];
    for (Index k = 0; k < coef.cols() && gap.hi != 0; ++k) mean_response[k] += gap * coef(j, k);
  }
  moments.mean = mean;
}

void Solution::add_dependent(const Indices& columns) {
  Indices both;
  std::ranges::set_union(report.dependent, columns, std::back_inserter(both));
  report.dependent = std::move(both);
}

void set_path_row(const Coordinates& coordinates, const MatDd& coef, const VecDd& mean_response,
                  const VecDd& mean, Index l, Path& path) {
  Eigen::Map<RowMajor>(path.coefs.data() + l * coef.size(), coef.rows(), coef.cols()) =
      coordinates.to_raw(coef).cast<double>();
  map(path.intercepts).row(l) = coordinates.intercepts(coef, mean_response, mean).cast<double>();
}

PathRecipe recipe_of(Path path) {
  return [kept = std::make_shared<const Path>(std::move(path))](const Options&) { return *kept; };
}

}  // namespace gramfit::detail
