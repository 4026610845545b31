// The public estimators. Each is a recipe on a Model, whether that has rows, a scan of them, or
// only their sums.
#include <gramfit/estimators.hpp>

#include "estimators/least_squares.hpp"
#include "estimators/model.hpp"
#include "gram/accumulate.hpp"
#include "inference/whitened_rows.hpp"
#include "mixed/additive_fit.hpp"
#include "results/assemble.hpp"
#include "scan/scan.hpp"
#include "solvers/direct/cholesky.hpp"
#include "tuning/path.hpp"
#include "tuning/tune.hpp"
#include "tuning/validation.hpp"

namespace gramfit {
namespace detail {
namespace {

LeastSquaresFit fit_least_squares(const Given& given, const Options& options) {
  Model model(kLeastSquares, given, options);
  Sample& sample = model.sample();
  const Penalty penalty = Penalty::none(options.bounds, sample.m());
  const auto solve_on = [&](Sample& rows) {
    Solution solution = solve(rows, penalty, std::vector(rows.k(), 0.0), Wanted::covariance);
    if (model.robust() && rows.precision == Precision::extended) solution.keep_low_parts();
    return solution;
  };
  return model.fit([&] {
    Solution solution = solve_on(sample);
    LeastSquaresFit fit = least_squares_of(solution, sample.factors());
    model.set_errors(fit, solution.moments.target_spread, [&](Sample& rows) -> Fit {
      Solution other = solve_on(rows);
      return least_squares_of(other);
    });
    if (const Absorbed* absorbed = sample.absorbed(fit.predictor.layout))
      count_effects_in_r2(absorbed->summary().spread.tail(sample.k()), fit);
    return fit;
  });
}

RidgeFit fit_ridge(const Given& given, std::span<const double> lam, const Options& options) {
  Model model(kRidge, given, options);
  const Penalty penalty = in_data_units(model.sample(), model.penalty());
  return model.fit([&] {
    RidgeFit fit{{}, per_target(lam, model.sample().k(), "lam")};
    Solution solution = solve(model.sample(), penalty, fit.lam);
    present(solution, fit);
    return fit;
  });
}

Penalty elastic_net(Model& model, double l1_ratio) {
  if (!(l1_ratio >= 0 && l1_ratio <= 1))
    refuse("l1_ratio is ", l1_ratio, "; it must be from 0, for ridge, to 1, for the lasso");
  Penalty penalty = model.penalty(true);
  penalty.l1_ratio = l1_ratio;
  return penalty;
}

LassoFit fit_lasso(const Given& given, std::span<const double> lam, double l1_ratio,
                   const Options& options) {
  Model model(kLasso, given, options);
  const Penalty penalty = elastic_net(model, l1_ratio);
  return model.fit([&] {
    LassoFit fit{{}, per_target(lam, model.sample().k(), "lam"), l1_ratio};
    Solution solution = solve(model.sample(), penalty, fit.lam);
    present(solution, fit);
    return fit;
  });
}

const Data* folds_of(const Search& search) {
  return search.method == Validation::groups && search.groups ? &*search.groups : nullptr;
}

// Presents the solution at the chosen λ, with the members that both cross-validated fits have.
template <class Result>
Result validated_fit(Solution& solution, Validated& table) {
  Result fit;
  present(solution, fit);
  fit.lam = std::move(table.lam);
  fit.lams = std::move(table.lams);
  fit.scores = std::move(table.scores);
  fit.at_edge = table.at_edge;
  return fit;
}

// Moments have no rows to leave out, so for them that default stands for its estimate.
RidgeCVFit fit_ridge_cv(const Given& given, Search search, const Options& options) {
  if (search.relative)
    refuse("Search::relative is for lasso_cv; give ridge_cv the lams themselves");
  if (given.moments != nullptr && search.method == Validation::leave_one_out)
    search.method = Validation::generalized;
  Model model(kRidgeCV | choices_of(search), given, options, folds_of(search));
  const Penalty penalty = in_data_units(model.sample(), model.penalty());
  return model.fit([&] {
    Validated table;
    Solution solution = tune(model.sample(), penalty, search, table);
    auto fit = validated_fit<RidgeCVFit>(solution, table);
    fit.effective_df = std::move(table.effective_df);
    fit.spectral_path = std::move(solution.spectral_path);
    if (!fit.spectral_path) fit.deferred_path = std::move(solution.path);
    return fit;
  });
}

LassoCVFit fit_lasso_cv(const Given& given, Search search, double l1_ratio,
                        const Options& options) {
  if (search.by_r2) refuse("Search::by_r2 is for ridge_cv; lasso_cv scores by the squared error");
  if (search.method == Validation::leave_one_out && search.folds > 0)
    search.method = Validation::folds;  // The default Search stands for its folds.
  Model model(kLassoCV | choices_of(search), given, options, folds_of(search));
  const Penalty penalty = elastic_net(model, l1_ratio);
  return model.fit([&] {
    Validated table;
    Solution solution = tune(model.sample(), penalty, search, table);
    auto fit = validated_fit<LassoCVFit>(solution, table);
    Path path = solution.path(options);
    show_chosen(fit, fit.lam, fit.lams, path);
    fit.l1_ratio = l1_ratio;
    fit.fold_scores = std::move(table.fold_scores);
    fit.path = std::move(path.coefs);
    fit.intercept_path = std::move(path.intercepts);
    return fit;
  });
}

MatD read_prior_mean(const View& mean, Index m, Index k) {
  if ((mean.rows != m && mean.rows != 1) ||
      (mean.cols != 1 && (mean.cols != k || mean.rows != m))) {
    refuse("prior_mean has shape (", mean.rows, ", ", mean.cols, "); give one value, ", m,
           " values or a ", m, " x ", k, " matrix");
  }
  return Source(mean, "prior_mean").read_all().replicate(mean.rows == m ? 1 : m, k / mean.cols);
}

Posterior fit_bayes(const Given& given, const Prior& prior, const Options& options) {
  Model model(kBayes, given, options);
  Penalty penalty = in_data_units(model.sample(), model.penalty());
  penalty.is_prior = true;
  if (prior.mean)
    penalty.mean = read_prior_mean(*prior.mean, model.sample().m(), model.sample().k());
  return model.fit([&] {
    Variances chosen;
    Solution solution = tune(model.sample(), penalty, prior, chosen);
    Posterior fit;
    present(solution, fit);
    fit.noise_var = std::move(chosen.noise_var);
    fit.prior_var = std::move(chosen.prior_var);
    fit.lam = std::move(chosen.lam);
    fit.log_evidence = std::move(chosen.log_evidence);
    fit.df_bands = std::move(chosen.df_bands);
    return fit;
  });
}

AdditiveFit fit_additive(const Given& given, const Lams& lams, const Options& options) {
  Model model(kAdditive, given, options);
  return model.fit([&] {
    Shrinkage shrinkage;
    AdditiveFit fit;
    for (bool again = true; again; again = model.enlarges_smooths(lams, fit))
      fit = fit_mixed(model.sample(), lams, model.robust() ? &shrinkage : nullptr);
    const VecD df_resid = fit.count - map(fit.edf).array();
    if (const Factors* factors = model.sample().factors())
      fit.count -= static_cast<double>(factors->singletons);
    if (!model.robust()) return fit;
    const auto refit = [chosen = Lams(fit.lams.data(), fit.lams.data() + fit.lams.size())](
                           Sample& rows) -> Fit { return fit_mixed(rows, chosen, nullptr); };
    model.set_robust_errors(
        {fit.count, df_resid, shrinkage.total_norm, std::move(shrinkage.of_target), refit}, fit);
    for (const Index clusters : fit.cluster_counts) {
      for (double& df : fit.df_bands) df = std::min(df, static_cast<double>(clusters - 1));
    }
    return fit;
  });
}

Fit outline_of(const Given& given, const Options& options, const Data* folds) {
  Fit fit;
  // Of all estimators, glm refuses the least.
  fit.predictor.layout = Model(kGlm, given, options, folds).sample().features().layout();
  return fit;
}

// It lasts to the end of the expression that makes it.
Given scanned(Scan&& scan) { return {scan}; }

}  // namespace

Fit outline(RowSource& rows, const Search& search, const Options& options) {
  return outline_of(scanned({rows, options}), options, folds_of(search));
}

RidgeCVFit ridge_cv_deferring_path(RowSource& rows, const Search& search, const Options& options) {
  return fit_ridge_cv(scanned({rows, options}), search, options);
}

Fit outline(const Data& x, const Data& y, const Search& search, const Options& options) {
  return outline_of({x, y}, options, folds_of(search));
}

RidgeCVFit ridge_cv_deferring_path(const Data& x, const Data& y, const Search& search,
                                   const Options& options) {
  return fit_ridge_cv({x, y}, search, options);
}

Matrix held_out_residuals(const Data& x, const Data& y, std::span<const double> lams,
                          const Options& options) {
  require_not_negative(lams, "a value of lams");
  if (lams.empty()) refuse("lams is empty; give at least one value");
  Model model(kRidgeCV | kLeaveOneOut, {x, y}, options);
  Sample& sample = model.sample();
  const Penalty penalty = in_data_units(model.sample(), model.penalty());
  const Search search;
  Matrix residuals;
  // The fit at the least λ decides whether the dual is accurate enough.
  factor(sample, penalty, choose_solver(sample, penalty, {lams, Wanted::coefficients, &search}),
         [&](NormalEquations& equations) {
           residuals =
               Matrix(sample.given_rows()->all().count, sample.k() * std::ssize(lams), kNaN);
           const Validator validator = leave_one_out(equations, &residuals);
           validator.errors(validator.spectrum, {lams.begin(), lams.end()});
           return solve_by_cholesky(equations, std::vector(sample.k(), std::ranges::min(lams)));
         });
  return residuals;
}

}  // namespace detail

using namespace detail;

LeastSquaresFit least_squares(const Data& x, const Data& y, const Options& options) {
  return fit_least_squares({x, y}, options);
}

LeastSquaresFit Moments::least_squares(const Options& options) const {
  return fit_least_squares(*impl_, options);
}

Fit Moments::outline() const { return outline_of(*impl_, {}, nullptr); }

RidgeFit ridge(const Data& x, const Data& y, std::span<const double> lam, const Options& options) {
  return fit_ridge({x, y}, lam, options);
}

RidgeFit ridge(const Data& x, const Data& y, double lam, const Options& options) {
  return fit_ridge({x, y}, {&lam, 1}, options);
}

RidgeFit Moments::ridge(std::span<const double> lam, const Options& options) const {
  return fit_ridge(*impl_, lam, options);
}

RidgeFit Moments::ridge(double lam, const Options& options) const {
  return fit_ridge(*impl_, {&lam, 1}, options);
}

RidgeCVFit ridge_cv(const Data& x, const Data& y, const Search& search, const Options& options) {
  return with_path(fit_ridge_cv({x, y}, search, options), options);
}

RidgeCVFit Moments::ridge_cv(const Search& search, const Options& options) const {
  return with_path(fit_ridge_cv(*impl_, search, options), options);
}

RidgeCVFit Moments::ridge_cv_deferring_path(const Search& search, const Options& options) const {
  return fit_ridge_cv(*impl_, search, options);
}

LassoFit lasso(const Data& x, const Data& y, std::span<const double> lam, double l1_ratio,
               const Options& options) {
  return fit_lasso({x, y}, lam, l1_ratio, options);
}

LassoFit lasso(const Data& x, const Data& y, double lam, double l1_ratio, const Options& options) {
  return fit_lasso({x, y}, {&lam, 1}, l1_ratio, options);
}

LassoFit Moments::lasso(std::span<const double> lam, double l1_ratio,
                        const Options& options) const {
  return fit_lasso(*impl_, lam, l1_ratio, options);
}

LassoFit Moments::lasso(double lam, double l1_ratio, const Options& options) const {
  return fit_lasso(*impl_, {&lam, 1}, l1_ratio, options);
}

LassoCVFit lasso_cv(const Data& x, const Data& y, const Search& search, double l1_ratio,
                    const Options& options) {
  return fit_lasso_cv({x, y}, search, l1_ratio, options);
}

Posterior bayes(const Data& x, const Data& y, const Prior& prior, const Options& options) {
  return fit_bayes({x, y}, prior, options);
}

Posterior Moments::bayes(const Prior& prior, const Options& options) const {
  return fit_bayes(*impl_, prior, options);
}

AdditiveFit additive(const Data& x, const Data& y, const Lams& lams, const Options& options) {
  return fit_additive({x, y}, lams, options);
}

AdditiveFit Moments::additive(const Lams& lams, const Options& options) const {
  return fit_additive(*impl_, lams, options);
}

LeastSquaresFit least_squares(RowSource& rows, const Options& options) {
  return fit_least_squares(scanned({rows, options}), options);
}

RidgeFit ridge(RowSource& rows, std::span<const double> lam, const Options& options) {
  return fit_ridge(scanned({rows, options}), lam, options);
}

RidgeFit ridge(RowSource& rows, double lam, const Options& options) {
  return ridge(rows, {&lam, 1}, options);
}

RidgeCVFit ridge_cv(RowSource& rows, const Search& search, const Options& options) {
  return with_path(ridge_cv_deferring_path(rows, search, options), options);
}

LassoFit lasso(RowSource& rows, std::span<const double> lam, double l1_ratio,
               const Options& options) {
  return fit_lasso(scanned({rows, options}), lam, l1_ratio, options);
}

LassoFit lasso(RowSource& rows, double lam, double l1_ratio, const Options& options) {
  return lasso(rows, {&lam, 1}, l1_ratio, options);
}

LassoCVFit lasso_cv(RowSource& rows, const Search& search, double l1_ratio,
                    const Options& options) {
  return fit_lasso_cv(scanned({rows, options}), search, l1_ratio, options);
}

Posterior bayes(RowSource& rows, const Prior& prior, const Options& options) {
  return fit_bayes(scanned({rows, options}), prior, options);
}

AdditiveFit additive(RowSource& rows, const Lams& lams, const Options& options) {
  return fit_additive(scanned({rows, options}), lams, options);
}

Matrix gram(const Data& x, const Options& options) {
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  const ModelFrame frame(x, nullptr, options.basis, options, runtime);
  frame.require_rows();
  const Design design = frame.design(runtime);
  const auto sums = accumulate<double>(design, design.all(), runtime, About::origin);
  require_weight(sums.weight.hi);
  runtime.finish();
  return sums.true_xx();
}

}  // namespace gramfit
