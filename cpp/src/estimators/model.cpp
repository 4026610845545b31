#include "estimators/model.hpp"

#include "data/keys.hpp"
#include "design/observations.hpp"
#include "estimators/smooth_sizes.hpp"
#include "gram/tolerances.hpp"

namespace gramfit::detail {
namespace {

void check_errors(const Inference& inference) {
  const std::size_t ways = inference.clusters.size();
  const Errors kind = inference.errors;
  const std::size_t most = kind == Errors::clustered ? 3 : kind == Errors::jackknife ? 1 : 0;
  if (ways > most || (ways == 0 && most > 0))
    refuse(
        "there are ", ways,
        " columns of clusters; give one to three for clustered errors, one for the jackknife, and "
        "otherwise none");
  const bool serial = kind == Errors::newey_west || kind == Errors::driscoll_kraay;
  if (inference.lags < 0 || (inference.lags > 0 && !serial))
    refuse("lags is ", inference.lags,
           "; it must not be negative, and is for Newey-West and Driscoll-Kraay errors only");
  if ((inference.time && !serial) || (inference.by && kind != Errors::newey_west))
    refuse("time and by are for Newey-West errors, and time for Driscoll-Kraay; leave them out");
  if (kind == Errors::driscoll_kraay && !inference.time)
    refuse("Driscoll-Kraay errors have no time; give each row's");
}

}  // namespace

Model::Model(Choices choices, const Given& given, const Options& options, const Data* folds)
    : options_(options),
      moments_(given.moments),
      runtime_(options.threads, &options.cancel,
               moments_ == nullptr ? &options.progress : nullptr) {
  require_allowed(choices | choices_of(options) | (moments_ != nullptr ? kMoments : kNoChoice));
  check_errors(options.inference);
  if (moments_ != nullptr) {
    read_sums(*moments_);
  } else {
    read_rows(*given.x, *given.y, folds, (choices & kGlm) != 0);
  }
  if (const Features& features = sample().features(); features.penalties() > 0)
    require_allowed(choices | choices_of(options) | kOwnPenalty, features.penalised_term());
}

void Model::read_rows(const Data& x, const Data& y, const Data* folds, bool coded_targets) {
  const Inference& inference = options_.inference;
  absorbed_ = FactorKeys(inference.absorb, inference.slopes, rows_in(x), runtime_);
  keys_.clusters = key_columns(inference.clusters, "the clusters", rows_in(x), runtime_);
  Watch watch{std::nullopt, absorbed_.all(), coded_targets};
  if (options_.offset) watch.keys.push_back(offset_column(*options_.offset, rows_in(x)));
  watch.keys.insert(watch.keys.end(), keys_.clusters.begin(), keys_.clusters.end());
  if (inference.time)
    watch.keys.push_back(
        keys_.time.emplace(key_column(*inference.time, "time", rows_in(x), runtime_)));
  if (inference.by)
    watch.keys.push_back(keys_.by.emplace(key_column(*inference.by, "by", rows_in(x), runtime_)));
  // The rows of one time are summed as those of a cluster are.
  if (inference.errors == Errors::driscoll_kraay)
    keys_.clusters = {std::exchange(keys_.time, std::nullopt).value()};
  if (folds != nullptr && options_.missing == Missing::drop)
    watch.keys.push_back(key_column(*folds, "cv", rows_in(x), runtime_));
  frame_.emplace(x, &y, options_.basis, options_, runtime_, watch).require_rows();
  sizes_.usual = usual_smooth_size(frame_->basis(), frame_->x().rows());
  if (robust() || !absorbed_.empty())
    runtime_.expect_stages(1 + (robust() ? 1 : 0) + (absorbed_.empty() ? 0 : 1));
  draw_sample(options_.precision);
}

void Model::draw_sample(Precision precision) {
  working_ = nullptr;
  sample_.reset();
  const Design& rows = rows_.emplace(frame_.value().design(runtime_, &sizes_));
  if (!absorbed_.empty() && !factors_) factors_.emplace(absorbed_, rows.weights(), runtime_);
  if (factors_ && !factors_->slopes.empty() && !factors_->has_leverages())
    require_allowed(kSeveralAbsorbed | choices_of(options_));
  sample_.emplace(rows, factors_ ? &*factors_ : nullptr,
                  factors_ || wants_intercept(options_, rows.features()), precision, runtime_);
}

bool Model::enlarges_smooths(const Lams& lams, const AdditiveFit& fit) {
  if (!enlarge_smooths(sizes_, sample(), lams, fit)) return false;
  draw_sample(sample().precision);
  return true;
}

Penalty Model::penalty(bool standardize_by_default) {
  Penalty penalty(options_, sample().features(), runtime_);
  penalty.standardizes = options_.standardize.value_or(standardize_by_default);
  return penalty;
}

void Model::read_sums(const Moments::Impl& moments) {
  const SumsAbout& total = moments.shown(shown_);
  if (total.sums.weight.hi == 0)
    refuse("the moments are empty; call update with rows of positive weight first");
  if (!options_.basis.terms().empty() || options_.weights)
    refuse(
        "moments take their basis when they are made and their weights in update; leave both out "
        "here");
  moments.require_within_range();
  sample_.emplace(total, wants_intercept(options_, total.features), runtime_);
}

// Returns whether they are precise enough. What they have left to explain is orthogonal to the
// rest, so it reaches the coefficients only as its square; but it could hide a dependence.
bool Model::add_effects(Fit& fit, const Embedding* embedding) {
  const Absorbed* absorbed =
      sample().absorbed(embedding != nullptr ? embedding->whole.layout() : fit.predictor.layout);
  if (absorbed == nullptr) return true;
  MatDd functions = prediction_functions(fit);
  if (embedding != nullptr)
    functions = embedding->lifted(functions, fit.predictor.centre, false, runtime_) -
                embedding->target_parts;
  absorbed->add_effects(functions.topRows(functions.rows() - 1),
                        embedding != nullptr ? embedding->targets : first_indices(functions.cols()),
                        fit);
  Report& report = fit.report;
  const double error = std::min(1.0, std::pow(absorbed->relative_error() * report.condition, 2));
  report.error = std::max(report.error, error);
  report.derived_error = std::max(report.derived_error, std::min(1.0, absorbed->row_error()));
  return absorbed->refined() ||
         (report.precision != "extended" && report.dependent.empty() &&
          error <= kCoefTolerance / 10 && absorbed->row_error() <= kPredictionTolerance);
}

void Model::set_errors(LeastSquaresFit& fit, const VecD& spreads, FitAgain refit,
                       const Embedding* embedding) {
  if (robust()) {
    set_robust_errors({fit.count,
                       VecD::Constant(spreads.size(), fit.df_resid),
                       spreads,
                       {},
                       std::move(refit),
                       embedding},
                      fit);
  }
  fit.df_bands.assign(fit.coef.cols(), fit.df_tests());
}

void Model::complete(Fit& fit, const Embedding* embedding) {
  completed_ = true;
  precise_ = add_effects(fit, embedding) && precise_;
  if (const Factors* factors = sample().factors())
    fit.n_rows -= static_cast<double>(factors->singletons);
  fit.n_dropped = frame_ ? frame_->dropped(runtime_) : moments_->dropped.value_or(0);
  fit.predictor.drops_missing =
      frame_ ? options_.missing == Missing::drop : moments_->dropped.has_value();
  fit.predictor.threads = runtime_.threads_asked();
  fit.report.isa = kernels().name;
  fit.report.threads = runtime_.threads_used();
}

}  // namespace gramfit::detail
