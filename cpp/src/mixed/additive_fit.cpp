#include "mixed/additive_fit.hpp"

#include <algorithm>
#include <numbers>
#include <set>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "equations/ladder.hpp"
#include "gram/probes.hpp"
#include "mixed/additive_plan.hpp"
#include "mixed/reml_search.hpp"
#include "results/assemble.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

constexpr double kCyclesOfASearch = 100;  // For each cube of the number of axes.
constexpr double kNoNoise = 1e-3;

// Absorbed effects leave only rounding of a column that they explain. Each λ is sought on the scale
// of its own columns, so the search would take that rounding for data.
void clear_explained(const VecD& spread_before, Sums<Dd>& sums) {
  for (Index j = 0; j < sums.m(); ++j) {
    const double subtraction = kUnitRoundoff * spread_before[j] / sums.unit[j];
    if (sums.norm(j) > kStoredRounding * std::max(sums.sensitivity[j], subtraction)) continue;
    sums.clear(j);
  }
}

// Axes imposes the implied dependence itself, on these sums and on those of the levels alike. So
// all that is taken from the problem's own preparation is what it found out about them.
Sums<Dd> with_sensitivities(const Problem& problem, Sums<Dd> sums) {
  Sums<Dd> prepared = sums;
  problem.prepare(prepared);
  if (!problem.intercept) sums.recentre(VecDd::Zero(sums.mean.size()));
  sums.error = prepared.error;
  sums.absorbed = prepared.absorbed;
  sums.target_spread = prepared.target_spread;
  sums.sensitivity =
      prepared.sensitivity.cwiseProduct(prepared.unit.cwiseQuotient(sums.unit).head(sums.m()));
  if (problem.absorbed.spread.size() > 0 && sums.error < kUnitRoundoff)
    clear_explained(problem.absorbed.spread, sums);
  return sums;
}

class AdditiveFitter {
 public:
  AdditiveFitter(const AdditivePlan& plan, Problem problem, Sums<Dd> sums, const LevelSums* levels,
                 std::optional<double> noise_var, Runtime& runtime)
      : plan_(plan),
        runtime_(runtime),
        parts_(plan.features.parts()),
        problem_(std::move(problem)),
        true_mean_(sums.mean),
        sums_(with_sensitivities(problem_, std::move(sums))),
        axes_(problem_, sums_, plan.rest_smoothing, runtime),
        model_(axes_, sums_, plan.intercept, levels, plan.eliminated_penalty, runtime),
        norms_(plan.features.count()),
        mean_(plan.joined(sums_.mean, levels != nullptr && plan.intercept
                                          ? MatDd(levels->totals * (Dd(1.0) / sums_.weight))
                                          : MatDd::Zero(plan.levels.count, 1))) {
    model_.noise_var = noise_var;
    for (Index j = 0; j < sums_.m(); ++j) norms_[plan.feature(j)] = sums_.norm(j) * sums_.unit[j];
    if (levels != nullptr)
      norms_.segment(plan.levels.first, plan.levels.count) =
          levels->squares.cast<double>().cwiseSqrt();
  }

  AdditiveFit run(const Hierarchy& hierarchy, const Factors* factors, Shrinkage* shrinkage) {
    add_dependence();
    add_constraints(hierarchy);
    const RemlPoint typical = typical_point(model_, fixed(0), runtime_);
    add_confounded(typical);
    const Index k = targets();
    std::vector<RemlChoice> choices(k);
    const double cycles =
        kCyclesOfASearch *
        cells(k * model_.size(), model_.size() * (model_.size() + plan_.levels.count));
    runtime_.for_each(k, runtime_.threads_for(k, cycles), [&](Index t, int) {
      choices[t] = maximise_reml(model_, t, fixed(t), t == 0 ? &typical : nullptr, runtime_);
    });
    make_room();
    if (shrinkage != nullptr) *shrinkage = {std::vector<MatD>(k), sums_.target_spread};
    for (Index t = 0; t < k; ++t) {
      const MixedSolution solution(model_, t, choices[t].lams, runtime_);
      add_target(t, choices[t], solution);
      add_statistics(t, Likelihood(sums_, factors));
      add_shrinkage(t, choices[t].point);
      if (shrinkage != nullptr)
        shrinkage->of_target[t] =
            product(solution.penalised_root.transpose(), solution.penalised_root, runtime_);
    }
    if (problem_.precision == Precision::extended)
      solution_.needs_low_parts = factor_.needs_low_parts = true;
    finish();
    return std::move(fit_);
  }

