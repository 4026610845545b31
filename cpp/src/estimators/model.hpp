// One call of an estimator: from the caller's data and options to a sample, and from what a recipe
// makes of that to a finished fit.
#pragma once

#include "design/model_frame.hpp"
#include "equations/ladder.hpp"
#include "gram/moments.hpp"
#include "inference/sandwich.hpp"
#include "solvers/refusals.hpp"

namespace gramfit::detail {

/// What an estimator is given: rows in memory, moments, or a scan.
struct Given {
  Given(const Data& inputs, const Data& targets) : x(&inputs), y(&targets) {}
  Given(const Moments::Impl& sums) : moments(&sums) {}
  Given(Scan& rows) : scan(&rows) {}

  const Data* x = nullptr;
  const Data* y = nullptr;
  const Moments::Impl* moments = nullptr;
  Scan* scan = nullptr;
};

class Model {
 public:
  /// Checks the arguments, which must outlive this object. `choices` are the estimator's own.
  /// `folds` are the keys that cross-validation will read, whose gaps drop rows too.
  Model(Choices choices, const Given& given, const Options& options, const Data* folds = nullptr);

  /// Calls the recipe, which returns a fit of sample(). It is called again, in double-double, if it
  /// or the absorbed effects or the robust errors turn out to need that.
  template <class Recipe>
  auto fit(Recipe recipe) {
    std::invoke_result_t<Recipe> result;
    Ladder::of(sample().precision).climb([&](Step step) {
      if (step.extended()) sample().precision = Precision::extended;
      precise_ = true;
      completed_ = false;
      result = recipe();
      if (scans_again(result.report)) result = recipe();
      if (!completed_ && (precise_ || step.last)) complete(result);
      return precise_ || step.last;
    });
    runtime_.finish();
    return result;
  }
  /// For a recipe whose sums are not precise enough. Returns whether it will be called again.
  bool asks_for_digits() {
    precise_ = false;
    return sample().precision == Precision::automatic;
  }
  /// Adds the absorbed effects, and what else the call knows. A recipe whose fits are embedded does
  /// that itself.
  void complete(Fit& fit, const Embedding* embedding = nullptr);

  Sample& sample() { return working_ != nullptr ? *working_ : sample_.value(); }
  /// From now on the fit is that of this sample, which has the same rows with other weights and
  /// targets. It must last until the next such call.
  void work_on(Sample* working) { working_ = working; }
  /// The options' `penalty` and `bounds`, on standardised features if they ask for that.
  Penalty penalty(bool standardize_by_default = false);
  /// Gives more knots to the smooths that the fit finds short of them. If so, there is a new
  /// sample().
  bool enlarges_smooths(const Lams& lams, const AdditiveFit& fit);
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool robust() const { return is_robust(options_.inference.errors); }
  void set_robust_errors(const Fitted& fitted, GaussianFit& fit) {
    precise_ = set_robust_covariance(sample(), options_.inference, keys_, fitted, fit) && precise_;
  }
  /// The same for least squares, if the options ask for it. `spreads` are the targets' centred
  /// norms.
  void set_errors(LeastSquaresFit& fit, const VecD& spreads, FitAgain refit,
                  const Embedding* embedding = nullptr);

 private:
  std::vector<Source> read_keys(Index rows);
  void read_rows(const Data& x, const Data& y, const Data* folds, bool coded_targets);
  void read_scan(Choices choices);
  Gathering start_sums(Precision precision);
  void add_to_sums(const Data& x, const Data& y, const std::optional<Data>& weights);
  bool scans_again(const Report& report);
  void start_on_rows(Index count);
  void draw_sample(Precision precision);
  void read_sums(const Moments::Impl& moments);
  bool add_effects(Fit& fit, const Embedding* embedding);

  const Options& options_;
  const Moments::Impl* moments_;
  Scan* scan_;
  Runtime runtime_;
  FactorKeys absorbed_;
  ErrorKeys keys_;
  bool precise_ = true;
  bool completed_ = false;
  std::optional<ModelFrame> frame_;
  SmoothSizes sizes_;
  std::optional<Design> rows_;
  std::optional<Factors> factors_;
  std::optional<Moments::Impl> scanned_;  // Of a scan that needs only one pass.
  std::optional<SumsAbout> shown_;
  std::optional<Sample> sample_;
  Sample* working_ = nullptr;
};

inline bool wants_intercept(const Options& options, const Features& features) {
  return options.intercept ? *options.intercept : !features.has_constant_column();
}

}  // namespace gramfit::detail
