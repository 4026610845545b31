#include "mixed/additive_plan.hpp"

#include <algorithm>
#include <set>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

MatD read_lams(const Lams& given, Index penalties, Index targets) {
  MatD lams = MatD::Constant(penalties, targets, kNaN);
  if (given.empty()) return lams;
  const bool shared = std::ssize(given) == penalties;
  if (!shared && std::ssize(given) != penalties * targets) {
    refuse("lams has ", given.size(), " values and the basis has ", penalties,
           " penalties; give one for each, in the order of the terms");
  }
  for (Index j = 0; j < penalties; ++j) {
    for (Index t = 0; t < targets; ++t) {
      const std::optional<double> lam = given[shared ? j : j * targets + t];
      if (lam && !(*lam >= 0))
        refuse("lams has ", *lam, "; each must be from 0 to infinity, or be left to the evidence");
      lams(j, t) = lam.value_or(kNaN);
      if ((lams(j, t) == 0) != (lams(j, 0) == 0))
        refuse("lams has 0 for penalty ", j,
               " of only some targets; give 0 for all of them, or fit them apart");
    }
  }
  return lams;
}

// A term's penalty refers to its raw columns. Without an intercept, what an origin adds to the
// columns must go to a constant that no penalty sees.
Features raw_where_needed(const Features& features, const Smoothing& smoothing, bool intercept) {
  const std::vector<BoundTerm>& terms = features.terms();
  const auto constant =
      std::ranges::find_if(terms, [](const BoundTerm& bound) { return bound.term->sums_to_one(); });
  const bool free = constant != terms.end() && smoothing.removed.empty() &&
                    smoothing.strengths.row(constant->span.first).isZero(0);
  if (features.raw() || !(intercept || free)) return features.about({});
  std::set<Index> penalised;
  for (const BoundTerm& bound : terms) {
    if (bound.term->origin_power() > 0 &&
        !smoothing.strengths.middleRows(bound.span.first, bound.span.count).isZero(0))
      penalised.insert(bound.inputs.begin(), bound.inputs.end());
  }
  std::vector<double> origin = features.layout().origin;
  for (const BoundTerm& bound : terms) {
    for (Index i = 0; i < std::ssize(bound.inputs); ++i) {
      if (penalised.contains(bound.inputs[i])) origin[bound.first_input + i] = 0;
    }
  }
  return features.about(std::move(origin));
}

bool has_many_levels(const BoundTerm& bound) {
  return bound.stencil.size() == 1 && !bound.term->is_smooth() &&
         bound.span.count > blocking::kMostDenseLevels;
}

// The number of the penalty that is λ·I on these columns and nothing else, if it is their only one.
Index only_identity_on(Span span, const MatD& strengths) {
  const auto own = strengths.middleRows(span.first, span.count);
  const auto count = static_cast<double>(span.count);
  for (Index j = 0; j < strengths.cols(); ++j) {
    if (own.col(j).isOnes(0) && own.sum() == count && strengths.col(j).sum() == count) return j;
  }
  return -1;
}

}  // namespace

AdditivePlan::AdditivePlan(const Features& about, const Hierarchy& hierarchy, const Lams& given,
                           Index targets, bool fits_intercept, bool may_eliminate, Runtime& runtime)
    : intercept(fits_intercept),
      lams(read_lams(given, about.penalties(), targets)),
      smoothing(hierarchy.smoothing(runtime)),
      features(raw_where_needed(about, smoothing, intercept)),
      rest(features) {
  for (Index j = 0; j < lams.rows(); ++j) {
    if (lams(j, 0) == 0) smoothing.strengths.col(j).setZero();
  }
  for (Index t = 0; t < std::ssize(features.terms()) && may_eliminate; ++t) {
    const BoundTerm& bound = features.terms()[t];
    if (!has_many_levels(bound) || bound.span.count <= levels.count) continue;
    const Index penalty = only_identity_on(bound.span, smoothing.strengths);
    if (penalty < 0) continue;
    eliminated_term = t;
    eliminated_penalty = penalty;
    levels = bound.span;
  }
  if (eliminated_term >= 0) rest = features.without(eliminated_term);
  rest_smoothing = {smoothing.rotations, MatD(rest.count(), lams.rows()), smoothing.removed};
  for (Index& j : rest_smoothing.removed) j -= j < levels.first ? 0 : levels.count;
  for (Index j = 0; j < rest.count(); ++j)
    rest_smoothing.strengths.row(j) = smoothing.strengths.row(feature(j));
  for (Smoothing::Rotation& rotation : rest_smoothing.rotations) {
    for (Index& j : rotation.columns) j -= j < levels.first ? 0 : levels.count;
  }
  sparse.resize(rest.count());
  for (const BoundTerm& bound : rest.terms()) {
    if (has_many_levels(bound))
      std::fill_n(sparse.begin() + bound.span.first, bound.span.count, true);
  }
  for (const Smoothing::Rotation& rotation : rest_smoothing.rotations) {
    for (const Index j : rotation.columns) sparse[j] = false;
  }
}

MatDd AdditivePlan::joined(const MatDd& others, const MatDd& own) const {
  MatDd all(others.rows() + levels.count, others.cols());
  all.topRows(levels.first) = others.topRows(levels.first);
  all.middleRows(levels.first, levels.count) = own;
  all.bottomRows(others.rows() - levels.first) = others.bottomRows(others.rows() - levels.first);
  return all;
}

}  // namespace gramfit::detail
