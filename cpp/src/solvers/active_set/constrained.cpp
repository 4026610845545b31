#include "solvers/active_set/constrained.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"
#include "solvers/direct/error_model.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMostRefinements = 6;
// This many passes cost as much as sums in double-double, which then serve every λ and target.
constexpr int kPassesForExtended = 8;
// Each pass for more columns of the Gram matrix takes at least this many.
constexpr Index kFewestIncluded = 64;
// A perfect fit ties every feature. So many are enough to find a second optimum.
constexpr Index kMostTied = 1024;
// From far above, λ comes down by this factor at a time, which keeps the active set small.
constexpr double kContinuation = 4;
constexpr int kMostContinuations = 8;
// A coefficient is put on the end of its piece only if that moves the solution by less than this.
constexpr double kLargestSnap = 1e-13;

}  // namespace

ConstrainedSolver::ConstrainedSolver(GramColumns& gram, Index target)
    : gram_(gram),
      target_(target),
      l1_ratio_(gram.problem.penalty.l1_ratio.value_or(0)),
      all_(first_indices(gram.m())) {
  const Problem& problem = gram.problem;
  const VecD start = problem.penalty.lower.cwiseMax(0.0).cwiseMin(problem.penalty.upper);
  start_from(start.cast<Dd>());
  Costs costs = costs_at(0, all_);
  costs.lower = costs.upper = set_->x().cast<double>();
  set_->set_costs(std::move(costs));
  set_->minimise();
  for (Index j = 0; j < gram.m(); ++j) {
    const double slope = set_->downhill(j).hi * gram.moments.unit[j] * unit();
    const bool moves =
        slope > 0 ? start[j] < problem.penalty.upper[j] : start[j] > problem.penalty.lower[j];
    if (moves && gram.penalty_scale[j] > 0)
      greatest_slope_ = std::max(greatest_slope_, std::abs(slope) / gram.penalty_scale[j]);
  }
}

void ConstrainedSolver::start_from(const VecDd& coef) {
  VecDd x(coef.size());
  for (Index j = 0; j < x.size(); ++j)
    x[j] = scaled(scaled(coef[j], gram_.moments.unit[j]), 1 / unit());
  exact_ = gram_.extended();
  ExpansionPoint expansion =
      gram_.partial() ? gram_.measure(target_, x, exact_) : gram_.expansion_at_zero(target_);
  set_.emplace(gram_, std::move(x), std::move(expansion));
}

// Only those of these features are filled in.
Costs ConstrainedSolver::costs_at(double lam, const Indices& features) const {
  const Problem& problem = gram_.problem;
  const Penalty& penalty = problem.penalty;
  const Index m = gram_.m();
  const VecD& units = gram_.moments.unit;
  const Dd absolute = l1_ratio_ == 0 ? Dd() : Dd::product(lam, l1_ratio_);
  const Dd quadratic = l1_ratio_ == 1 ? Dd() : Dd::sum(1, -l1_ratio_) * lam;
  Costs costs{VecD(m), VecD(m), VecDd(m), VecDd(m), VecDd::Zero(m), {}};
  for (const Index j : features) {
    costs.lower[j] = problem.penalty.lower[j] * units[j] / unit();
    costs.upper[j] = problem.penalty.upper[j] * units[j] / unit();
    const double scale = gram_.penalty_scale[j] / units[j];
    costs.above[j] = scale > 0 ? scaled(absolute * scale, 1 / unit()) : Dd();
    if (const double p = penalty.diagonal()[j]; p > 0 && l1_ratio_ < 1 && scale > 0)
      costs.diagonal[j] = quadratic * p * scale * scale;
    // An infinite penalty, or one that overflows, keeps its coefficient as near to 0 as it can be.
    if (!(costs.above[j].hi + costs.diagonal[j].hi < 1e300)) {
      costs.lower[j] = costs.upper[j] = std::clamp(0.0, costs.lower[j], costs.upper[j]);
      costs.above[j] = costs.diagonal[j] = 0.0;
    }
    costs.below[j] = -costs.above[j];
  }
  if (penalty.is_diagonal() || lam == 0) return costs;
  std::vector<Entry> entries;
  for_each_entry(penalty.matrix(), [&](Index i, Index j, Dd value) {
    const Dd entry = scaled(scaled(quadratic * value, 1 / units[i]), 1 / units[j]);
    if (!(std::abs(entry.hi) < 1e300))
      refuse("lam is ", lam, ", too large for bounds beside a penalty matrix; give a smaller one");
    if (i == j) costs.diagonal[j] = entry;
    entries.emplace_back(i, j, entry);
  });
  costs.matrix = sparse_of(m, m, entries);
  return costs;
}

