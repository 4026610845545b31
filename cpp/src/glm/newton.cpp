#include "glm/newton.hpp"

#include "glm/link_variance.hpp"
#include "glm/separation.hpp"

namespace gramfit::detail {
namespace {

// The weights of the last step give the covariance, so they must be within its 1e-8 of the
// optimum's.
constexpr double kFinalStep = 8e-9;
// After a step below this the next can be the last. With expected weights, that one no longer
// squares the error, so it must start closer.
constexpr double kBeforeFinalStep = 1e-4;
constexpr double kBeforeExpectedStep = 1e-6;
// The λs are chosen after steps below the first size, until they change the fit by the second.
constexpr double kNearEnoughToTune = 0.5;
constexpr double kTuned = 1e-5;
constexpr int kMostSearches = 200;
// Steps that follow one above the first size may have the second for their error.
constexpr double kFarStep = 1e-3;
constexpr double kRoughError = 1e-6;
// Below this, a step that is not much less than the one before it is only rounding.
constexpr double kStallingStep = 1e-4;
constexpr int kMostStalls = 3;
constexpr Index kMostNewtonIterations = 400;
constexpr int kMostApproachingSteps = 10;
constexpr int kMostHurriedSteps = 4;
// The first of those may change η by so much, and each later one by half as much as the one before.
constexpr double kLongestHurriedStep = 2;
// After a step of size d, the next leaves an error of about d⁴. Its effects need be no better than
// this share of that.
constexpr double kShareOfEffects = 1e-4;
constexpr double kRoughestEffects = 1e-6;

// A guess at a separating direction is a step: at first, one that moves no row the wrong way by
// more than this.
constexpr double kLittleAgainst = 0.02;
// Or it is the point itself, times one of these. They decide how far
// out a row must be to count as leaving.
constexpr std::array kGuessScales{0.004, 0.02, 1.0};

// In every family |L‴| ≤ L″. So over a change δ of η up to the first of these, a row's half
// deviance exceeds its tangent by at most the second times L″·δ².
constexpr double kSafeChange = 0.5;
constexpr double kMostRemainder = 0.6;
constexpr double kLongestCutStep = 16;

// The targets themselves on the scale of the link, after a move away from the edge of their range.
void fill_from_targets(const Observed& seen, double mean, const Columns& out) {
  const bool logit = seen.family.kind == Family::Kind::binomial;
  Observed::Values link{};
  for (Index i = 0; i < out.rows; ++i) {
    const double y = seen.y[i];
    const double near = seen.family.power == 2 ? y : y / 2 + std::min(mean, 1.0) / 2;
    link[i] = std::log(logit ? (y + 0.5) / (1.5 - y) : near) - seen.offset[i];
  }
  double* targets = columns(out, 1).hi;
  kernels().families.derivatives(seen.at(link.data()), false, targets, out.hi, nullptr);
  for (Index i = 0; i < out.rows; ++i)
    targets[i] = out.hi[i] != 0 ? link[i] + targets[i] / out.hi[i] : 0.0;
}

}  // namespace

Newton::Newton(GlmRows given, const StepSolver& step_solver)
    : rows(std::move(given)),
      solver(&step_solver),
      lams(step_solver.given_lams()),
      tuning(step_solver.mixed() &&
             (lams.empty() || std::ranges::count(lams, std::optional<double>()) > 0)) {}

std::shared_ptr<WorkingSample> Newton::working(bool expected, bool skewed,
                                               Precision precision) const {
  std::shared_ptr<const LinkVariance> variance;
  if (skewed) variance = std::make_shared<LinkVariance>(*last, rows.space->design, rows.runtime());
  const auto fill = [expected, variance](Rows block, GlmRows::Scratch& scratch,
                                         const Columns& out) {
    auto values = values_of(out);
    kernels().families.derivatives(scratch.seen.at(scratch.link(0)), expected, &values(0, 1),
                                   out.hi, variance ? &values(0, 3) : nullptr);
    // A row of weight 0 is left as NaN, which no solver reads.
    values.col(1) = Eigen::Map<const VecD>(scratch.link(0), out.rows) +
                    values.col(1).cwiseQuotient(values.col(0));
    if (!variance) return;
    variance->multiply(block, scratch.more, &values(0, 3));
    values.col(3) /= 2;
    values.col(2) = values.col(1) - values.col(3);
  };
  return rows.working({link}, skewed ? 3 : 1, fill, precision);
}

void Newton::record(NewtonStep step, bool tuned) {
  const AdditiveFit& fit = step.fit;
  const auto has_low_parts = [](const auto& part) { return part.effects_low.size() > 0; };
  rows.extended = rows.extended || fit.predictor.predictions.low.size() > 0 ||
                  std::ranges::any_of(fit.absorbed, has_low_parts) ||
                  std::ranges::any_of(fit.absorbed_slopes, has_low_parts);
  if (tuned) {
    lams.assign(fit.lams.data(), fit.lams.data() + fit.lams.size());
    AdditiveFit& found = search.emplace();
    found.converged = fit.converged;
    found.confounded = fit.confounded;
    found.variances = fit.variances;
  }
  last = std::make_shared<NewtonStep>(std::move(step));
  ++steps;
}

void Newton::start(const NullFit& null) {
  const auto fill = [mean = null.mean > 0 ? null.mean : 1.0](Rows, GlmRows::Scratch& scratch,
                                                             const Columns& out) {
    fill_from_targets(scratch.seen, mean, out);
  };
  const auto sample = rows.working({}, 1, fill, rows.given->precision);
  NewtonStep step =
      solver->solve(sample->sample, Wanted::coefficients, lams,
                    rows.family().has_dispersion() ? std::nullopt : std::optional(1.0));
  step.rows = sample;
  record(std::move(step), tuning);
  link = rows.space->link_of(last->fit);
  // Large offsets that the features do not explain can put that far above the targets.
  if (!(rows.measure(link, link).deviance < null.deviance))
    link = rows.space->constant(null.constant);
}

// The step minimises a quadratic plus the penalty, which is convex. So a part α of it lowers the
// objective by at least α·Σ L″·δ², less the rows' remainders beyond their tangents. That needs no
// value of the penalty, and no difference of large sums.
double Newton::step_length(const Link& step) const {
  const FamilyKernels& families = kernels().families;
  for (double part = 1;; part = std::min(part / 2, kLongestCutStep / measured.largest())) {
    if (!(part * measured.largest() > kSafeChange)) return part;
    const auto add = [&](Rows, GlmRows::Scratch& scratch, double* excess) {
      const FamilyRows from = scratch.seen.at(scratch.link(0));
      std::array<Observed::Values, 4> values;
      auto& [score, curvature, before, after] = values;
      families.derivatives(from, false, score.data(), curvature.data(), nullptr);
      families.deviances(from, before.data());
      for (Index i = 0; i < from.count; ++i) after[i] = from.link[i] + part * scratch.link(1)[i];
      families.deviances(scratch.seen.at(after.data()), after.data());
      for (Index i = 0; i < from.count; ++i) {
        if (from.weights[i] == 0) continue;
        const double change = part * scratch.link(1)[i];
        const double square = curvature[i] * change * change;
        const double remainder = std::abs(change) <= kSafeChange
                                     ? kMostRemainder * square
                                     : (after[i] - before[i]) / 2 + score[i] * change;
        excess[0] += remainder - 0.9 * square / part;
      }
    };
    if (rows.sum({link, step}, 1, add)[0] <= 0) return part;
  }
}

Link Newton::advance(Goal goal, Precision precision) {
  const bool rough =
      rough_ && goal == Goal::step && distance > kFarStep && precision == Precision::automatic;
  const auto sample = working(goal == Goal::finish, goal == Goal::tune && last,
                              rough ? Precision::standard : precision);
  if (rough && measured.largest() < 2 * kSafeChange)
    sample->sample.slack_of_effects =
        std::clamp(kShareOfEffects * std::pow(distance, 4), kEffectTolerance, kRoughestEffects) /
        kEffectTolerance;
  last.reset();
  NewtonStep taken = solver->solve(sample->sample,
                                   goal == Goal::finish ? Wanted::covariance : Wanted::coefficients,
                                   goal == Goal::tune ? solver->given_lams() : lams, dispersion);
  const Report& report = taken.fit.report;
  if (rough && (!(report.error < kRoughError) || !report.dependent.empty())) {
    rough_ = false;
    return advance(goal, precision);
  }
  taken.rows = sample;
  record(std::move(taken), goal == Goal::tune);
  const Link reached = rows.space->link_of(last->fit);
  Link step = reached - link;
  measured = rows.measure(reached, step);
  const double part = step_length(step);
  link = part == 1 ? reached : Link(link + step * Dd(part));
  distance = measured.largest() > kSafeChange ? measured.largest() : measured.relative;
  if (const double estimate = measured.pearson / (last->fit.count - last->fit.edf[0]);
      part == 1 && estimate > 0 && estimate < kInfinity)
    dispersion = estimate;
  return step;
}

bool Newton::approach(double size) {
  for (int count = 0; count < kMostApproachingSteps && !(distance < size); ++count)
    advance(Goal::step, Precision::standard);
  return distance < size && last->fit.report.dependent.empty();
}

void Newton::hurry(const GlmRows& sample) {
  double longest = kLongestHurriedStep;
  for (int count = 0; count < kMostHurriedSteps && next_goal() == Goal::step; ++count) {
    const auto weighted = working(false, false, Precision::standard);
    NewtonStep taken = solver->solve(weighted->sample, Wanted::coefficients, lams, dispersion);
    const Report& report = taken.fit.report;
    if (!(report.error < kRoughError) || !report.dependent.empty()) return;
    const Link reached = rows.space->link_of(taken.fit);
    const Measured found = sample.measure(reached, reached - link);
    if (!(found.largest() <= longest)) return;
    longest = found.largest() / 2;
    taken.rows = weighted;
    record(std::move(taken), false);
    link = reached;
    distance = found.relative;
  }
}

Newton::Goal Newton::next_goal() const {
  if (tuning) return distance <= kNearEnoughToTune ? Goal::tune : Goal::step;
  const bool canonical = rows.family().power == 1;
  return distance <= (canonical ? kBeforeFinalStep : kBeforeExpectedStep) ? Goal::finish
                                                                          : Goal::step;
}

// `diverging` counts the steps in a row that moved some row far towards a perfect fit. Such steps
// soon move nothing else. Where rows that are far out keep turning, the point itself is the better
// guess.
bool Newton::separates(const Link& step, Index diverging) {
  const bool clear = measured.against < (diverging < 4 ? kLittleAgainst : measured.toward);
  std::optional<Fit> escape;
  if (clear && (diverging < 4 || diverging % 2 == 0))
    escape = leave_out_separated(rows, *solver, step);
  if (!escape && diverging >= 8 && diverging % 2 == 0)
    escape = leave_out_separated(rows, *solver, link * Dd(kGuessScales[diverging / 2 % 3]));
  if (!escape) return false;
  escapes.push_back(*std::move(escape));
  return true;
}

void Newton::converge(Precision precision) {
  rows.extended = rows.extended || precision == Precision::extended;
  const bool tunes = tuning;
  Index diverging = 0;
  int stalls = 0;
  int searches = 0;
  Goal goal = Goal::step;
  for (Index count = 1;; ++count) {
    const bool spent = count >= kMostNewtonIterations || stalls >= kMostStalls;
    // Expected weights can magnify an error, so such a step always follows one of Newton's own.
    const bool magnified = goal == Goal::finish && rows.family().power != 1;
    goal = magnified ? Goal::step : spent ? Goal::finish : next_goal();
    const double before = distance;
    const Link step = advance(goal, precision);
    converged = goal == Goal::finish && distance <= kFinalStep && std::isfinite(measured.deviance);
    if (converged || (spent && !magnified)) return;

    if (goal == Goal::tune && (distance <= kTuned || ++searches == kMostSearches)) {
      tuning = false;
      search.value().converged = search.value().converged && distance <= kTuned;
    }
    if (goal != Goal::tune && distance < kStallingStep && distance > before / 2) {
      ++stalls;
      rows.extended = true;
      if (precision == Precision::automatic) precision = Precision::extended;
    }
    diverging = measured.toward > kSafeChange ? diverging + 1 : 0;
    if (diverging > 0 && separates(step, diverging)) {
      diverging = count = stalls = 0;
      tuning = tunes;
    }
  }
}

}  // namespace gramfit::detail
