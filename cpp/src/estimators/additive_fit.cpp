#include "estimators/additive_fit.hpp"

#include <algorithm>
#include <numbers>
#include <set>

#include "algebra/multiply.hpp"
#include "equations/probes.hpp"
#include "estimators/fitting.hpp"
#include "mixed/reml_search.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

constexpr double kCyclesOfASearch = 100;  // For each cube of the number of axes.

// Axes imposes the implied dependence itself, on these sums and on those of the levels alike. So
// all that is taken from the problem's own preparation is what it found out about them.
Sums<Dd> with_sensitivities(const Problem& problem, Sums<Dd> sums) {
  Sums<Dd> prepared = sums;
  problem.prepare(prepared);
  if (!problem.intercept) sums.recentre(VecDd::Zero(sums.mean.size()));
  sums.error = prepared.error;
  sums.target_spread = prepared.target_spread;
  sums.sensitivity =
      prepared.sensitivity.cwiseProduct(prepared.unit.cwiseQuotient(sums.unit).head(sums.m()));
  return sums;
}

class AdditiveFitter {
 public:
  AdditiveFitter(const AdditivePlan& plan, Sums<Dd> sums, const LevelSums* levels, Runtime& runtime)
      : plan_(plan),
        runtime_(runtime),
        parts_(plan.features.parts()),
        problem_(unpenalised(plan.rest, sums.k(), plan.intercept, runtime)),
        true_mean_(sums.mean),
        sums_(with_sensitivities(problem_, std::move(sums))),
        axes_(problem_, sums_, plan.rest_smoothing, runtime),
        model_(axes_, sums_, plan.intercept, levels, plan.eliminated_penalty, runtime),
        norms_(plan.features.count()),
        mean_(plan.joined(sums_.mean, levels != nullptr && plan.intercept
                                          ? MatDd(levels->totals * (Dd(1.0) / sums_.weight))
                                          : MatDd::Zero(plan.levels.count, 1))) {
    for (Index j = 0; j < sums_.m(); ++j) norms_[plan.feature(j)] = sums_.norm(j) * sums_.unit[j];
    if (levels != nullptr)
      norms_.segment(plan.levels.first, plan.levels.count) =
          levels->squares.cast<double>().cwiseSqrt();
  }

  AdditiveFit run() {
    const Index k = sums_.k();
    std::vector<RemlChoice> choices(k);
    const double cycles =
        kCyclesOfASearch *
        cells(k * model_.size(), model_.size() * (model_.size() + plan_.levels.count));
    runtime_.for_each(k, runtime_.threads_for(k, cycles), [&](Index t, int) {
      choices[t] = maximise_reml(model_, t, fixed(t), runtime_);
    });
    make_room();
    for (Index t = 0; t < k; ++t) add_target(t, choices[t]);
    finish();
    return std::move(fit_);
  }

