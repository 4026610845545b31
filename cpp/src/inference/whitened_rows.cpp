#include "inference/whitened_rows.hpp"

#include "results/covariance.hpp"

namespace gramfit::detail {
namespace {

// Where the residuals are a smaller part of the target's variance, double would cost them digits.
constexpr double kSmallResiduals = 1e-10;

MatDd whitening_of(const LeastSquaresFit& fit, Runtime& runtime) {
  if (require_covariance(fit).bread)
    return values_of(fit, fit.covariance->bread->whitening,
                     fit.covariance->bread->whitening.high.cols());
  const CovarianceRoot covariance(fit, runtime);
  const Index r = covariance.root().cols();
  MatDd functions = MatDd::Zero(fit.coef.rows() + 1, r + (fit.predictor.has_intercept ? 1 : 0));
  functions.leftCols(r) =
      scale_rows(covariance.lengths(), root_functions(fit, covariance).transpose()).transpose();
  if (fit.predictor.has_intercept)
    functions(fit.coef.rows(), r) = 1 / std::sqrt(fit.covariance->total_weight);
  return functions;
}

}  // namespace

MatD classical_root(const LeastSquaresFit& fit, Runtime& runtime) {
  const CovarianceRoot covariance(fit, runtime);
  if (!fit.covariance->bread) return covariance.root() * covariance.lengths().asDiagonal();
  if (fit.covariance->bread->root.rows() != fit.coef.rows())
    refuse(
        "the fit's inner state does not suit its coefficients; use a fit as an estimator returned "
        "it");
  return map(fit.covariance->bread->root);
}

WhitenedRows::WhitenedRows(const LeastSquaresFit& fit, const Design& design, Runtime& runtime)
    : functions(whitening_of(fit, runtime)),
      unit(design.k()),
      extended(fit.covariance->along_root.low.size() > 0 ||
               fit.predictor.predictions.low.size() > 0 ||
               (design.absorbed() != nullptr && design.absorbed()->cancels) ||
               (1 - map(fit.r2).array() < kSmallResiduals).any()),
      design_(design),
      standard_{VecD(design.m() + design.k()), {}},
      constant_square_(
          fit.predictor.has_intercept ? std::pow(functions(design.m(), width() - 1).hi, 2) : 0.0) {
  const Index m = design.m();
  const Index k = design.k();
  standard_.shift << map(fit.predictor.centre), map(fit.predictor.mean_response);
  standard_.shift = design.shift_near(standard_.shift);
  MatDd fitted = MatDd::Zero(m + 1, k);
  if (fit.predictor.predictions.high.size() > 0) {
    fitted = values_of(fit, fit.predictor.predictions, k);
    fitted.row(m) -= map(fit.predictor.mean_response).transpose().cast<Dd>();
  } else {
    fitted.topRows(m) = map(fit.coef).cast<Dd>();
  }
  for (Index t = 0; t < k; ++t)
    unit[t] = nearest_power(fit.covariance->deviation.rows() > 0 ? fit.covariance->deviation(0, t)
                                                                 : std::sqrt(fit.noise_var[t]));
  whiten_.emplace(multiplier_of(fit, design, functions, extended));
  predict_.emplace(multiplier_of(fit, design, fitted, extended));
}

WhitenedRows::Values WhitenedRows::operator()(Rows rows, Block& block, Scratch& scratch) const {
  design_.pack(rows, standard_, extended, block);
  const Columns residuals = (*predict_)(block, scratch.fitted);
  for (Index t = 0; t < design_.k(); ++t) {
    const Columns own = columns(residuals, t);
    auto values = Eigen::Map<VecD>(own.hi, own.rows);
    values = Eigen::Map<VecD>(block.target(t).hi, own.rows) - values;
    if (extended)
      values += Eigen::Map<VecD>(block.target(t).lo, own.rows) - Eigen::Map<VecD>(own.lo, own.rows);
    values *= 1 / unit[t];
  }
  return {
      (*whiten_)(block, scratch.whitened,
                 design_.ahead(design_.all().slice(rows.first + rows.count, rows.count), block)),
      residuals};
}

VecD WhitenedRows::leverages(Rows rows, const Block& block, const Values& values) const {
  VecD result = row_norms(values_of(values.whitened).topRows(rows.count)).cwiseAbs2();
  const Absorbed* absorbed = design_.absorbed();
  // The effect of a row's level takes the place of the intercept.
  for (Index i = 0; i < rows.count && absorbed != nullptr; ++i) {
    const double level =
        absorbed->level_weights[0][std::max(0, absorbed->factors[0].of_row[rows[i]])];
    result[i] += std::pow(block.root_weights().hi[i], 2) * (1 / level - constant_square_);
  }
  return result;
}

}  // namespace gramfit::detail
