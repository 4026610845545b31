#include "estimators/inference.hpp"

#include "algebra/multiply.hpp"
#include "basis/placement.hpp"
#include "design/model_frame.hpp"
#include "estimators/fitting.hpp"
#include "fixed_effects/absorb.hpp"
#include "gram/origin.hpp"
#include "inference/sandwich.hpp"
#include "inference/whitened_rows.hpp"

namespace gramfit {
namespace detail {
namespace {

std::vector<Source> key_columns(const std::vector<Data>& given, const char* role, const Data& x) {
  std::vector<Source> sources;
  sources.reserve(given.size());
  for (const Data& each : given) sources.push_back(key_column(each, role, x));
  return sources;
}

void check_inference(const Options& options) {
  const Inference& inference = options.inference;
  const std::size_t ways = inference.clusters.size();
  if (inference.errors == Errors::clustered ? ways < 1 || ways > 2 : ways > 0)
    refuse("there are ", ways,
           " columns of clusters; give one or two for clustered errors, and otherwise none");
  if (inference.lags < 0 || (inference.lags > 0 && inference.errors != Errors::newey_west))
    refuse("lags is ", inference.lags,
           "; it must not be negative, and is for Newey-West errors only");
  if (inference.absorb.size() > 1 &&
      (inference.errors == Errors::hc2 || inference.errors == Errors::hc3))
    refuse("HC2 and HC3 need leverages, which are not known with ", inference.absorb.size(),
           " absorbed factors; use HC1 or clusters");
  if (!inference.absorb.empty() && options.intercept == false)
    refuse(
        "absorbed effects include a constant, so the intercept cannot be left out; leave it at its "
        "default");
}

void present_effects(const Absorbed& absorbed, const std::vector<Source>& factors,
                     LeastSquaresFit& fit, Runtime& runtime) {
  const Index m = fit.coef.rows();
  const Index k = fit.coef.cols();
  // The effects are those on a block's columns, which may be taken about an origin.
  const MatD coef = fit.predictor.predictions.high.size() > 0
                        ? MatD(map(fit.predictor.predictions.high).topRows(m))
                        : MatD(map(fit.coef));
  for (std::size_t f = 0; f < factors.size(); ++f) {
    const RowMajor& effects = absorbed.effects[f];
    AbsorbedFactor& factor = fit.absorbed.emplace_back();
    factor.effects = to_matrix(effects.rightCols(k) - product(effects.leftCols(m), coef, runtime));
    factor.levels.reserve(effects.rows());
    for (const Index row : absorbed.factors[f].first_rows)
      factor.levels.push_back(level_of(factors[f], 0, factors[f].at(row, 0)));
  }
  fit.within_r2 = fit.r2;
  for (Index t = 0; t < k; ++t)
    fit.r2[t] = absorbed.spread[m + t] > 0
                    ? 1 - std::pow(std::sqrt(fit.rss[t]) / absorbed.spread[m + t], 2)
                    : kNaN;
  fit.report.error = std::max(fit.report.error, std::pow(absorbed.error * fit.report.condition, 2));
  fit.report.derived_error = std::max(fit.report.derived_error, absorbed.error);
}

}  // namespace

bool is_classical(const Inference& inference) {
  return inference.errors == Errors::classical && inference.absorb.empty() &&
         inference.clusters.empty() && inference.lags == 0;
}

LeastSquaresFit fit_with_inference(const Data& x, const Data& y, const Options& options) {
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  require_no_bounds(options);
  check_inference(options);
  const std::vector<Source> factors = key_columns(options.inference.absorb, "absorb", x);
  const std::vector<Source> clusters = key_columns(options.inference.clusters, "the clusters", x);
  Watch watch{std::nullopt, factors};
  watch.keys.insert(watch.keys.end(), clusters.begin(), clusters.end());
  const ModelFrame frame(x, &y, options.basis, options, runtime, watch);
  frame.require_rows();
  Design design = frame.design(runtime);
  design.features().require_no_penalties();
  if (std::optional<Features> moved = choose_origin(design))
    design = design.with_features(*std::move(moved));
  runtime.expect_stages(factors.empty() ? 2 : 4);
  Absorbed absorbed;
  if (!factors.empty()) {
    absorbed = absorb(design, factors, runtime);
    design = design.absorbing(absorbed);
  }
  const bool extended = absorbed.cancels && options.precision == Precision::automatic;
  Job job(design, no_penalty(design.features()), wants_intercept(options, design.features()),
          extended ? Precision::extended : options.precision, runtime);
  LeastSquaresFit fit = fit_least_squares(job);
  if (options.inference.errors != Errors::classical)
    set_robust_covariance(design, options.inference, clusters, fit, runtime);
  if (!factors.empty()) present_effects(absorbed, factors, fit, runtime);
  fit.n_dropped = frame.dropped(runtime);
  fit.predictor.drops_missing = options.missing == Missing::drop;
  fit.report.threads = runtime.threads_used();
  runtime.finish();
  return fit;
}

}  // namespace detail

using namespace detail;

namespace {

void require_factors(const Fit& fit, std::size_t count) {
  if (count != fit.absorbed.size())
    refuse("the fit absorbed ", fit.absorbed.size(), " factors and is given ", count,
           "; pass each row's level of each as absorb");
}

}  // namespace

Matrix Fit::predict_with_effects(const Data& x, const std::vector<Data>& factors,
                                 const Options& options) const {
  require_factors(*this, factors.size());
  Matrix out = predict(x, options);
  const std::vector<Source> keys = key_columns(factors, "absorb", x);
  for (std::size_t f = 0; f < keys.size(); ++f) {
    const Levels levels(absorbed[f].levels);
    const Matrix& effects = absorbed[f].effects;
    if (effects.rows() != levels.size() || effects.cols() != out.cols())
      refuse("the fit's effects do not suit their levels; use a fit as an estimator returned it");
    const KnownKeys known(keys[f], levels, predictor.drops_missing);
    std::array<Index, blocking::kRows> places{};
    for (Index first = 0; first < out.rows(); first += blocking::kRows) {
      const Rows rows = Rows{0, out.rows()}.slice(first, blocking::kRows);
      // A row that was dropped may have a level that no other has.
      known.find(rows, places.data(), [&](Index i) { return std::isnan(out(first + i, 0)); });
      for (Index i = 0; i < rows.count; ++i) {
        for (Index t = 0; t < out.cols(); ++t)
          out(first + i, t) += places[i] >= 0 ? effects(places[i], t) : kNaN;
      }
    }
  }
  return out;
}

Diagnostics LeastSquaresFit::diagnostics(const Data& x, const Data& y,
                                         const Options& options) const {
  require_covariance(*this);
  if (absorbed.size() > 1)
    refuse("diagnostics need leverages, which are not known with ", absorbed.size(),
           " absorbed factors; absorb one, and put the others in the basis");
  require_factors(*this, options.inference.absorb.size());
  Runtime runtime = runtime_for(*this, options);
  const std::vector<Source> factors = key_columns(options.inference.absorb, "absorb", x);
  const Options reading{.weights = options.weights,
                        .missing = predictor.drops_missing ? Missing::drop : Missing::raise};
  const ModelFrame frame(x, &y, basis(), reading, runtime, {std::nullopt, factors},
                         &names_of(predictor.layout));
  frame.require_rows();
  Design design = frame.design(design_for(*this, x).features());
  if (design.k() != coef.cols())
    refuse("y has ", design.k(), " targets and the fit has ", coef.cols(),
           "; pass those that were fitted");
  Absorbed effects;
  if (!factors.empty()) {
    effects = absorb(design, factors, runtime);
    design = design.absorbing(effects);
  }
  const WhitenedRows whitened(*this, design, runtime);
  const Matrix blank(design.all().count, design.k(), kNaN);
  Diagnostics result{blank, blank, blank};
  const double parameters = static_cast<double>(whitened.width()) + absorbed_df;
  Block block;
  Block plain;
  WhitenedRows::Scratch scratch;
  for (Index first = 0; first < blank.rows(); first += design.block_rows()) {
    runtime.poll();
    const Rows rows = design.all().slice(first, design.block_rows());
    design.require_valid(rows, plain, design.pack_unweighted(rows, false, plain));
    const WhitenedRows::Values values = whitened(rows, block, scratch);
    const VecD leverages = whitened.leverages(rows, block, values);
    for (Index i = 0; i < rows.count; ++i) {
      for (Index t = 0; t < design.k() && block.root_weights().hi[i] > 0; ++t) {
        const double h = result.leverage(first + i, t) =
            leverages[i] > kUnitLeverage ? 1.0 : leverages[i];
        if (h == 1) continue;
        const double standard = columns(values.residuals, t).hi[i] * whitened.unit[t] /
                                std::sqrt(noise_var[t] * (1 - h));
        result.studentized(first + i, t) =
            standard * std::sqrt((df_resid - 1) / (df_resid - standard * standard));
        result.cooks_distance(first + i, t) = standard * standard * h / (1 - h) / parameters;
      }
    }
  }
  return result;
}

}  // namespace gramfit
