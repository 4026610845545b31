#include "io/fit_shapes.hpp"

#include "basis/features.hpp"
#include "fixed_effects/slopes.hpp"
#include "mixed/additive_fit.hpp"
#include "results/covariance.hpp"

namespace gramfit::detail {
namespace {

// Inputs that a basis ignores cost nothing to store, so only a limit keeps a false count small.
constexpr double kMostIgnoredInputs = 1 << 22;
// A product with a factor that has no columns stores nothing for those of its other factor.
constexpr double kSpareFeatures = 256;

struct Claims {
  double splines = 0;
  double features = 0;
  double inputs = 0;
};

void add_claims(const Value& value, Claims& claims) {
  if (const auto* list = std::get_if<List>(&value.data)) {
    for (const Value& item : *list) add_claims(item, claims);
  }
  const auto* record = std::get_if<Record>(&value.data);
  if (record == nullptr) return;
  const Archive given(value);
  const auto size = [](Index count) { return std::abs(static_cast<double>(count)); };
  claims.splines += size(given.get<std::optional<Index>>("k").value_or(0));
  claims.inputs =
      std::max(claims.inputs, size(given.get<std::optional<Index>>("inputs").value_or(0)));
  for (const Index width : given.get<std::optional<Indices>>("widths").value_or(Indices()))
    claims.features += size(width);
  // Columns are chosen term by term. Around a sum, each of its terms would get a copy.
  if (const Value* placed = given.find("basis");
      placed != nullptr && given.find("columns") != nullptr)
    require_field(Archive(*placed).find("parts") == nullptr, "basis");
  for (const Field& field : *record) add_claims(field.value, claims);
}

bool has_shape(const Matrix& matrix, Index rows, Index cols) {
  return matrix.rows() == rows && matrix.cols() == cols;
}

void require_shape(const Matrix& matrix, Index rows, Index cols, const char* name) {
  require_field(has_shape(matrix, rows, cols), name);
}
void require_none_or(const Matrix& matrix, Index rows, Index cols, const char* name) {
  require_field(has_shape(matrix, 0, 0) || has_shape(matrix, rows, cols), name);
}
void require_shape(const std::vector<double>& values, Index size, const char* name) {
  require_field(std::ssize(values) == size, name);
}
void require_none_or(const std::vector<double>& values, Index size, const char* name) {
  require_field(values.empty() || std::ssize(values) == size, name);
}

void require_rising(const Indices& values, Index bound, const char* name) {
  require_field(values.empty() || (std::ranges::is_sorted(values) && values.front() >= 0 &&
                                   values.back() < bound),
                name);
}

void require_functions(const RowFunctions& part, Index m, Index count, const char* name) {
  require_none_or(part.high, m + 1, count, name);
  require_none_or(part.low, part.high.rows(), part.high.cols(), name);
}

void require_levels(const std::vector<Level>& levels, const Matrix& rows, const char* name) {
  require_field(Levels(levels).size() == rows.rows(), name);
}

// Returns M.
Index require_common(const Predictor& predictor, const Report& report) {
  const Index m = Features(predictor.layout).count();
  require_field(predictor.layout.inputs > 0, "inputs");
  require_field(predictor.threads >= 0, "threads");
  require_field(report.rank >= 0 && report.rank <= m, "rank");
  require_rising(report.dependent, m, "dependent");
  return m;
}

void require_path(const Fit& fit, Index count, const Matrix& scores, const Matrix& path,
                  const Matrix& intercepts) {
  require_field(count > 0, "lams");
  require_shape(scores, count, fit.coef.cols(), "scores");
  require_shape(path, count, std::ssize(fit.coef), "path");
  require_shape(intercepts, count, fit.coef.cols(), "intercept_path");
}

void require_escape(const Fit& escape, const Fit& fit) {
  const auto inputs = [](const AbsorbedSlopes& slopes) { return slopes.effects.cols(); };
  require_field(
      fit.predictor.response && escape.escapes.empty() && escape.coef.cols() == 1 &&
          escape.predictor.layout.inputs == fit.predictor.layout.inputs &&
          escape.absorbed.size() == fit.absorbed.size() &&
          std::ranges::equal(escape.absorbed_slopes, fit.absorbed_slopes, {}, inputs, inputs),
      "escapes");
}

}  // namespace

// A spline has a coefficient and a centre. Any other feature has at least a bit in a mask.
void require_modest_bases(const Value& value, std::size_t bytes) {
  Claims claims;
  add_claims(value, claims);
  const auto size = static_cast<double>(bytes);
  require_field(claims.splines <= size / 4 + kSpareFeatures, "k");
  require_field(claims.features <= 8 * size + kSpareFeatures, "widths");
  require_field(claims.inputs <= std::max(kMostIgnoredInputs, 8 * size), "inputs");
}

void require_shapes(const AbsorbedFactor& factor) {
  require_field(factor.effects.size() > 0, "effects");
  require_levels(factor.levels, factor.effects, "effects");
  require_none_or(factor.effects_low, factor.effects.rows(), factor.effects.cols(), "effects_low");
}

void require_shapes(const AbsorbedSlopes& slopes) {
  require_field(slopes.effects.size() > 0, "effects");
  require_levels(slopes.levels, slopes.effects, "effects");
  require_shape(slopes.slopes, slopes.effects.rows(), slopes.effects.cols(), "slopes");
  require_none_or(slopes.effects_low, slopes.effects.rows(), slopes.effects.cols(), "effects_low");
}

void require_shapes(const ReducedForm& form) {
  require_shape(form.coef, form.coef.rows(), 2, "reduced_forms");
  require_shape(form.cov, 3 * form.coef.rows(), form.coef.rows(), "reduced_forms");
}

void require_shapes(const Fit& fit) {
  const Predictor& predictor = fit.predictor;
  const Index m = require_common(predictor, fit.report);
  const Index k = fit.coef.cols();
  require_field(k > 0 && fit.coef.rows() == m, "coef");
  require_shape(fit.intercept, k, "intercept");
  require_shape(fit.rss, k, "rss");
  require_field(fit.n_dropped >= 0, "n_dropped");
  require_shape(predictor.centre, m, "centre");
  require_shape(predictor.mean_response, k, "mean_response");
  require_none_or(predictor.effect_centre, m, "effect_centre");
  require_functions(predictor.predictions, m, k, "predictions");
  if (const std::optional<Response>& response = predictor.response) {
    require_field(k == 1 && response->family.power >= 1 && response->family.power <= 2 &&
                      (response->classes.empty() || Levels(response->classes).size() == 2),
                  "response");
  }
  for (const AbsorbedFactor& factor : fit.absorbed) {
    require_field(factor.effects.cols() == k, "effects");
    require_none_or(factor.components, factor.effects.rows(), std::ssize(fit.absorbed),
                    "components");
  }
  for (const AbsorbedSlopes& slopes : fit.absorbed_slopes) {
    const Index inputs = slopes.effects.cols() / k;
    require_field(inputs * k == slopes.effects.cols() && inputs <= kMostSlopeInputs, "effects");
    require_shape(slopes.recurrence, slopes.effects.rows(), Recurrence::width(inputs),
                  "recurrence");
    require_none_or(slopes.offset, k, "offset");
  }
  for (const Fit& escape : fit.escapes) require_escape(escape, fit);
}

void require_shapes(const RidgeFit& fit) {
  require_field(!fit.covariance, "covariance");
  require_shape(fit.lam, fit.coef.cols(), "lam");
}

void require_shapes(const RidgeCVFit& fit) {
  const Index count = std::ssize(fit.lams);
  require_shape(fit.effective_df, count, "effective_df");
  if (!fit.spectral_path) return require_path(fit, count, fit.scores, fit.path, fit.intercept_path);
  const SpectralPath& path = *fit.spectral_path;
  const Index r = path.directions.cols();
  require_shape(fit.scores, count, fit.coef.cols(), "scores");
  require_shape(path.directions, fit.coef.rows(), r, "directions");
  require_shape(path.filter, count, r, "filter");
  require_shape(path.loadings, r, fit.coef.cols(), "loadings");
  require_shape(path.means, fit.coef.rows() + fit.coef.cols(), "means");
}

void require_shapes(const LassoFit& fit) {
  require_field(!fit.covariance, "covariance");
  require_shape(fit.lam, fit.coef.cols(), "lam");
}

void require_shapes(const LassoCVFit& fit) {
  require_path(fit, std::ssize(fit.lams), fit.scores, fit.path, fit.intercept_path);
  require_field(
      fit.fold_scores.rows() == fit.scores.rows() && fit.fold_scores.cols() % fit.coef.cols() == 0,
      "fold_scores");
}

void require_shapes(const GaussianFit& fit) {
  const Index m = fit.coef.rows();
  const Index k = fit.coef.cols();
  require_shape(fit.noise_var, k, "noise_var");
  require_none_or(fit.df_bands, k, "df_bands");
  require_field(fit.lags >= 0, "lags");
  for (const Index count : fit.cluster_counts) require_field(count > 0, "cluster_counts");
  if (!fit.covariance) return;
  CovarianceRoot::check(fit);
  const Covariance& stored = *fit.covariance;
  require_field(!stored.span || stored.root.cols() <= stored.root.rows() + 1, "root");
  require_functions(stored.along_root, m, stored.root.cols(), "along_root");
  require_none_or(stored.unseen_deviation, stored.unseen_deviation.rows(), k, "unseen_deviation");
  if (stored.null)
    require_functions(stored.null->along, m, std::ssize(stored.null->tolerance), "null");
  if (stored.unknown)
    require_functions(stored.unknown->along, m, stored.unknown->along.high.cols(), "unknown");
  if (const std::optional<Bread>& bread = stored.bread) {
    require_functions(bread->whitening, m, bread->whitening.high.cols(), "bread");
    require_none_or(bread->root, m, bread->root.cols(), "bread");
  }
}

void require_shapes(const LeastSquaresFit& fit) {
  const Index k = fit.coef.cols();
  require_shape(fit.noise_var_ml, k, "noise_var_ml");
  require_shape(fit.r2, k, "r2");
  require_shape(fit.log_likelihood, k, "log_likelihood");
  require_shape(fit.aic, k, "aic");
  require_shape(fit.bic, k, "bic");
  require_none_or(fit.within_r2, k, "within_r2");
  require_none_or(fit.constant, fit.coef.rows(), "constant");
}

void require_shapes(const IvFit& fit) {
  const Index count = std::ssize(fit.first_stage);
  require_field(count > 0 && count <= fit.coef.rows(), "first_stage");
  for (const LeastSquaresFit& stage : fit.first_stage)
    require_field(stage.coef.cols() == 1 && !stage.predictor.response, "first_stage");
  require_shape(fit.first_stage_f, count, "first_stage_f");
  require_shape(fit.sargan.statistic, fit.coef.cols(), "sargan");
  require_shape(fit.sargan.pvalue, fit.coef.cols(), "sargan_pvalue");
  require_field(count > 1 || std::ssize(fit.reduced_forms) == fit.coef.cols(), "reduced_forms");
}

void require_shapes(const Posterior& fit) {
  require_field(fit.covariance.has_value(), "covariance");
  require_shape(fit.prior_var, fit.coef.cols(), "prior_var");
  require_shape(fit.lam, fit.coef.cols(), "lam");
  require_shape(fit.log_evidence, fit.coef.cols(), "log_evidence");
}

// Format 2 lacks the last three.
void require_shapes(const AdditiveFit& fit) {
  const Features features(fit.predictor.layout);
  const Index k = fit.coef.cols();
  const Index terms = std::ssize(features.parts());
  // A generalized linear model has these only if some term has a penalty.
  const Index own = fit.predictor.response && features.penalties() == 0 ? 0 : k;
  require_shape(fit.lams, features.penalties(), own, "lams");
  require_shape(fit.variances, features.penalties(), own, "variances");
  require_shape(fit.log_evidence, own, "log_evidence");
  require_shape(fit.term_edf, own > 0 ? terms : 0, own, "term_edf");
  require_shape(fit.edf, k, "edf");
  require_rising(fit.confounded, terms, "confounded");
  require_none_or(fit.r2, k, "r2");
  require_none_or(fit.aic, k, "aic");
  require_none_or(fit.term_shrinkage, terms, kShrunkColumns * k, "term_shrinkage");
}

void require_shapes(const GlmFit& fit) {
  require_field(fit.n_given >= 0, "n_given");
  require_rising(fit.separated, fit.n_given, "separated");
}

void require_shapes(const ManyFits& fits) {
  const Index m = require_common(fits.predictor, fits.report);
  const Index count = fits.intercept.rows();
  const Index k = fits.intercept.cols();
  require_field(
      k > 0 && cells(m, k) == static_cast<double>(fits.coef.cols()) && fits.coef.rows() == count,
      "coef");
  require_shape(fits.intercept_low, count, k, "intercept_low");
  require_shape(fits.count, count, k, "count");
  require_shape(fits.rss, count, k, "rss");
  require_shape(fits.r2, count, k, "r2");
  require_none_or(fits.standard_error, count, m * k, "standard_error");
  require_shape(fits.intercept_standard_error, fits.standard_error.rows(),
                fits.standard_error.rows() > 0 ? k : fits.intercept_standard_error.cols(),
                "intercept_standard_error");
  require_none_or(fits.origins, count * k, Features(fits.predictor.layout).input_count(),
                  "origins");
  require_shape(fits.about_origin, fits.origins.rows(), fits.origins.rows() > 0 ? m + 2 : 0,
                "about_origin");
  require_rising(fits.references, std::ssize(fits.coef), "references");
}

void require_shapes(const RollingFits& fits) {
  require_field(fits.previous.empty() || std::ssize(fits.previous) == fits.coef.rows(), "previous");
  for (const Index row : fits.previous)
    require_field(row >= -1 && row < fits.coef.rows(), "previous");
}

void require_shapes(const GroupedFits& fits) {
  require_levels(fits.keys, fits.coef, "keys");
  require_field(fits.first_rows.empty() || fits.first_rows.size() == fits.keys.size(),
                "first_rows");
}

}  // namespace gramfit::detail
