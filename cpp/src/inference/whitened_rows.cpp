#include "inference/whitened_rows.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "results/covariance.hpp"

namespace gramfit::detail {
namespace {

MatDd whitening_of(const GaussianFit& fit, Index target, Runtime& runtime) {
  if (const std::optional<Bread>& bread = require_covariance(fit).bread)
    return values_of(fit, bread->whitening, bread->whitening.high.cols());
  const CovarianceRoot covariance(fit, runtime);
  const Index r = covariance.width();
  MatDd functions = MatDd::Zero(fit.coef.rows() + 1, r + (fit.predictor.has_intercept ? 1 : 0));
  functions.leftCols(r) =
      scale_rows(covariance.lengths(), root_functions(fit, covariance).transpose())
          .transpose()
          .middleCols(covariance.first(target), r);
  if (fit.predictor.has_intercept)
    functions(fit.coef.rows(), r) =
        Dd(1.0) / square_root(Dd(fit.covariance->total_weight, fit.covariance->total_weight_low));
  return functions;
}

}  // namespace

MatD classical_root(const GaussianFit& fit, Runtime& runtime) {
  const CovarianceRoot covariance(fit, runtime);
  // A penalised fit keeps no bread.
  if (!fit.covariance->bread || fit.covariance->bread->whitening.high.size() == 0)
    return covariance.root() * covariance.lengths().asDiagonal();
  if (fit.covariance->bread->root.rows() != fit.coef.rows())
    refuse(
        "the fit's inner state does not suit its coefficients; use a fit as an estimator returned "
        "it");
  return map(fit.covariance->bread->root);
}

WhitenedRows::WhitenedRows(const GaussianFit& fit, const Design& design, const Absorbed* absorbed,
                           Span targets, bool precise, const Embedding* embedding, Runtime& runtime)
    : functions(whitening_of(fit, targets.first, runtime)),
      unit(targets.count),
      extended(precise || fit.covariance->along_root.low.size() > 0 ||
               fit.predictor.predictions.low.size() > 0 ||
               (absorbed != nullptr && absorbed->refined())),
      first_(targets.first),
      embedding_(embedding),
      centre_(design.m() + design.k()),
      observed_(first_indices(targets.count)),
      design_(design),
      absorbed_(absorbed),
      leverage_error_(fit.covariance->along_root.low.size() > 0 &&
                              (absorbed == nullptr || absorbed->refined())
                          ? kExtendedNoise
                          : 8 * kUnitRoundoff) {
  if (!fit.covariance->bread) leverage_error_ += fit.report.derived_error;
  const Index m = design.m();
  const auto [first, k] = targets;
  MatDd fitted = prediction_functions(fit).middleCols(first, k);
  if (embedding != nullptr) {
    centre_ = embedding->centre;
    observed_.assign(embedding->targets.begin() + first, embedding->targets.begin() + first + k);
    fitted = embedding->lifted(fitted, fit.predictor.centre, false, runtime) -
             embedding->target_parts.middleCols(first, k);
  } else {
    centre_ << map(fit.predictor.centre), map(fit.predictor.mean_response).segment(first, k);
  }
  standard_.shift = design.shift_near(centre_);
  for (Index t = 0; t < k; ++t) fitted(m, t) -= observed_[t] >= 0 ? centre_[m + observed_[t]] : 0.0;
  const Matrix& deviation = fit.covariance->deviation;
  for (Index t = 0; t < k; ++t)
    unit[t] = nearest_power(deviation.rows() > 0 ? deviation(0, first + t)
                                                 : std::sqrt(fit.noise_var[first + t]));
  whiten_.emplace(scoring(fit, functions, runtime));
  predict_.emplace(multiplier_of(centre_, design, fitted, extended));
}

BlockMultiplier WhitenedRows::scoring(const GaussianFit& fit, const MatDd& values,
                                      Runtime& runtime) const {
  return multiplier_of(centre_, design_,
                       embedding_ != nullptr
                           ? embedding_->lifted(values, fit.predictor.centre, true, runtime)
                           : values,
                       extended);
}

Columns WhitenedRows::residuals(Rows rows, Block& block, Scratch& scratch) const {
  design_.pack(rows, standard_, extended, block);
  const Columns result = (*predict_)(block, scratch.fitted);
  for (Index t = 0; t < k(); ++t) {
    const Columns own = columns(result, t);
    auto values = Eigen::Map<VecD>(own.hi, own.rows);
    if (observed_[t] < 0) {
      values *= -1 / unit[t];
      continue;
    }
    const Columns target = block.target(observed_[t]);
    values = Eigen::Map<VecD>(target.hi, own.rows) - values;
    if (extended)
      values += Eigen::Map<VecD>(target.lo, own.rows) - Eigen::Map<VecD>(own.lo, own.rows);
    values *= 1 / unit[t];
  }
  return result;
}

WhitenedRows::Values WhitenedRows::operator()(Rows rows, Block& block, Scratch& scratch) const {
  const Columns left = residuals(rows, block, scratch);
  const Ahead ahead =
      design_.ahead(design_.all().slice(rows.first + rows.count, rows.count), block);
  return {turned_ ? (*turned_)(block, scratch.turned) : (*whiten_)(block, scratch.whitened, ahead),
          left};
}

void WhitenedRows::turn(const GaussianFit& fit, const MatDd& matrix, Runtime& runtime) {
  turned_.emplace(scoring(fit, product(functions, matrix, runtime), runtime));
}

MatD WhitenedRows::leverages(Rows rows, const Block& block, const Values& values,
                             Scratch& scratch) const {
  const Columns q = turned_ ? (*whiten_)(block, scratch.whitened) : values.whitened;
  MatD result(rows.count, 2);
  const Columns roots = block.root_weights();
  // The effect of a row's level takes the place of the intercept.
  const auto own_effect = [&](Index i) {
    const Dd root(roots.hi[i], extended ? roots.lo[i] : 0.0);
    const Dd constant = functions(functions.rows() - 1, width() - 1);
    return root * root * (absorbed_->leverage_per_weight(rows[i]) - constant * constant);
  };
  if (!extended) {
    result.col(0) = row_norms(values_of(q).topRows(rows.count)).cwiseAbs2();
    for (Index i = 0; i < rows.count && absorbed_ != nullptr; ++i) result(i, 0) += own_effect(i).hi;
    result.col(1) = 1 - result.col(0).array();
  }
  for (Index i = 0; i < rows.count && extended; ++i) {
    Dd leverage = absorbed_ != nullptr ? own_effect(i) : Dd();
    for (Index j = 0; j < q.cols; ++j) {
      const Dd value(q.hi[j * q.stride + i], q.lo[j * q.stride + i]);
      leverage += value * value;
    }
    result.row(i) << leverage.hi, (Dd(1.0) - leverage).hi;
  }
  const double none = std::min(1e-10, 1e3 * leverage_error_);
  for (Index i = 0; i < rows.count; ++i) {
    if (result(i, 1) < none) result.row(i) << 1, 0;
  }
  return result;
}

}  // namespace gramfit::detail
