#include "estimators/model.hpp"

#include "basis/placement.hpp"
#include "data/keys.hpp"
#include "design/observations.hpp"
#include "estimators/smooth_sizes.hpp"
#include "gram/tolerances.hpp"
#include "scan/scan.hpp"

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

std::vector<ColumnUse> column_uses(const Basis& placed, Index inputs) {
  std::vector<ColumnUse> uses(inputs, {.number = placed.terms().empty()});
  for_each_term(placed, [&](const PlacedTerm& each) {
    const Learns learns = each.term->learns();
    for (const Index j : each.term->reads_inputs() ? each.inputs(inputs) : Indices()) {
      (learns == Learns::levels ? uses[j].category : uses[j].number) = true;
      if (learns == Learns::values) uses[j].ranged = uses[j].placing = true;
    }
  });
  return uses;
}

}  // namespace

Model::Model(Choices choices, const Given& given, const Options& options, const Data* folds)
    : options_(given.scan != nullptr ? given.scan->adopt(options) : options),
      moments_(given.moments),
      scan_(given.scan),
      runtime_(options.threads, &options.cancel,
               moments_ == nullptr ? &options.progress : nullptr) {
  choices = choices | choices_of(options_);
  require_allowed(choices | (moments_ != nullptr ? kMoments
                             : scan_ != nullptr  ? kScan
                                                 : kNoChoice));
  check_errors(options_.inference);
  if (scan_ != nullptr) {
    read_scan(choices);
  } else if (moments_ == nullptr) {
    read_rows(*given.x, *given.y, folds, (choices & kGlm) != 0);
  } else {
    if (!options_.basis.terms().empty() || options_.weights)
      refuse(
          "moments take their basis when they are made and their weights in update; leave both out "
          "here");
    read_sums(*moments_);
  }
  if (const Features& features = sample().features(); features.penalties() > 0)
    require_allowed(choices | kOwnPenalty, features.penalised_term());
}

// Returns all their columns.
std::vector<Source> Model::read_keys(Index rows) {
  const Inference& inference = options_.inference;
  absorbed_ = FactorKeys(inference.absorb, inference.slopes, rows, runtime_);
  keys_.clusters = key_columns(inference.clusters, "the clusters", rows, runtime_);
  std::vector<Source> all = absorbed_.all();
  all.insert(all.end(), keys_.clusters.begin(), keys_.clusters.end());
  if (inference.time)
    all.push_back(keys_.time.emplace(key_column(*inference.time, "time", rows, runtime_)));
  if (inference.by)
    all.push_back(keys_.by.emplace(key_column(*inference.by, "by", rows, runtime_)));
  // The rows of one time are summed as those of a cluster are.
  if (inference.errors == Errors::driscoll_kraay)
    keys_.clusters = {std::exchange(keys_.time, std::nullopt).value()};
  return all;
}

void Model::read_rows(const Data& x, const Data& y, const Data* folds, bool coded_targets) {
  Watch watch{std::nullopt, read_keys(rows_in(x)), coded_targets};
  if (options_.offset) watch.keys.push_back(offset_column(*options_.offset, rows_in(x)));
  if (folds != nullptr && options_.missing == Missing::drop)
    watch.keys.push_back(key_column(*folds, "cv", rows_in(x), runtime_));
  frame_.emplace(x, &y, options_.basis, options_, runtime_, watch).require_rows();
  start_on_rows(frame_->x().rows());
}

// Where the sums are all that a fit needs, and its features need only their levels, the survey can
// take them as Moments would.
void Model::read_scan(Choices choices) {
  const Data& x = scan_->first().x;
  const Index inputs = Source(x, "X").cols();
  const Basis placed = place(options_.basis, x.names, inputs);
  Scan::Plan plan{column_uses(placed, inputs), (choices & kGlm) != 0, {}, {}};
  if ((choices & (kIv | kGlm | kAbsorb | kRobust | kFolds | kLeaveOneOut)) != 0 ||
      has_penalties(placed) || std::ranges::any_of(plan.inputs, &ColumnUse::ranged)) {
    runtime_.expect_stages(3);
    scan_->survey(plan, runtime_);
    read_keys(scan_->key_count());
    frame_.emplace(*scan_, options_.basis, runtime_, plan.of_glm).require_rows();
    return start_on_rows(scan_->rows());
  }
  plan.gathered = {start_sums(options_.precision)};
  plan.only = std::bind_front(&Model::add_to_sums, this);
  runtime_.expect_stages(1);
  scan_->survey(plan, runtime_);
  read_sums(scanned_.value());
}

Gathering Model::start_sums(Precision precision) {
  Moments::Impl& sums = scanned_.emplace();
  sums.basis = options_.basis;
  sums.grows = has_categories(sums.basis);
  sums.precision = precision;
  return {[&] { return sums.state(); }, [&](const Value& part) { sums.merge(part); }};
}

void Model::add_to_sums(const Data& x, const Data& y, const std::optional<Data>& weights) {
  const Options own{.weights = weights, .threads = options_.threads, .cancel = options_.cancel};
  Moments::Impl& sums = scanned_.value();
  sums.add(sums.sum_chunk(x, y, own, false).value());
}

// Windows that are each well-conditioned need not be so together, as when a late level is rare.
bool Model::scans_again(const Report& report) {
  if (!scanned_ || scanned_->precision != Precision::automatic ||
      sample().precision == Precision::extended ||
      (report.accurate() && report.rss_accurate() && report.derived_accurate()))
    return false;
  scan_->for_each_table(runtime_, std::bind_front(&Model::add_to_sums, this),
                        {start_sums(Precision::extended)});
  read_sums(scanned_.value());
  return true;
}

void Model::start_on_rows(Index count) {
  sizes_.usual = usual_smooth_size(frame_.value().basis(), count);
  if (robust() || !absorbed_.empty())
    runtime_.expect_stages(1 + (robust() ? 1 : 0) + (absorbed_.empty() ? 0 : 1));
  draw_sample(options_.precision);
}

void Model::draw_sample(Precision precision) {
  working_ = nullptr;
  sample_.reset();
  const Design& rows = rows_.emplace(frame_.value().design(runtime_, &sizes_));
  if (!absorbed_.empty() && !factors_)
    factors_.emplace(absorbed_, rows.key_weights(runtime_), runtime_);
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
  fit.n_dropped = moments_ != nullptr ? moments_->dropped.value_or(0)
                  : scan_ != nullptr  ? scan_->dropped()
                                      : frame_.value().dropped(runtime_);
  fit.predictor.drops_missing =
      moments_ != nullptr ? moments_->dropped.has_value() : options_.missing == Missing::drop;
  fit.predictor.threads = runtime_.threads_asked();
  fit.report.isa = kernels().name;
  fit.report.threads = runtime_.threads_used();
}

}  // namespace gramfit::detail