// A feature's slope has moved since the expansion point by at most its norm times that of the
// fitted values.
ConstrainedSolver::Outside ConstrainedSolver::look_outside(double noise) const {
  const double drift = set_->change().second;
  Outside outside;
  for (Index j = 0; j < gram_.m(); ++j) {
    if (gram_.place[j] >= 0) continue;
    const double doubt = gram_.spread[j] * (drift + noise);
    const double slope = set_->violation(j);
    if (slope >= -doubt) (slope > doubt ? outside.violators : outside.doubtful).push_back(j);
  }
  return outside;
}

// Includes the steepest features, among them some that are not steep enough yet but will be next.
void ConstrainedSolver::include_steepest(Index violators) {
  std::vector<std::pair<double, Index>> ranked;
  for (Index j = 0; j < gram_.m(); ++j) {
    if (gram_.place[j] < 0 && set_->size(j) > 0 && set_->violation(j) > -kInfinity)
      ranked.emplace_back(-set_->violation(j) / set_->size(j), j);
  }
  const Index known = std::ssize(gram_.known);
  const Index count = std::min(std::ssize(ranked),
                               std::max({kFewestIncluded, known / 4, std::min(violators, known)}));
  std::ranges::partial_sort(ranked, ranked.begin() + count);
  Indices features(count);
  for (Index c = 0; c < count; ++c) features[c] = ranked[c].second;
  gram_.include(features);
}

void ConstrainedSolver::refine(bool exact) {
  exact_ = exact || gram_.extended();
  set_->expand_about(gram_.measure(target_, set_->x(), exact_));
  fresh_ = true;
}

// Minimises over all features, known or not. Returns the number that are tied and left unknown.
Index ConstrainedSolver::settle(Goal goal) {
  for (;;) {
    set_->minimise();
    if (!gram_.partial() || goal == Goal::known) return 0;
    const ExpansionPoint& expansion = set_->expansion();
    Outside outside = look_outside(expansion.gradient_noise + expansion.residual_noise);
    std::erase_if(outside.violators, [&](Index j) { return set_->size(j) == 0; });
    if (outside.violators.empty() && outside.doubtful.empty()) return 0;
    if (!fresh_) {
      refine(false);
    } else if (!outside.violators.empty()) {
      include_steepest(std::ssize(outside.violators));
      fresh_ = false;
    } else if (goal == Goal::fit && !exact_ && gram_.problem.may_revisit()) {
      refine(true);
    } else if (goal == Goal::fit && tied_included_ < kMostTied) {
      outside.doubtful.resize(std::min(std::ssize(outside.doubtful), kMostTied - tied_included_));
      tied_included_ += std::ssize(outside.doubtful);
      gram_.include(outside.doubtful);
    } else {
      return std::ssize(outside.doubtful);
    }
  }
}

void ConstrainedSolver::judge_rss(double lam, const ActiveSet::Sensitivity& sensitivity,
                                  Optimum& optimum) {
  const double rss = (set_->expansion().rss + set_->change().first).hi;
  double noise = set_->expansion().rss_noise + gram_.noise * std::pow(set_->distance(), 2);
  // Under a penalty the rss is not at its own minimum, so it feels the solution's error at once.
  if (lam > 0) noise += 2 * std::sqrt(std::max(0.0, rss) * sensitivity.trace) * sensitivity.noise;
  const double negligible = std::pow(kNoResidual * gram_.norm[gram_.m() + target_], 2);
  const Index parameters = std::ssize(set_->free()) + (gram_.problem.intercept ? 1 : 0);
  const bool none = rss <= std::max(noise, negligible);
  const bool interpolates = none && lam == 0 && gram_.moments.residual_df(parameters) == 0;
  optimum.residual_norm = none ? 0.0 : std::sqrt(rss) * unit();
  optimum.report.rss_error = noise <= negligible || interpolates ? kUnitRoundoff
                             : none                              ? 1.0
                                                                 : noise / rss;
}

