#include "solvers/direct/refinement.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "equations/row_coordinates.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMostSteps = 8;

// A small problem gets each coefficient right, not only the vector.
constexpr double kEachTolerance = 1e-12;
constexpr int kMostStepsForEach = 3;

}  // namespace

template <class T>
Refinement::Refinement(const Problem& problem, System system, const Sums<T>& sums,
                       const Indices& targets, const MatDd& prior_mean, double lam,
                       Runtime& runtime)
    : problem_(problem),
      system_(std::move(system)),
      model_(problem, system_, sums, lam),
      moments_(sums),
      targets_(targets),
      runtime_(runtime),
      interpolates_(lam == 0 && sums.residual_df(system_.rank + (problem.intercept ? 1 : 0)) == 0),
      prior_(sums.in_units(prior_mean, targets)),
      x_(MatDd::Zero(sums.m(), std::ssize(targets))),
      state_(targets.size()) {
  if (!problem.coordinates.raw()) set_raw_norm(sums, lam);
  const Residual start = residual_of(sums, targets, prior_, runtime);
  for (Index t = 0; t < x_.cols(); ++t) state_[t].norm = sums.norm(m() + targets[t]);
  for (Index t = 0; t < x_.cols() && !problem.intercept; ++t)
    tolerance_ =
        std::min(tolerance_,
                 ErrorModel::tolerance(sums.target_spread[targets[t]] / unit(t), state_[t].norm));
  step(start, 0);
}

template Refinement::Refinement(const Problem&, System, const Sums<double>&, const Indices&,
                                const MatDd&, double, Runtime&);
template Refinement::Refinement(const Problem&, System, const Sums<Dd>&, const Indices&,
                                const MatDd&, double, Runtime&);

// The contract is on the raw coefficients, each times the norm of its raw column.
template <class T>
void Refinement::set_raw_norm(const Sums<T>& sums, double lam) {
  const Coordinates& coordinates = problem_.coordinates;
  const VecD bounds = sums.mapped_norm_bounds({coordinates.from_raw(), {}});
  VecD norms = VecD::Zero(m());
  for (Index j = 0; j < m(); ++j) {
    if (bounds[j] == 0) continue;
    double squares = 0;
    for (SparseDd::InnerIterator a(coordinates.from_raw(), j); a; ++a) {
      for (SparseDd::InnerIterator b(coordinates.from_raw(), j); b; ++b) {
        const auto part = [&](const auto& at) {
          return at.value().hi / bounds[j] * sums.unit[at.row()];
        };
        squares += part(a) * high(sums.xx(std::min(a.row(), b.row()), std::max(a.row(), b.row()))) *
                   part(b);
      }
    }
    norms[j] = std::sqrt(std::max(0.0, squares)) * bounds[j];
    raw_fraction_ = std::max(raw_fraction_, data_fraction(norms[j], lam, problem_.raw_penalty[j]));
  }
  to_contract_ =
      times(sparse_diagonal(norms.cast<Dd>()),
            times(coordinates.to_raw(), sparse_diagonal(system_.scaling.scale.cast<Dd>())));
  raw_gain_ =
      safe_norm(times(to_contract_, system_.response.transpose().cast<Dd>()).cast<double>());
}

// How large column t is to the errors of A, which are in proportion to the columns' norms unless
// something else joins them.
double Refinement::magnitude(const MatDd& x, Index t) const {
  if (system_.coupled()) return safe_norm(x.col(t).cast<double>());
  return safe_norm(x.col(t).cast<double>().cwiseProduct(system_.scaling.scaled_norm));
}