 private:
  [[nodiscard]] Index targets() const { return plan_.lams.cols(); }
  [[nodiscard]] VecD fixed(Index t) const {
    return plan_.lams.col(t).cwiseQuotient(model_.lam_unit);
  }

  [[nodiscard]] Index part_of(Index at, Span Features::Part::* span) const {
    return std::ranges::find_if(parts_,
                                [&](const Features::Part& part) {
                                  return at < (part.*span).first + (part.*span).count;
                                }) -
           parts_.begin();
  }

  void make_room() {
    const Index m = plan_.features.count();
    const Index k = targets();
    require_memory(8 * cells(m, model_.size() * k), "the covariances of ", m, " coefficients for ",
                   k, " targets");
    coef_.resize(m, k);
    factor_.root.resize(m, model_.size() * k);
    fit_.lams = fit_.variances = Matrix(model_.penalties(), k);
    fit_.term_edf = Matrix(std::ssize(parts_), k);
    fit_.term_shrinkage = Matrix(std::ssize(parts_), kShrunkColumns * k);
    factor_.rest.deviation = Matrix(model_.size(), k);
    if (plan_.levels.count > 0) factor_.rest.levels = {Matrix(m, k)};
    if (std::ranges::any_of(plan_.features.terms(), &BoundTerm::allows_unseen))
      factor_.rest.unseen_deviation = Matrix(std::ssize(plan_.features.terms()), k);
    // Errors of unit size in the sums of each column, one probe a column.
    VecD scaled_norms(sums_.m());
    for (Index j = 0; j < sums_.m(); ++j)
      scaled_norms[j] = norms_[plan_.feature(j)] * axes_.scale[j];
    probes_ = axes_.forward((scaled_norms.asDiagonal() * probes(sums_.m()).transpose()).cast<Dd>(),
                            runtime_);
  }

  // At a maximum of the evidence, each degree of freedom holds as much of the penalised sum of
  // squares as any other. If the residuals hold none, there is no noise and the search has only
  // stopped at its least λ. The variances then rest on the penalised degrees of freedom alone.
  [[nodiscard]] double informative_rows(Index t, const MixedSolution& solution) const {
    const double rows = model_.residual_df;
    const double left =
        sums_.effective_count() - sums_.absorbed - solution.edf.sum() - solution.level_edf;
    const bool noiseless = plan_.lams.col(t).array().isNaN().all() && left >= 0.5 &&
                           rows - left >= 0.5 &&
                           solution.rss / left < kNoNoise * solution.penalised_rss / rows;
    return noiseless ? rows - left : rows;
  }

  void add_target(Index t, const RemlChoice& choice, const MixedSolution& solution) {
    const double unit = model_.target_unit[t];
    const MatDd moments =
        plan_.joined(axes_.backward(solution.moments.topRows(axes_.gram.rows()), runtime_),
                     solution.level_moments);
    coef_.col(t) = moments.col(0) * Dd(unit);
    factor_.root.middleCols(t * model_.size(), model_.size()) = moments.rightCols(model_.size());

    // With decay, the statistics are those of the sums divided by its ratio.
    const double rows = model_.residual_df;
    const double squares = choice.perfect ? 0.0 : solution.penalised_rss;
    const double deviation = model_.noise_var ? std::sqrt(*model_.noise_var)
                             : rows > 0 ? unit * std::sqrt(squares / informative_rows(t, solution))
                                        : kNaN;
    solution_.residual_norm[t] = choice.perfect ? 0.0 : std::sqrt(solution.rss) * unit;
    fit_.noise_var.push_back(deviation * deviation / sums_.decay_ratio);
    fit_.converged = fit_.converged && choice.converged;
    map(factor_.rest.deviation).col(t).setConstant(deviation);
    for (Index g = 0; g < plan_.levels.count; ++g)
      factor_.rest.levels->deviation(plan_.levels.first + g, t) =
          deviation * solution.level_deviation[g];
    for (Index j = 0; j < model_.penalties(); ++j) {
      const double lam = fit_.lams(j, t) =
          std::isnan(plan_.lams(j, t)) ? choice.lams[j] * model_.lam_unit[j] : plan_.lams(j, t);
      fit_.variances(j, t) = lam == kInfinity ? 0.0
                             : lam == 0       ? kInfinity
                                              : deviation * deviation / lam;
      if (unknown_variances_.contains(j)) fit_.variances(j, t) = kNaN;
    }
    const double flat = sums_.effective_count() - rows;
    const double log_det = solution.log_det + axes_.log_det_offset + problem_.absorbed.log_det +
                           (plan_.intercept ? std::log(sums_.weight.hi) : 0.0) -
                           flat * std::log(sums_.decay_ratio);
    const double cost = model_.noise_var
                            ? (squares - solution.rss) * std::pow(unit / deviation, 2) + log_det -
                                  flat * std::log(2 * std::numbers::pi * deviation * deviation)
                            : rows * (2 * std::log(deviation) +
                                      std::log(2 * std::numbers::pi / sums_.decay_ratio) + 1) +
                                  log_det - sums_.log_weight / sums_.decay_ratio;
    fit_.log_evidence.push_back((choice.lams.array() == 0).any() ? -kInfinity : -cost / 2);
    add_edf(t, solution);
    fit_.df_bands.push_back(posterior_df(sums_.effective_count() - fit_.edf.back(), rows));
    add_unseen_prior(t, deviation);
    add_errors(t, solution, moments, choice.perfect);
  }

