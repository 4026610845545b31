// Tests and intervals.
#include <cmath>
#include <gramfit/fits.hpp>

#include "algebra/dense.hpp"
#include "results/distributions.hpp"

namespace gramfit {
namespace {

using detail::critical_value;
using detail::kInfinity;
using detail::map;
using detail::two_sided;

Interval around(const Matrix& centre, const Matrix& deviation, double factor) {
  return {detail::to_matrix(map(centre) - factor * map(deviation)),
          detail::to_matrix(map(centre) + factor * map(deviation))};
}

}  // namespace

double detail::band_factor(const GaussianFit& fit, double level, Index target) {
  return critical_value(level,
                        target < std::ssize(fit.df_bands) ? fit.df_bands[target] : kInfinity);
}

Matrix LeastSquaresFit::pvalues(const Options& options) const {
  Matrix result = standard_error(options);
  map(result) = map(coef).binaryExpr(
      map(result), [&](double w, double error) { return two_sided(w / error, df_tests()); });
  return result;
}

std::vector<double> LeastSquaresFit::intercept_pvalue(const Options& options) const {
  std::vector<double> result = intercept_standard_error(options);
  for (std::size_t k = 0; k < result.size(); ++k)
    result[k] = two_sided(intercept[k] / result[k], df_tests());
  return result;
}

Interval LeastSquaresFit::conf_int(double level, const Options& options) const {
  return around(coef, standard_error(options), critical_value(level, df_tests()));
}

Interval detail::intercept_conf_int(const LeastSquaresFit& fit, double level,
                                    const Options& options) {
  const std::vector<double> errors = fit.intercept_standard_error(options);
  return around(to_matrix(map(fit.intercept).transpose()), to_matrix(map(errors).transpose()),
                critical_value(level, fit.df_tests()));
}

Interval GaussianFit::predict_interval(const Data& x, double level, Band band,
                                       const Options& options) const {
  Matrix deviation = predict_std(x, band, options);
  for (Index t = 0; t < deviation.cols(); ++t)
    map(deviation).col(t) *= detail::band_factor(*this, level, t);
  return around(predict(x, options), deviation, 1);
}

}  // namespace gramfit
