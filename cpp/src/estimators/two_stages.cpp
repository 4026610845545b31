#include "estimators/two_stages.hpp"

#include <set>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "estimators/least_squares.hpp"
#include "solvers/solve.hpp"

namespace gramfit::detail {
namespace {

Indices indices_of(Span span) {
  Indices all = first_indices(span.count);
  for (Index& j : all) j += span.first;
  return all;
}

Indices terms_beside(const Features& features, Index left_out_first, Index left_out_end) {
  Indices terms = first_indices(std::ssize(features.terms()));
  terms.erase(terms.begin() + left_out_first, terms.begin() + left_out_end);
  return terms;
}

// Each stage must hold the margins that an origin brings in: a constant, and those of a product.
Features about_shared_origin(Sample& sample, Roles roles) {
  const Features& moved = sample.about_origin();
  if (!sample.intercept || moved.raw()) return moved.about({});
  const Index instruments = roles.controls + roles.endogenous;
  std::set<Index> held;
  for (const Indices& terms : {terms_beside(moved, roles.controls, instruments),
                               terms_beside(moved, instruments, std::ssize(moved.terms()))}) {
    const Features stage = moved.of_terms(terms);
    const std::vector<int> powers = stage.origin_powers();
    for (const BoundTerm& bound : stage.terms()) {
      for (Index i = 0; i < std::ssize(bound.inputs) && !stage.raw(); ++i) {
        const Index slot = bound.first_input + i;
        if (stage.layout().origin[slot] != 0 && powers[slot] == 0) held.insert(bound.inputs[i]);
      }
    }
  }
  std::vector<double> origin = moved.layout().origin;
  for (const BoundTerm& bound : moved.terms()) {
    for (Index i = 0; i < std::ssize(bound.inputs); ++i) {
      if (held.contains(bound.inputs[i])) origin[bound.first_input + i] = 0;
    }
  }
  return moved.about(std::move(origin));
}

// The 2-norm of each column of weights, with its rows times these sizes.
VecD weighted_norms(const MatDd& weights, const VecD& sizes) {
  return VecD::NullaryExpr(weights.cols(), [&](Index c) {
    return safe_norm(weights.col(c).cast<double>().cwiseProduct(sizes));
  });
}

}  // namespace

TwoStages::TwoStages(Sample& sample, Roles roles)
    : sample_(sample),
      runtime_(sample.runtime),
      whole_(about_shared_origin(sample, roles)),
      sums_(sample.sums(whole_, sample.precision == Precision::extended)) {
  const Index m = sums_.m();
  const Index k = sums_.k();
  require_memory(8 * cells(m + k, m + k), "two stages of ", m, " features and ", k, " targets");
  gram_.setZero(m + k, m + k);
  gram_.topLeftCorner(m, m) = sums_.full_xx();
  gram_.topRightCorner(m, k) = sums_.xy;
  gram_.bottomLeftCorner(k, m) = sums_.xy.transpose();
  gram_.diagonal().tail(k) = sums_.yy;
  norms_ = VecD::NullaryExpr(m + k, [&](Index j) {
    return (sample.intercept ? sums_.norm(j) : sums_.size(j)) * sums_.unit[j];
  });
  const Index first_instrument = roles.controls + roles.endogenous;
  first_ = regression(roles.controls, first_instrument);
  second_ = regression(first_instrument, std::ssize(whole_.terms()));
  endogenous_ = {whole_.terms()[roles.controls].span.first, m - std::ssize(first_.own)};

  const Index p = endogenous_.count;
  Indices columns = indices_of(endogenous_);
  for (Index t = 0; t < k; ++t) columns.push_back(m + t);
  Regression both = first_;
  both.columns = picked(columns);
  const MatDd coef = solved(both, Wanted::coefficients).precise_coef();
  MatDd weights = MatDd::Zero(m + k, p + k);
  weights(first_.own, Eigen::seqN(0, p + k)) = coef;
  VecDd constants = VecDd::Zero(p + k);
  if (sample.intercept)
    constants = sums_.mean(columns) - product(weights.transpose(), sums_.mean, runtime_).col(0);
  second_.replaced = p;
  second_.columns = {weights.leftCols(p), constants.head(p)};
  projected_targets_ = {weights.rightCols(k), constants.tail(k)};
}

TwoStages::Regression TwoStages::regression(Index left_out_first, Index left_out_end) const {
  Regression result;
  result.terms = terms_beside(whole_, left_out_first, left_out_end);
  for (const Index t : result.terms)
    std::ranges::copy(indices_of(whole_.terms()[t].span), std::back_inserter(result.own));
  return result;
}

TwoStages::Combinations TwoStages::picked(const Indices& columns) const {
  const Index count = std::ssize(columns);
  Combinations result{MatDd::Zero(gram_.rows(), count), VecDd::Zero(count)};
  for (Index c = 0; c < count; ++c) result.weights(columns[c], c) = 1.0;
  return result;
}

Sums<Dd> TwoStages::sums_of(const Regression& regression) const {
  const auto& [terms, own, replaced, columns] = regression;
  const Index m = std::ssize(own);
  const Index plain = m - replaced;
  const Index count = columns.weights.cols();
  const Indices kept(own.begin(), own.begin() + plain);
  // A first stage has the errors of the feature that it stands for, beside those of its own terms.
  VecD bounds = weighted_norms(columns.weights, norms_);
  for (Index c = 0; c < replaced; ++c) bounds[c] += norms_[own[plain + c]];
  const VecD units = bounds.unaryExpr(&unit_for);
  const MatDd weights =
      scale_rows(units.cwiseInverse(), scale_rows(sums_.unit, columns.weights).transpose())
          .transpose();
  const MatDd with_all = product(gram_, weights, runtime_);
  const MatDd with_kept = with_all(kept, Eigen::seqN(0, count));
  const MatDd with_replaced = product(weights.leftCols(replaced).transpose(), with_all, runtime_);

  Sums<Dd> sums = Sums<Dd>::zero(m, count - replaced);
  static_cast<FirstMoments&>(sums) = static_cast<const FirstMoments&>(sums_);
  sums.xx.topLeftCorner(plain, plain) = gram_(kept, kept);
  sums.xx.topRightCorner(plain, replaced) = with_kept.leftCols(replaced);
  sums.xx.bottomRightCorner(replaced, replaced) = with_replaced.leftCols(replaced);
  sums.xy.topRows(plain) = with_kept.rightCols(sums.k());
  sums.xy.bottomRows(replaced) = with_replaced.rightCols(sums.k());
  for (Index t = 0; t < sums.k(); ++t)
    sums.yy[t] = weights.col(replaced + t).cwiseProduct(with_all.col(replaced + t)).sum();
  sums.mean.resize(plain + count);
  sums.mean.head(plain) = sums_.mean(kept);
  sums.mean.tail(count) =
      columns.constants + product(columns.weights.transpose(), sums_.mean, runtime_).col(0);
  sums.unit.resize(plain + count);
  sums.unit.head(plain) = sums_.unit(kept);
  sums.unit.tail(count) = units;
  Indices inputs;
  for (const Index t : terms) {
    const BoundTerm& bound = whole_.terms()[t];
    std::ranges::copy(indices_of({bound.first_input, std::ssize(bound.inputs)}),
                      std::back_inserter(inputs));
  }
  if (sums_.magnitude.size() > 0) sums.magnitude = sums_.magnitude(inputs);

  // Where columns cancel, their errors do not.
  double ratio = 1;
  for (Index c = 0; c < count; ++c) {
    const Index j = plain + c;
    const double norm = (sample_.intercept ? sums.norm(j) : sums.size(j)) * units[c];
    if (sums_.error < kUnitRoundoff && norm <= 2 * kStoredRounding * bounds[c]) {
      if (j < m) sums.clear(j);
    } else if (bounds[c] > 0) {
      ratio = std::max(ratio, bounds[c] / norm);
    }
  }
  sums.error = std::min(1.0, sums_.error * ratio * ratio);
  return sums;
}

Absorption TwoStages::absorbed_of(const Regression& regression) const {
  const Absorbed* effects = sample_.absorbed(whole_.layout());
  if (effects == nullptr) return {};
  Absorption taken = effects->summary();
  const Index m = std::ssize(regression.own);
  const Index k = regression.columns.weights.cols() - regression.replaced;
  for (VecD* sizes : {&taken.spread, &taken.error}) {
    VecD own(m + k);
    own.head(m) = (*sizes)(regression.own);
    own.tail(k) = weighted_norms(regression.columns.weights.rightCols(k), *sizes);
    *sizes = std::move(own);
  }
  return taken;
}

Solution TwoStages::solved(const Regression& regression, Wanted wanted) const {
  const SumsAbout sums{whole_.of_terms(regression.terms), sums_of(regression)};
  Sample sample(sums, sample_.intercept, runtime_, absorbed_of(regression));
  return solve(sample, Penalty::none({}, sample.m()), std::vector(sample.k(), 0.0), wanted);
}

// Only their parts in the features.
MatDd TwoStages::as_functions(const Combinations& columns) const {
  const Index m = sums_.m();
  MatDd functions(m + 1, columns.weights.cols());
  functions.topRows(m) = columns.weights.topRows(m);
  const VecDd centre =
      sums_.mean.head(m).cast<double>().cast<Dd>() * Dd(sample_.intercept ? 1.0 : 0.0);
  functions.row(m) =
      (columns.constants + product(functions.topRows(m).transpose(), centre, runtime_).col(0))
          .transpose();
  return functions;
}

EmbeddedFit TwoStages::embedded(const Regression& regression, const Combinations& observed) const {
  const Index m = sums_.m();
  const Index k = observed.weights.cols();
  Solution solution = solved(regression, Wanted::covariance);
  if (sample_.precision == Precision::extended) solution.keep_low_parts();
  const Sums<Dd> own = sums_of({{}, {}, 0, observed});
  VecD spreads(k);
  for (Index t = 0; t < k; ++t) {
    spreads[t] = own.norm(t) * own.unit[t];
    solution.total_norm[t] =
        sample_.intercept || !solution.constant.empty() ? spreads[t] : own.size(t) * own.unit[t];
  }
  Indices targets(k, -1);
  for (Index t = 0; t < k; ++t) {
    for (Index j = 0; j < sums_.k(); ++j)
      targets[t] = observed.weights(m + j, t).hi != 0 ? j : targets[t];
  }
  const Combinations& all = regression.columns;
  EmbeddedFit result{least_squares_of(solution, sample_.factors()),
                     {whole_, sums_.mean.cast<double>() * (sample_.intercept ? 1.0 : 0.0),
                      regression.own, std::move(targets), as_functions(observed),
                      as_functions({all.weights.leftCols(regression.replaced),
                                    all.constants.head(regression.replaced)})},
                     std::move(spreads)};
  if (const Absorbed* effects = sample_.absorbed(whole_.layout()))
    count_effects_in_r2(weighted_norms(observed.weights, effects->summary().spread), result.fit);
  return result;
}

// Its target is the feature that the user sees, and not that about an origin.
EmbeddedFit TwoStages::first_stage(Index j) const {
  const AffineMap raw = whole_.map_to(whole_.about({}));
  Regression regression = first_;
  regression.columns = {MatDd::Zero(gram_.rows(), 1),
                        raw.constant.segment(endogenous_.first + j, 1)};
  for_each_entry(raw.matrix, [&](Index row, Index column, Dd value) {
    if (column == endogenous_.first + j) regression.columns.weights(row, 0) = value;
  });
  return embedded(regression, regression.columns);
}

EmbeddedFit TwoStages::second_stage() const {
  const Index p = endogenous_.count;
  const Index k = sums_.k();
  const Combinations targets = picked(indices_of({sums_.m(), k}));
  Regression regression = second_;
  auto& [weights, constants] = regression.columns;
  weights.conservativeResize(Eigen::NoChange, p + k);
  constants.conservativeResize(p + k);
  weights.rightCols(k) = targets.weights;
  constants.tail(k).setZero();
  const MatDd coef = solved(regression, Wanted::coefficients).precise_coef().bottomRows(p);
  const MatDd gaps = second_.columns.weights - picked(indices_of(endogenous_)).weights;
  weights.rightCols(k) += product(gaps, coef, runtime_);
  constants.tail(k) = product(coef.transpose(), second_.columns.constants, runtime_);
  EmbeddedFit result = embedded(regression, targets);
  for (auto* each : {&result.fit.log_likelihood, &result.fit.aic, &result.fit.bic})
    each->assign(k, kNaN);
  return result;
}

EmbeddedFit TwoStages::reduced_form(Index target, double coef, double scale) const {
  const Index y = sums_.m() + target;
  Regression regression = first_;
  regression.columns = picked({y, endogenous_.first, y});
  regression.columns.weights.row(endogenous_.first) << Dd(-coef), Dd(scale), Dd::sum(scale, -coef);
  return embedded(regression, regression.columns);
}

double TwoStages::explained(const LeastSquaresFit& second, Index target) const {
  const Index m = second.coef.rows();
  const Index p = endogenous_.count;
  const VecDd coef = prediction_functions(second).col(target).head(m);
  Combinations rest{projected_targets_.weights.col(target), VecDd::Zero(1)};
  rest.weights -= product(second_.columns.weights, coef.tail(p), runtime_);
  rest.weights.topRows(m - p) -= coef.head(m - p);
  const Sums<Dd> sums = sums_of({{}, {}, 0, rest});
  return (sample_.intercept ? sums.norm(0) : sums.size(0)) * sums.unit[0];
}

}  // namespace gramfit::detail
