// One window or group that is fitted on its own, as least_squares or ridge would fit it.
#include "estimators/least_squares.hpp"
#include "estimators/many_call.hpp"
#include "gram/chosen_products.hpp"
#include "results/assemble.hpp"
#include "results/predict.hpp"
#include "solvers/direct/cholesky.hpp"
#include "solvers/solve.hpp"

namespace gramfit::detail {
namespace {

struct LoneFit {
  LeastSquaresFit fit;
  VecD norms;         // Of the features as they were solved for.
  double spread = 0;  // The target's norm about its mean.
  double size = 0;    // The same about 0, if there is no intercept.
};

LoneFit fit_by_gram(Sample& sample, double lam, const Indices& absent) {
  const Index m = sample.m();
  NormalEquations equations(sample, sample.about_origin(),
                            lam > 0 ? Penalty(VecD::Ones(m)) : Penalty::none({}, m));
  Solution solution =
      solve_by_cholesky(equations, {&lam, 1}, lam > 0 ? Wanted::coefficients : Wanted::covariance);
  const Sums<double>& sums = equations.rounded();
  LoneFit lone{{},
               VecD::NullaryExpr(m, [&](Index j) { return sums.norm(j) * sums.unit[j]; }),
               sums.target_spread[0],
               sums.norm(m) * sums.unit[m]};
  if (lam > 0) {
    present(solution, lone.fit);
  } else {
    constrain_products(sample, solution, absent);
    lone.fit = least_squares_of(solution);
  }
  return lone;
}

LoneFit fit_by_dual(Sample& sample, double lam) {
  const Index m = sample.m();
  const auto [moments, centred] = column_norms(*sample.given_rows(), sample.runtime);
  const VecD spreads = centred.cwiseProduct(moments.unit);
  const VecD offsets =
      moments.mean.cast<double>() * (sample.intercept ? 0.0 : std::sqrt(moments.weight.hi));
  const VecD norms = spreads.binaryExpr(offsets, &hypotenuse);
  LoneFit lone{{}, norms.head(m), spreads[m], norms[m]};
  Solution solution = solve(sample, Penalty(VecD::Ones(m)), {&lam, 1});
  present(solution, lone.fit);
  return lone;
}

}  // namespace

// Only the lanes let a level stand in for the one that a category drops.
bool ManyCall::too_wide_for_lanes() const {
  return m_ > blocking::kMostLaneFeatures && !patterns().may_need_references();
}

void ManyCall::fit_alone(const TargetSet& set, const Design& design, Index row,
                         LevelPatterns& patterns) {
  runtime_.poll();
  const double count = count_present(design);
  for (const Index t : set.targets) fits_.count(row, t) = count;
  if (count == 0) return;
  Runtime runtime(1);
  const ColumnNorms found = column_norms(design.with_targets(set.targets), runtime);
  const VecD mean = found.moments.mean.head(m_).cast<double>();
  patterns.forget();
  const LevelPattern& pattern =
      patterns.of(mean, [&](Index j) { return mean[j] == 0 && found.norms[j] == 0; });
  if (count < fewest_rows(pattern)) return;
  for (const Index t : set.targets) note(refit(design, row, t, pattern.absent), row, t);
  mark_lacking_levels(pattern, row, set.targets);
}

// Returns the shortfall that is left.
Shortfall ManyCall::refit(const Design& all_targets, Index row, Index t, const Indices& absent) {
  Runtime runtime(1);
  const Design design = all_targets.with_targets({t});
  Sample sample(design, nullptr, intercept_, precision(), runtime);
  const double lam = each_.lam;
  const bool wide =
      lam > 0 && m_ > std::max(blocking::kMostLaneFeatures, design.all().count) && !has_origins_;
  LoneFit lone = wide ? fit_by_dual(sample, lam) : fit_by_gram(sample, lam, absent);
  LeastSquaresFit& fit = lone.fit;
  const double total = intercept_ ? lone.spread : lone.size;
  if (lam > 0) fit.r2 = {total > 0 ? 1 - fit.rss[0] / total / total : kNaN};

  ManyFits& out = fits_;
  const bool dependent = !std::ranges::includes(absent, fit.report.dependent);
  const auto answer = [&](double value) { return dependent ? kNaN : value; };
  const bool errors = each_.standard_errors;
  const Matrix deviations = errors ? fit.standard_error({.threads = 1}) : Matrix();
  for (Index j = 0; j < m_; ++j) {
    out.coef(row, j * k_ + t) = answer(fit.coef(j));
    if (errors) out.standard_error(row, j * k_ + t) = answer(deviations(j));
  }
  if (errors)
    out.intercept_standard_error(row, t) = answer(fit.intercept_standard_error({.threads = 1})[0]);
  out.intercept(row, t) = answer(fit.intercept[0]);
  out.rss(row, t) = answer(fit.rss[0]);
  out.r2(row, t) = answer(fit.r2[0]);
  out.intercept_low(row, t) = 0;
  if (dependent) return {0, 0, 1, 0, 0, true};

  // Only rounded coefficients are kept. The intercept is the one that predicts best with them.
  const MatDd functions = prediction_functions(fit);
  const VecD coef = functions.col(0).head(m_).cast<double>();
  Dd intercept = functions(m_, 0);
  for (Index j = 0; j < m_; ++j) intercept -= Dd::product(coef[j], fit.predictor.centre[j]);
  if (const std::vector<double>& origin = fit.predictor.layout.origin; !origin.empty()) {
    map(out.origins).row(row * k_ + t) = map(origin).transpose();
    map(out.about_origin).row(row * k_ + t) << coef.transpose(), intercept.hi, intercept.lo;
  } else if (intercept_) {
    out.intercept_low(row, t) = (intercept - fit.intercept[0]).hi;
  }
  const double terms = coef.cwiseAbs().dot(lone.norms);
  return {0,
          0,
          fit.report.error,
          fit.report.precision == "extended" ? 0.0 : fit.report.rss_error,
          lone.spread > 0 ? std::min(1.0, 4 * kUnitRoundoff * terms / lone.spread) : 0.0,
          false};
}

}  // namespace gramfit::detail