// A Newton step, from the sums if `pass_noise` is zero and otherwise from a pass over the data.
void Refinement::step(const Residual& residual, double pass_noise) {
  const bool from_sums = pass_noise == 0;
  const MatDd gradient = scale_rows(system_.scaling.ratio, residual.gradient);
  const MatDd rhs = from_sums ? gradient : gradient - system_.penalty_gradient(x_, runtime_);
  const bool moves = from_sums || system_.refinable;
  const MatDd delta = moves ? system_.solve(rhs, runtime_) : MatDd::Zero(m(), x_.cols());
  const MatDd curvature = system_.gram_times(delta, rhs, runtime_);
  x_ += delta;
  const double term_size = model_.entry_size;
  for (Index t = 0; t < x_.cols(); ++t) {
    Target& target = state_[t];
    target.rss = residual.rss[t];
    for (Index j = 0; j < m(); ++j)
      target.rss += delta(j, t) * (curvature(j, t) - scaled(gradient(j, t), 2));
    const double moved = magnitude(delta, t);
    const double terms = residual.term_size[t];
    if (from_sums) {
      target.noise = model_.equation_noise(moved, terms);
      target.rss_noise = model_.rss_noise(moved, terms);
    } else {
      // Errors in r reach the solution through the root of A⁻¹; those in Φᵀr through all of it.
      const double left = std::sqrt(std::max(0.0, residual.rss[t].hi));
      const double damping = std::sqrt(std::max(1.0, system_.inverse_norm));
      // Steps that shrink more slowly than foreseen show that the sums were worse than foreseen.
      const double seen =
          target.last_step > 0 ? 2 * moved / target.last_step / damping / damping : 0.0;
      const double noise = std::max(system_.noise, std::min(seen, 100 * system_.noise));
      if (moves)
        target.noise =
            noise * term_size * moved + pass_noise * term_size * (left + terms / damping);
      target.rss_noise = system_.noise * moved * moved + pass_noise * left * (left + terms / 4);
    }
    target.last_step = moved;
  }
}

Residual Refinement::measure(bool extended) {
  Indices own = first_indices(m());
  for (const Index t : targets_) own.push_back(m() + t);
  const Design design = problem_.rows->with_targets(targets_);
  const RowCoordinates rows(problem_, design, moments_.mean(own), moments_.unit(own));
  MatDd weights = scale_rows(system_.scaling.ratio, x_);
  if (prior_.size() > 0) weights += prior_;
  VecDd levels = rows.offset(weights);
  for (Index t = 0; t < x_.cols(); ++t)
    levels[t] += rows.target_offset(t) + scaled(state_[t].mean_correction, 1 / unit(t));
  Residual residual =
      measure_residual(design, rows.standard(), rows.weights(weights), levels, extended, runtime_);
  residual.gradient = rows.products(std::move(residual.gradient), residual.sum);
  residual.term_size.resize(x_.cols());
  for (Index t = 0; t < x_.cols(); ++t) {
    residual.term_size[t] = state_[t].norm + reference(t) * model_.largest_norm;
    if (!problem_.intercept) continue;
    const Dd mean = residual.sum[t] / moments_.weight;
    residual.rss[t] -= residual.sum[t] * mean;
    state_[t].mean_correction += scaled(mean, unit(t));
  }
  return residual;
}

void Refinement::refine() {
  const Design& design = *problem_.rows;
  const bool small = is_small(design) && system_.refinable;
  // Sums in float32 leave so much to gain that passes in plain double are enough. For many targets
  // one such pass is worth trying, as it is two matrix products.
  const bool single = system_.noise >= 1e-9;
  bool exact = !design.plain() || design.structured() || system_.noise < kUnitRoundoff ||
               (!single && (small || x_.cols() < kManyColumns));
  for (double before = kInfinity; refinements_ < kMostSteps;) {
    const double shortfall =
        std::max(system_.refinable ? error() / tolerance_ : 0.0, rss_error() / kRssTolerance);
    const bool polish = small && refinements_ < kMostStepsForEach && !each_coefficient_accurate();
    if (shortfall <= 1 && !polish) return;
    // A relative error is capped at 1, so the first steps of a perfect fit show no gain.
    const bool stalled = shortfall > 1 && shortfall > before / 2 && refinements_ > 2;
    if (stalled) return;
    exact =
        exact || refinements_ >= (single ? 3 : 1) || (refinements_ > 0 && error() <= tolerance_);
    before = shortfall;
    step(measure(exact), exact ? kExtendedNoise : kDoubleNoise);
    ++refinements_;
  }
}

VecDd Refinement::with_prior(Index t) const {
  VecDd x = x_.col(t);
  for (Index j = 0; j < prior_.rows(); ++j) {
    if (system_.scaling.ratio[j] > 0) x[j] += scaled(prior_(j, t), 1 / system_.scaling.ratio[j]);
  }
  return x;
}

