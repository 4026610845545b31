// If the coefficient of e is b, then y − b·e is unrelated to the instruments. With b = estimate +
// scale·tan φ, that column is in proportion to u·cos φ − scale·e·sin φ. Wald's statistic is then a
// smooth function on a circle, where b = ±∞ is a point like any other. It is cut at its turning
// points, so that each arc crosses the critical value at most once.
#include <gramfit/instruments.hpp>
#include <numbers>

#include "algebra/ldlt.hpp"
#include "results/distributions.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

constexpr int kArcs = 720;
constexpr double kQuarterTurn = std::numbers::pi / 2;

double wald_at(const ReducedForm& form, double angle, Runtime& runtime) {
  const Index q = form.coef.rows();
  const double c = std::cos(angle);
  const double s = std::sin(angle);
  const auto part = [&](Index i) { return map(form.cov).middleRows(i * q, q); };
  const MatD cov = c * c * part(0) + s * s * part(1) - c * s * (part(2) - part(0) - part(1));
  const double size = cov.diagonal().maxCoeff();
  const std::optional<Ldlt> factor = Ldlt::factor(cov / size, runtime);
  if (!factor) return kInfinity;
  const MatD gaps = (c * map(form.coef).col(0) - s * map(form.coef).col(1)).transpose();
  MatD solved = gaps;
  factor->solve_rows(solved, runtime);
  return gaps.cwiseProduct(solved).sum() / size / static_cast<double>(q);
}

// The last point from `inside` towards `outside` at which the test holds.
double boundary(double inside, double outside, const std::function<bool(double)>& holds) {
  for (int step = 0; step < 100; ++step) {
    const double middle = (inside + outside) / 2;
    (holds(middle) ? inside : outside) = middle;
  }
  return inside;
}

// By thirds, for a function with one minimum between the two.
double least_between(double low, double high, const std::function<double(double)>& function) {
  for (int step = 0; step < 90; ++step) {
    const double third = (high - low) / 3;
    if (function(low + third) < function(high - third)) {
      high -= third;
    } else {
      low += third;
    }
  }
  return low;
}

// A grid on the circle, with the turning points that lie between its own.
std::vector<double> arcs_of(const std::function<double(double)>& statistic) {
  const auto place = [](int i) { return kQuarterTurn * (2.0 * i / kArcs - 1); };
  std::vector<double> values;
  for (int i = -1; i <= kArcs; ++i) values.push_back(statistic(place(i)));
  std::vector<double> angles{kQuarterTurn};
  for (int i = 0; i < kArcs; ++i) {
    angles.push_back(place(i));
    const double before = values[i] - values[i + 1];
    const double after = values[i + 2] - values[i + 1];
    if (!(before * after >= 0) || before == 0) continue;
    const double turning = least_between(place(i - 1), place(i + 1), [&](double angle) {
      return std::copysign(1.0, before) * statistic(angle);
    });
    angles.push_back(turning < -kQuarterTurn ? turning + 2 * kQuarterTurn : turning);
  }
  std::ranges::sort(angles);
  return angles;
}

}  // namespace
}  // namespace detail

using namespace detail;

std::vector<std::pair<double, double>> IvFit::anderson_rubin(double level, Index target) const {
  if (!(level > 0 && level < 1)) refuse("level is ", level, "; it must be between 0 and 1");
  if (first_stage.size() != 1)
    refuse("the Anderson-Rubin set is for one endogenous feature, and the fit has ",
           first_stage.size(), "; use conf_int");
  if (target < 0 || target >= std::min(coef.cols(), std::ssize(reduced_forms)))
    refuse("target is ", target, "; choose from 0 to ", coef.cols() - 1);
  const ReducedForm& form = reduced_forms[target];
  const Index q = form.coef.rows();
  if (form.coef.cols() != 2 || form.cov.rows() != 3 * q || form.cov.cols() != q || coef.rows() == 0)
    refuse("the fit's reduced form is damaged; use a fit as an estimator returned it");
  const double estimate = coef(coef.rows() - 1, target);
  if (q == 0 || !map(form.cov).allFinite() || !(form.df > 0) ||
      (!cluster_counts.empty() && static_cast<double>(q) > form.df))
    return {{kNaN, kNaN}};
  if (rss[target] == 0) return {{estimate, estimate}};

  Runtime runtime(1);
  const auto statistic = [&](double angle) { return wald_at(form, angle, runtime); };
  const double critical = std::tan(boundary(0, kQuarterTurn, [&](double angle) {
    return f_tail(std::tan(angle), static_cast<double>(q), form.df) >= 1 - level;
  }));
  const auto holds = [&](double angle) { return statistic(angle) <= critical; };
  const auto value = [&](double angle) { return estimate + form.scale * std::tan(angle); };
  const std::vector<double> angles = arcs_of(statistic);
  std::vector<std::pair<double, double>> set;
  bool inside = holds(angles[0]);
  if (inside) set.emplace_back(-kInfinity, kInfinity);
  for (std::size_t i = 1; i < angles.size(); ++i) {
    if (holds(angles[i]) == inside) continue;
    inside = !inside;
    if (inside) {
      set.emplace_back(value(boundary(angles[i], angles[i - 1], holds)), kInfinity);
    } else {
      set.back().second = value(boundary(angles[i - 1], angles[i], holds));
    }
  }
  return set;
}

}  // namespace gramfit