void ConstrainedSolver::judge_ties(const ActiveSet::Sensitivity& sensitivity, Optimum& optimum,
                                   bool& in_doubt) {
  const ExpansionPoint& expansion = set_->expansion();
  const double noise = kErrorMargin * (sensitivity.noise * (1 + std::sqrt(sensitivity.trace)) +
                                       expansion.gradient_noise + expansion.residual_noise);
  in_doubt = in_doubt || !set_->ties(noise).empty();
  // Features that differ only by the rounding of their inputs tie to within that.
  double rounding = 0;
  for (const Index j : gram_.known) {
    if (gram_.norm[j] > 0)
      rounding = std::max(rounding, gram_.moments.sensitivity[j] / gram_.norm[j]);
  }
  const double margin =
      noise + std::min(1e-3, kStoredRounding * rounding) * optimum.residual_norm / unit();
  const Indices tied = set_->ties(margin);
  if (tied.empty()) return;
  const ActiveSet::Rays rays = set_->flat_rays(tied, resting_, margin);
  if (in_doubt)
    optimum.report.error *=
        std::max(1.0, rays.inverse_norm / std::max(1.0, sensitivity.inverse_norm));
  optimum.unique = rays.directions.empty();
  const VecD units = gram_.moments.unit.head(gram_.m());
  Elimination implied(gram_.norm.head(gram_.m()).cwiseProduct(units));
  for (const auto& vector : gram_.problem.implied_null.colwise()) implied.add(vector);
  VecD named = VecD::Zero(gram_.m());
  for (const VecD& direction : rays.directions) {
    VecD ray = direction.cwiseQuotient(units);
    implied.reduce(ray);
    named += ray.cwiseAbs();
  }
  for (Index j = 0; j < named.size(); ++j) {
    if (named[j] > 0) optimum.report.dependent.push_back(j);
  }
}

// `in_doubt` is set if some coefficient may lie on the other side of a bound or of 0.
Optimum ConstrainedSolver::judge(double lam, Goal goal, bool& in_doubt) {
  const Index m = gram_.m();
  const Indices& free = set_->free();
  const ActiveSet::Sensitivity sensitivity = set_->sensitivity();
  const VecD errors = kErrorMargin * sensitivity.noise * sensitivity.response;
  VecDd x = set_->x();
  double fraction = 0;
  const Indices& moving = goal == Goal::known ? gram_.known : all_;
  for (const Index j : moving) {
    if (gram_.norm[j] > 0) fraction = std::max(fraction, gram_.norm[j] / set_->size(j));
  }
  const double target = gram_.norm[m + target_] * fraction * fraction;
  const double size = safe_norm(VecD(x(moving).cast<double>().cwiseProduct(gram_.norm(moving))));
  const double reference = std::max(size, kNearZero * target);
  double rounding = 0;
  resting_.clear();
  for (Index p = 0; p < errors.size(); ++p) {
    const Index j = free[p];
    const double end = set_->nearest_end(p);
    const double gap = std::abs(x[j].hi - end);
    in_doubt = in_doubt || gap <= errors[p];
    // What only the rounding of the data keeps off a bound, or off 0, belongs on it.
    const double snap = std::max(4 * kUnitRoundoff * target * gram_.norm[j] / set_->size(j),
                                 std::min(errors[p] * gram_.norm[j], kLargestSnap * reference));
    if (gap * set_->size(j) <= snap) {
      x[j] = end;
      resting_.push_back(p);
    }
    rounding = std::max(rounding, gram_.moments.sensitivity[j] / set_->size(j));
  }
  contraction_ =
      (gram_.noise + (gram_.extended() ? 0.0 : std::pow(64 * kUnitRoundoff * rounding, 2))) *
      sensitivity.inverse_norm;

  Optimum optimum{VecDd::Zero(m), set_->expansion().mean_response, 0, size * unit(), true, {}};
  for (const Index j : moving) {
    optimum.coef[j] = scaled(scaled(x[j], unit()), 1 / gram_.moments.unit[j]);
    if (x[j].hi != 0) optimum.intercept -= optimum.coef[j] * gram_.moments.mean[j];
  }
  Report& report = optimum.report;
  const double error = safe_norm(errors.cwiseProduct(gram_.norm(free)));
  report.error = error == 0 ? kUnitRoundoff : error / reference;
  report.rank = std::ssize(free);
  report.condition = std::sqrt(std::max(1.0, sensitivity.inverse_norm));
  judge_rss(lam, sensitivity, optimum);
  if (goal == Goal::fit) judge_ties(sensitivity, optimum, in_doubt);
  report.error = report.error < 1 ? std::max(report.error, kUnitRoundoff) : 1.0;
  return optimum;
}

Optimum ConstrainedSolver::solve(double lam, Goal goal) {
  if (gram_.partial() && l1_ratio_ > 0 && goal != Goal::start && goal != Goal::known) {
    double above = std::min(last_lam_, greatest_slope_ / l1_ratio_) / kContinuation;
    for (int step = 0; step < kMostContinuations && above > lam && lam > 0; ++step) {
      solve(above, Goal::start);
      above /= kContinuation;
    }
  }
  last_lam_ = lam;
  Optimum optimum;
  const Rung first = gram_.extended() ? Rung::extended : Rung::rounded;
  Ladder{first, gram_.problem.may_revisit() ? Rung::extended : first}.climb([&](Step step) {
    if (step.rung != first) {
      gram_.extend();
      start_from(optimum.coef);
    }
    return solve_on(step, lam, goal, optimum);
  });
  return optimum;
}