// What the contract measures the error against, over the largest scaled norm.
double Refinement::reference(Index t) const {
  if (model_.largest_norm == 0) return 0;
  const double size = safe_norm(
      with_prior(t).cast<double>().cwiseProduct(system_.scaling.scaled_norm / model_.largest_norm));
  return model_.reference(size, state_[t].norm);
}

double Refinement::raw_error(Index t) const {
  const VecDd x = with_prior(t);
  // The map's terms may cancel, which leaves their own rounding.
  double rounding = 0;
  for_each_entry(to_contract_, [&](Index, Index j, Dd value) {
    rounding = std::max(rounding, std::abs(value.hi * x[j].hi));
  });
  const double error = kErrorMargin * raw_gain_ * state_[t].noise + kExtendedNoise * rounding;
  const double size = std::max(safe_norm(times(to_contract_, x).cast<double>()),
                               kNearZero * state_[t].norm * raw_fraction_ * raw_fraction_);
  return error == 0 ? 0.0 : error < size ? error / size : 1.0;
}

double Refinement::error() const {
  double worst = system_.unresolved ? 1.0 : kUnitRoundoff;
  for (Index t = 0; t < x_.cols(); ++t) {
    const double error = model_.error(state_[t].noise);
    if (error != 0) worst = std::max(worst, std::min(1.0, error / reference(t)));
    if (!to_contract_.empty()) worst = std::max(worst, raw_error(t));
  }
  return worst;
}

double Refinement::rss_error() const {
  double worst = kUnitRoundoff;
  for (const Target& target : state_) {
    const double negligible = kNoResidual * kNoResidual * target.norm * target.norm;
    if (target.rss_noise <= negligible || (interpolates_ && target.rss.hi <= target.rss_noise))
      continue;
    worst =
        std::max(worst, target.rss_noise < target.rss.hi ? target.rss_noise / target.rss.hi : 1.0);
  }
  return worst;
}

bool Refinement::each_coefficient_accurate() const {
  // A raw coefficient may be a small difference of the solver's, so those get all that one step
  // gives.
  if (!problem_.coordinates.raw()) return refinements_ > (system_.contraction() > 1e-9 ? 1 : 0);
  const MatD& response = system_.response;
  double intercept_squares = 0;
  for (Index p = 0; p < response.rows() && problem_.intercept; ++p) {
    double moved = 0;
    for (Index j = 0; j < m(); ++j)
      moved += response(p, j) * (moments_.mean[j].hi * system_.scaling.scale[j]);
    intercept_squares += moved * moved;
  }
  for (Index t = 0; t < x_.cols(); ++t) {
    const double noise = state_[t].noise;
    Dd intercept = mean_response(t);
    for (Index j = 0; j < m(); ++j) {
      const bool fixed = system_.scaling.scaled_norm[j] == 0;
      if (!fixed && noise * response.col(j).norm() > kEachTolerance * std::abs(x_(j, t).hi))
        return false;
      intercept -= coef(j, t) * moments_.mean[j].hi;
    }
    // The means are good to a tenth of the products' noise.
    const double from_means = 0.1 / std::sqrt(moments_.weight.hi);
    const double error = noise * (std::sqrt(intercept_squares) + from_means) * unit(t);
    if (problem_.intercept && error > kEachTolerance * std::abs(intercept.hi)) return false;
  }
  return true;
}

Dd Refinement::coef(Index feature, Index t) const {
  const Dd moved = scaled(scaled(x_(feature, t), system_.scaling.scale[feature]), unit(t));
  return prior_.size() == 0 ? moved
                            : moved + scaled(prior_(feature, t), unit(t) / moments_.unit[feature]);
}

Dd Refinement::mean_response(Index t) const {
  return moments_.mean[m() + targets_[t]] + state_[t].mean_correction;
}

double Refinement::term_size(Index t) const { return reference(t) * model_.largest_norm * unit(t); }

double Refinement::residual_norm(Index t) const {
  const Target& target = state_[t];
  const bool none =
      target.rss.hi <= std::max(target.rss_noise, std::pow(kNoResidual * target.norm, 2));
  return none ? 0.0 : std::sqrt(target.rss.hi) * unit(t);
}

}  // namespace gramfit::detail
