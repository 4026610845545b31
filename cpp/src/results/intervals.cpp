// Tests and intervals.
#include <cmath>
#include <gramfit/fits.hpp>

#include "algebra/dense.hpp"
#include "results/distributions.hpp"
#include "results/response.hpp"

namespace gramfit {
namespace {

using detail::critical_value;
using detail::kInfinity;
using detail::map;
using detail::two_sided;

double df_of(const GaussianFit& fit, Index target) {
  return target < std::ssize(fit.df_bands) ? fit.df_bands[target] : kInfinity;
}

Interval around(const GaussianFit& fit, const Matrix& centre, Matrix deviation, double level) {
  for (Index t = 0; t < deviation.cols(); ++t)
    map(deviation).col(t) *= detail::band_factor(fit, level, t);
  return {detail::to_matrix(map(centre) - map(deviation)),
          detail::to_matrix(map(centre) + map(deviation))};
}

}  // namespace

double detail::band_factor(const GaussianFit& fit, double level, Index target) {
  return critical_value(level, df_of(fit, target));
}

Matrix GaussianFit::pvalues(const Options& options) const {
  Matrix result = standard_error(options);
  for (Index j = 0; j < result.rows(); ++j) {
    for (Index t = 0; t < result.cols(); ++t)
      result(j, t) = two_sided(coef(j, t) / result(j, t), df_of(*this, t));
  }
  return result;
}

std::vector<double> GaussianFit::intercept_pvalue(const Options& options) const {
  std::vector<double> result = intercept_standard_error(options);
  for (Index t = 0; t < std::ssize(result); ++t)
    result[t] = two_sided(intercept[t] / result[t], df_of(*this, t));
  return result;
}

Interval GaussianFit::conf_int(double level, const Options& options) const {
  return around(*this, coef, standard_error(options), level);
}

Interval detail::intercept_conf_int(const GaussianFit& fit, double level, const Options& options) {
  const std::vector<double> errors = fit.intercept_standard_error(options);
  return around(fit, to_matrix(map(fit.intercept).transpose()), to_matrix(map(errors).transpose()),
                level);
}

Interval GaussianFit::predict_interval(const Data& x, double level, Band band,
                                       const Options& options) const {
  Matrix deviation = predict_std(x, band, options);
  if (!predictor.response) return around(*this, predict(x, options), std::move(deviation), level);
  Interval ends =
      around(*this, detail::linear_predictor(*this, x, options), std::move(deviation), level);
  for (Matrix* end : {&ends.lower, &ends.upper})
    detail::to_means(*this, {end->data(), end->size()});
  return ends;
}

}  // namespace gramfit