  void add_statistics(Index t, const Likelihood& likelihood) {
    const Index column = sums_.m() + t;
    const bool centred = plan_.intercept || plan_.features.constant_combinations().cols() > 0;
    const double total = problem_.absorbed.spread.size() > 0 ? problem_.absorbed.spread[column]
                         : centred ? sums_.target_spread[t]
                                   : sums_.norm(column) * sums_.unit[column];
    const double residual = solution_.residual_norm[t];
    fit_.r2.push_back(total > 0 ? 1 - std::pow(residual / total, 2) : kNaN);
    fit_.aic.push_back(2 * (fit_.edf[t] - likelihood.alone - likelihood.log_at(residual)));
  }

  void add_shrinkage(Index t, const RemlPoint& point) {
    for (Index p = 0; p < std::ssize(parts_) && point.edf.size() > 0; ++p) {
      const auto [first, count] = parts_[p].penalties;
      double* own = &fit_.term_shrinkage(p, kShrunkColumns * t);
      own[kSumOfShares] = point.edf.segment(first, count).sum();
      own[kSumOfSquares] = point.information.block(first, first, count, count).sum();
      own[kPenaltyInNoises] = (point.gradient + point.edf).segment(first, count).sum();
    }
  }

  // A free direction that several terms have in common is taken off each by its part in it.
  void add_edf(Index t, const MixedSolution& solution) {
    VecD each = 1 - axes_.raw_null.cast<double>().rowwise().squaredNorm().array();
    for (Index j = 0; j < each.size() && constraints_.normals.cols() > 0; ++j) {
      const Index own = plan_.feature(j);
      each[j] = 1 - constraints_.normals.row(own).cast<double>().dot(
                        constraints_.directions.row(own).cast<double>());
    }
    for (const Index j : axes_.removed) each[j] -= 1;
    for (Index i = 0; i < std::ssize(axes_.kept); ++i) each[axes_.kept[i]] += solution.edf[i] - 1;
    VecD all = VecD::Zero(plan_.features.count());
    for (Index j = 0; j < each.size(); ++j) all[plan_.feature(j)] = each[j];
    if (plan_.levels.count > 0) all[plan_.levels.first] = solution.level_edf;
    for (Index p = 0; p < std::ssize(parts_); ++p)
      fit_.term_edf(p, t) =
          std::max(0.0, all.segment(parts_[p].span.first, parts_[p].span.count).sum());
    fit_.edf.push_back(solution.edf.sum() + solution.level_edf + sums_.absorbed);
  }

  // An unseen level gets the prior of its term's other coefficients, on average.
  void add_unseen_prior(Index t, double deviation) {
    Matrix& prior = factor_.rest.unseen_deviation;
    for (Index term = 0; term < prior.rows(); ++term) {
      const Span span = plan_.features.terms()[term].span;
      VecD precision = VecD::Zero(span.count);
      for (Index j = 0; j < model_.penalties(); ++j) {
        const auto own = plan_.smoothing.strengths.col(j).segment(span.first, span.count).array();
        precision.array() += (own > 0).select(own * fit_.lams(j, t), 0.0);
      }
      prior(term, t) = span.count > 0 && precision.minCoeff() > 0
                           ? deviation * std::sqrt(precision.cwiseInverse().mean())
                           : kInfinity;
    }
  }