 private:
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
    const Index k = sums_.k();
    require_memory(8 * cells(m, model_.size() * k), "the covariances of ", m, " coefficients for ",
                   k, " targets");
    coef_.resize(m, k);
    fit_.coef = Matrix(m, k);
    root_.resize(m, model_.size() * k);
    fit_.lams = fit_.variances = Matrix(model_.penalties(), k);
    fit_.term_edf = Matrix(std::ssize(parts_), k);
    set_centre(mean_, sums_.weight.hi / sums_.decay_ratio, fit_);
    fit_.covariance->deviation = Matrix(model_.size(), k);
    if (plan_.levels.count > 0) fit_.covariance->levels = {Matrix(m, k)};
    if (std::ranges::any_of(plan_.features.terms(), &BoundTerm::allows_unseen))
      fit_.covariance->unseen_deviation = Matrix(std::ssize(plan_.features.terms()), k);
    // Errors of unit size in the sums of each column, one probe a column.
    VecD scaled_norms(sums_.m());
    for (Index j = 0; j < sums_.m(); ++j)
      scaled_norms[j] = norms_[plan_.feature(j)] * axes_.scale[j];
    probes_ = axes_.forward((scaled_norms.asDiagonal() * probes(sums_.m()).transpose()).cast<Dd>(),
                            runtime_);
  }

  void add_target(Index t, const RemlChoice& choice) {
    const MixedSolution solution(model_, t, choice.lams, runtime_);
    const double unit = model_.target_unit[t];
    const MatDd moments =
        plan_.joined(axes_.backward(solution.moments.topRows(axes_.gram.rows()), runtime_),
                     solution.level_moments);
    coef_.col(t) = moments.col(0) * Dd(unit);
    root_.middleCols(t * model_.size(), model_.size()) = moments.rightCols(model_.size());

    // With decay, the statistics are those of the sums divided by its ratio.
    const double rows = model_.residual_df;
    const double squares = choice.perfect ? 0.0 : solution.penalised_rss;
    const double deviation = rows > 0 ? unit * std::sqrt(squares / rows) : kNaN;
    fit_.rss.push_back(choice.perfect ? 0.0 : solution.rss * unit * unit);
    fit_.noise_var.push_back(deviation * deviation / sums_.decay_ratio);
    fit_.converged = fit_.converged && choice.converged;
    map(fit_.covariance->deviation).col(t).setConstant(deviation);
    for (Index g = 0; g < plan_.levels.count; ++g)
      fit_.covariance->levels->deviation(plan_.levels.first + g, t) =
          deviation * solution.level_deviation[g];
    for (Index j = 0; j < model_.penalties(); ++j) {
      const double lam = fit_.lams(j, t) =
          std::isnan(plan_.lams(j, t)) ? choice.lams[j] * model_.lam_unit[j] : plan_.lams(j, t);
      fit_.variances(j, t) = lam == kInfinity ? 0.0
                             : lam == 0       ? kInfinity
                                              : deviation * deviation / lam;
    }
    const double flat = sums_.effective_count() - rows;
    const double log_det = solution.log_det + axes_.log_det_offset +
                           (plan_.intercept ? std::log(sums_.weight.hi) : 0.0) -
                           flat * std::log(sums_.decay_ratio);
    const double cost =
        rows * (2 * std::log(deviation) + std::log(2 * std::numbers::pi / sums_.decay_ratio) + 1) +
        log_det - sums_.log_weight / sums_.decay_ratio;
    fit_.log_evidence.push_back((choice.lams.array() == 0).any() ? -kInfinity : -cost / 2);
    add_edf(t, solution);
    add_unseen_prior(t, deviation);
    add_errors(t, solution, moments, choice.perfect);
  }

  // A free direction that several terms have in common is taken off each by its part in it.
  void add_edf(Index t, const MixedSolution& solution) {
    VecD each = 1 - axes_.raw_null.cast<double>().rowwise().squaredNorm().array();
    for (Index i = 0; i < std::ssize(axes_.kept); ++i) each[axes_.kept[i]] += solution.edf[i] - 1;
    VecD all = VecD::Zero(plan_.features.count());
    for (Index j = 0; j < each.size(); ++j) all[plan_.feature(j)] = each[j];
    if (plan_.levels.count > 0) all[plan_.levels.first] = solution.level_edf;
    for (Index p = 0; p < std::ssize(parts_); ++p)
      fit_.term_edf(p, t) =
          std::max(0.0, all.segment(parts_[p].span.first, parts_[p].span.count).sum());
    fit_.edf.push_back(solution.edf.sum() + solution.level_edf);
  }

  // An unseen level gets the prior of its term's other coefficients, on average.
  void add_unseen_prior(Index t, double deviation) {
    Matrix& prior = fit_.covariance->unseen_deviation;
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
        kErrorMargin * gain * noise * (size + target * ErrorModel::discount(sums_.count));
    Report& report = fit_.report;
    const auto raise = [](double& worst, double value) {
      worst = value > worst ? std::min(1.0, value) : worst;
    };
    raise(report.error, error / std::max(size, kNearZero * target * std::min(1.0, gain)));
    raise(report.derived_error, noise * gain);
    if (!perfect || noise >= kUnitRoundoff)
      raise(report.rss_error,
            noise * (size * size + target * target) / (perfect ? 0.0 : solution.rss));
    report.condition = std::max(report.condition, std::sqrt(gain));
    coef_needs_low_parts_ =
        coef_needs_low_parts_ ||
        kUnitRoundoff * size * model_.target_unit[t] > kRoundingTolerance * sums_.target_spread[t];
    root_needs_low_parts_ =
        root_needs_low_parts_ ||
        kUnitRoundoff * weighted.rightCols(model_.size()).norm() > kRoundingTolerance;
  }

  void add_dependence(const Coordinates& coordinates) {
    const Scaling scaling(sums_, problem_.penalty, 0);
    const MatDd null = scale_rows(scaling.scale.cwiseInverse(), axes_.null);
    const Dependence dependence = explain(problem_, null, scaling, sums_);
    fit_.covariance->intercept_defined = !dependence.moves_intercept;
    for (const Index j : dependence.columns) fit_.report.dependent.push_back(plan_.feature(j));
    if (dependence.columns.empty()) return;
    NullSpace space = NullSpace::of(null, scaling, sums_.error);
    space.directions =
        plan_.joined(axes_.null, MatDd::Zero(plan_.levels.count, null.cols())).cast<double>();
    FirstMoments moments = static_cast<const FirstMoments&>(sums_);
    moments.mean = mean_;
    set_null(coordinates, space, Indices(sums_.k(), null.cols()), moments, fit_);
  }

  void add_confounded() {
    std::set<Index> named;
    for (const Confusion& confusion : confusions(model_, fixed(0), runtime_)) {
      std::set<Index> terms;
      for (const Index j : confusion.penalties)
        terms.insert(part_of(j, &Features::Part::penalties));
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
      if (terms.size() > 1) named.merge(terms);
    }
    fit_.confounded.assign(named.begin(), named.end());
  }

  void finish() {
    const Coordinates coordinates(plan_.features, plan_.intercept, {}, runtime_);
    set_coefficients(coordinates, coef_, mean_.tail(sums_.k()), mean_, coef_needs_low_parts_, fit_);
    if (!map(fit_.rss).allFinite())
      refuse("the residual sum of squares overflows; rescale y and the weights to below 1e150");
    set_root(coordinates, root_, model_.size(), mean_, root_needs_low_parts_, fit_);
    add_dependence(coordinates);
    add_confounded();
    Predictor& predictor = fit_.predictor;
    predictor.effect_centre.resize(plan_.features.count());
    for (const BoundTerm& bound : plan_.rest.terms()) {
      if (!bound.term->is_smooth() || !bound.term->sums_to_one()) continue;
      for (Index j = bound.span.first; j < bound.span.first + bound.span.count; ++j)
        predictor.effect_centre[plan_.feature(j)] = true_mean_[j].hi;
    }
    predictor.layout = plan_.features.layout();
    predictor.has_intercept = plan_.intercept;
    predictor.threads = runtime_.threads_asked();
    fit_.count = sums_.count;
    fit_.report.rank = plan_.features.count() - axes_.null.cols();
    fit_.report.precision = sums_.error < kUnitRoundoff ? "extended" : "double";
    fit_.report.isa = kernels().name;
    fit_.report.threads = runtime_.threads_used();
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
  MatDd root_;
  bool coef_needs_low_parts_ = false;
  bool root_needs_low_parts_ = false;
  AdditiveFit fit_;
};

}  // namespace

AdditiveFit fit_additive(const AdditivePlan& plan, Sums<Dd> sums, const LevelSums* levels,
                         Runtime& runtime) {
  return AdditiveFitter(plan, std::move(sums), levels, runtime).run();
}

}  // namespace gramfit::detail