// Minimises, and refines against the rows. Returns false if that needs sums in double-double.
bool ConstrainedSolver::solve_on(Step step, double lam, Goal goal, Optimum& optimum) {
  set_->set_costs(costs_at(lam, goal == Goal::known ? gram_.known : all_));
  fresh_ = false;
  const double tolerance =
      goal != Goal::fit ? kPredictionTolerance
                        : ErrorModel::tolerance(gram_.moments.target_spread[target_] / unit(),
                                                gram_.norm[gram_.m() + target_]);
  const int before = optimum.coef.size() > 0 ? optimum.report.refinements + 1 : 0;
  for (int refinements = 0;; ++refinements) {
    const Index unexamined = settle(goal);
    if (goal == Goal::start) return true;
    bool in_doubt = false;
    optimum = judge(lam, goal, in_doubt);
    Report& report = optimum.report;
    report.refinements = before + refinements;
    if (goal == Goal::fit && unexamined > 0 && report.dependent.empty()) {
      optimum.unique = false;
      report.dependent = look_outside(kInfinity).doubtful;
    }
    if (!gram_.problem.may_revisit()) return true;

    // A small problem gets each coefficient right, not only the vector.
    const bool polish = goal == Goal::fit && (in_doubt || is_small(*gram_.rows())) &&
                        !(exact_ && (fresh_ || step.extended()));
    const bool short_of =
        report.error > tolerance || (goal == Goal::fit && report.rss_error > kRssTolerance);
    if (!step.extended() && (contraction_ > kRefinableContraction || !report.dependent.empty()))
      return false;
    if (!polish && !short_of) return true;
    const bool worn_out = step.extended() ? contraction_ > 0.5
                                          : !gram_.partial() && gram_.passes >= kPassesForExtended;
    if (worn_out || refinements >= kMostRefinements) return false;
    refine(true);
  }
}

NormalEquations constrained_equations(Sample& sample, Penalty penalty) {
  if (!penalty.bounded()) {
    penalty.lower.setConstant(sample.m(), -kInfinity);
    penalty.upper.setConstant(sample.m(), kInfinity);
  }
  const Features raw = sample.features().about({});
  NormalEquations equations(sample.pose(raw, std::move(penalty)), sample.runtime);
  const Features& preferred = sample.about_origin();
  for (const BoundTerm& bound : preferred.terms()) {
    const double* origin = preferred.origin_of(bound);
    if (origin != nullptr &&
        std::any_of(origin, origin + bound.inputs.size(), [](double at) { return at != 0; }))
      equations.problem.exact.push_back(bound.span);
  }
  if (sample.given_rows() == nullptr) equations.adopt(sample.sums(raw, true));
  return equations;
}

Solution solution_of(const GramColumns& gram, const std::vector<Optimum>& optima) {
  const Index k = std::ssize(optima);
  const Problem& problem = gram.problem;
  Solution solution(problem.features, k, problem.intercept);
  solution.moments = gram.moments;
  solution.coef_low = Matrix(gram.m(), k);
  const bool constant = gram.has_constant || problem.features.constant_combinations().cols() > 0;
  if (constant && !problem.intercept) solution.constant.assign(gram.m(), 0.0);
  solution.total_norm = constant ? gram.moments.target_spread
                                 : VecD(gram.norm.cwiseProduct(gram.moments.unit).tail(k));
  // The free coefficients count as the rank. Each target has its own, and the most are taken.
  Report& report = solution.report;
  for (Index t = 0; t < k; ++t) {
    const Optimum& optimum = optima[t];
    map(solution.coef).col(t) = optimum.coef.cast<double>();
    map(solution.coef_low).col(t) = low_parts(optimum.coef);
    solution.mean_response[t] =
        optimum.intercept + optimum.coef.cwiseProduct(gram.moments.mean.head(gram.m())).sum();
    solution.residual_norm[t] = optimum.residual_norm;
    solution.note_terms(optimum.term_size, gram.moments.target_spread[t]);
    report.rank = std::max(report.rank, optimum.report.rank);
    report.condition = std::max(report.condition, optimum.report.condition);
    report.refinements = std::max(report.refinements, optimum.report.refinements);
    report.error = std::max(report.error, optimum.report.error);
    report.rss_error = std::max(report.rss_error, optimum.report.rss_error);
    solution.add_dependent(optimum.report.dependent);
  }
  // Powers of a timestamp are large beside their own spread, so they need all their digits.
  solution.needs_low_parts = solution.needs_low_parts || !gram.problem.exact.empty();
  report.precision = gram.extended() ? "extended" : "double";
  report.least_norm = false;
  return solution;
}

}  // namespace gramfit::detail