  // The model is that of solvers/direct/error_model.hpp, in the columns' own norms and the target's
  // unit.
  void add_errors(Index t, const MixedSolution& solution, const MatDd& moments, bool perfect) {
    const MatD weighted = norms_.asDiagonal() * moments.cast<double>();
    const auto root = solution.moments.topRightCorner(axes_.gram.rows(), model_.size());
    const MatD along = product(root.transpose(), probes_, runtime_).cast<double>();
    const double gain = product(weighted.rightCols(model_.size()), along, runtime_).norm();
    const double size = weighted.col(0).norm();
    const double target =
        sums_.norm(sums_.m() + t) * sums_.unit[sums_.m() + t] / model_.target_unit[t];
    const double noise = solution.condition < kInfinity ? sums_.error : kInfinity;
    const double error =
        kErrorMargin * gain * noise * (size + target * target_noise_share(sums_.count));
    Report& report = solution_.report;
    const auto raise = [](double& worst, double value) {
      worst = value > worst ? std::min(1.0, value) : worst;
    };
    raise(report.error, error / std::max(size, kNearZero * target * std::min(1.0, gain)));
    raise(report.derived_error, noise * gain);
    if (!perfect || noise >= kUnitRoundoff)
      raise(report.rss_error,
            noise * (size * size + target * target) / (perfect ? 0.0 : solution.rss));
    report.condition = std::max(report.condition, std::sqrt(gain));
    solution_.needs_low_parts =
        solution_.needs_low_parts ||
        kUnitRoundoff * size * model_.target_unit[t] > kRoundingTolerance * sums_.target_spread[t];
    factor_.needs_low_parts =
        factor_.needs_low_parts ||
        kUnitRoundoff * weighted.rightCols(model_.size()).norm() > kRoundingTolerance;
  }

  void add_dependence() {
    const Scaling scaling(sums_, problem_.penalty, 0);
    const MatDd null = scale_rows(scaling.scale.cwiseInverse(), axes_.null);
    const Dependence dependence = explain(problem_, null, scaling, sums_);
    solution_.intercept_defined = !dependence.moves_intercept;
    for (const Index j : dependence.columns) solution_.report.dependent.push_back(plan_.feature(j));
    if (dependence.columns.empty()) return;
    factor_.null = NullSpace::of(null, scaling, sums_.error);
    factor_.null.directions =
        plan_.joined(axes_.null, MatDd::Zero(plan_.levels.count, null.cols())).cast<double>();
    factor_.open.assign(targets(), null.cols());
  }

  // Unless some features depend on each other, the null vectors are all implied.
  void add_constraints(const Hierarchy& hierarchy) {
    if (!Hierarchy::matters(plan_.features) || !solution_.report.dependent.empty()) return;
    constraints_ = hierarchy.constraints(
        plan_.joined(axes_.null, MatDd::Zero(plan_.levels.count, axes_.null.cols())), runtime_);
  }

  void add_confounded(const RemlPoint& typical) {
    std::set<Index> named;
    for (const Confusion& confusion : confusions(model_, fixed(0), typical)) {
      std::set<Index> terms;
      for (const Index j : confusion.penalties)
        terms.insert(part_of(j, &Features::Part::penalties));
      const Features::Part& first = parts_[*terms.begin()];
      const bool is_variance = !first.terms[0].term->is_smooth();
      if (confusion.with_noise) {
        if (!is_variance) continue;
        refuse("the variance of ", first.label(plan_.features.input_names({})),
               " cannot be told from the noise, as when each level has one row; leave the term "
               "out, or fix its value in lams");
      }
      const auto inputs_of = [&](Index part) {
        const Indices inputs = parts_[part].inputs();
        return std::set(inputs.begin(), inputs.end());
      };
      const std::set<Index> own = inputs_of(*terms.begin());
      for (const Index axis : confusion.axes) {
        if (axis >= std::ssize(axes_.kept)) continue;
        const Index other = part_of(plan_.feature(axes_.kept[axis]), &Features::Part::span);
        // That a product spans its own factor is implied by the terms, and no surprise.
        const std::set<Index> theirs = inputs_of(other);
        if (theirs.size() <= own.size() || !std::ranges::includes(theirs, own)) terms.insert(other);
      }
      const bool hidden = is_variance && confusion.penalties.size() == 1;
      if (hidden) unknown_variances_.insert(confusion.penalties[0]);
      if (terms.size() > 1 || (hidden && confusion.axes.size() <= (plan_.intercept ? 1 : 0)))
        named.merge(terms);
    }
    fit_.confounded.assign(named.begin(), named.end());
  }

  void finish() {
    solution_.coordinates = Coordinates(plan_.features, plan_.intercept, {}, runtime_);
    solution_.moments = static_cast<const FirstMoments&>(sums_);
    solution_.moments.mean = mean_;
    solution_.mean_response = mean_.segment(plan_.features.count(), targets());
    solution_.set_coef(coef_);
    solution_.report.rank = plan_.features.count() - axes_.null.cols() - std::ssize(axes_.removed);
    solution_.report.precision = sums_.error < kUnitRoundoff ? "extended" : "double";
    factor_.rest.whitened = model_.size();
    solution_.covariance = std::move(factor_);
    solution_.impose(std::move(constraints_), runtime_);
    present(solution_, fit_);

    Predictor& predictor = fit_.predictor;
    predictor.effect_centre.resize(plan_.features.count());
    for (const BoundTerm& bound : plan_.rest.terms()) {
      if (!bound.term->is_smooth() || !bound.term->sums_to_one()) continue;
      for (Index j = bound.span.first; j < bound.span.first + bound.span.count; ++j)
        predictor.effect_centre[plan_.feature(j)] = true_mean_[j].hi;
    }
    fit_.count = sums_.count;
  }

  const AdditivePlan& plan_;
  Runtime& runtime_;
  std::vector<Features::Part> parts_;
  // These leave out an eliminated term.
  Problem problem_;
  VecDd true_mean_;  // The one in `sums_` is 0 if there is no intercept.
  Sums<Dd> sums_;
  Axes axes_;
  MixedModel model_;
  MatDd probes_;
  // These have all the features.
  VecD norms_;
  VecDd mean_;
  MatDd coef_;
  Solution solution_{plan_.features, targets(), plan_.intercept};
  CovarianceFactor factor_;
  Constraints constraints_;
  std::set<Index> unknown_variances_;
  AdditiveFit fit_;
};

}  // namespace

// The λs come from the sums alone, so there is nothing to refine: where sums in double fall short,
// they are taken again in double-double.
AdditiveFit fit_mixed(Sample& sample, const Lams& lams, Shrinkage* shrinkage,
                      std::optional<double> noise_var) {
  Runtime& runtime = sample.runtime;
  const bool may_eliminate =
      sample.given_rows() != nullptr && sample.factors() == nullptr && shrinkage == nullptr;
  const AdditivePlan plan(sample.about_origin(), sample.hierarchy(sample.about_origin()), lams,
                          noise_var ? 1 : sample.k(), sample.intercept, may_eliminate, runtime);
  const bool eliminates = plan.eliminated_term >= 0;
  if (eliminates) {
    require_memory(8 * cells(plan.levels.count, plan.rest.count() + sample.k() + 2),
                   "the products of ", plan.levels.count, " levels with ", plan.rest.count(),
                   " other terms");
    runtime.expect_stages(2);
  }
  Problem problem = sample.pose(plan.rest, Penalty::none({}, plan.rest.count()));
  problem.coordinates = Coordinates(plan.rest, plan.intercept, {}, runtime);
  const Design* rows = problem.rows;
  const bool cheap =
      rows != nullptr && cells(rows->count(), rows->row_width() * (rows->row_width() + rows->k())) <
                             blocking::kCheapExtendedProducts;
  const Hierarchy hierarchy = sample.hierarchy(plan.features);
  AdditiveFit fit;
  Ladder::of(sample.precision, cheap || eliminates ? Rung::extended : Rung::rounded)
      .climb([&](Step step) {
        Sums<Dd> sums = sample.sums(plan.rest, step.extended());
        std::optional<LevelSums> levels;
        if (eliminates) {
          levels = sum_levels(*sample.rows(plan.features), plan.eliminated_term, plan.sparse,
                              plan.intercept ? sums.mean : VecDd::Zero(sums.mean.size()), runtime);
        }
        fit = AdditiveFitter(plan, problem, std::move(sums), levels ? &*levels : nullptr, noise_var,
                             runtime)
                  .run(hierarchy, sample.factors(), shrinkage);
        const Report& report = fit.report;
        return report.accurate() && report.dependent.empty() && fit.converged &&
               std::max(report.rss_error, report.derived_error) <= kRssTolerance;
      });
  return fit;
}

}  // namespace gramfit::detail
