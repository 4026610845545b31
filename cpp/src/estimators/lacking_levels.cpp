#include "estimators/lacking_levels.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"

namespace gramfit::detail {
namespace {

constexpr std::size_t kMostPatterns = 1024;
// The means of indicators that cover all the rows add up to at least this.
constexpr double kWholeShare = 1 - 1e-13;

}  // namespace

LevelPatterns::LevelPatterns(const Features& features, bool intercept, bool penalised)
    : features_(features), intercept_(intercept), penalised_(penalised) {
  const auto is_category = [](const BoundTerm* leaf) {
    return leaf->term->learns() == Learns::levels;
  };
  const auto is_spline = [](const BoundTerm* leaf) {
    return leaf->term->sums_to_one() && !leaf->term->is_indicator();
  };
  for (const BoundTerm& bound : features.terms()) {
    const std::vector<const BoundTerm*> leaves = bound.leaves();
    centres_ =
        centres_ || (!penalised && leaves.size() > 1 && std::ranges::any_of(leaves, is_spline));
    if (std::ranges::none_of(leaves, is_category)) continue;
    for (Index j = 0; j < bound.span.count; ++j) level_columns_.push_back(bound.span.first + j);
    if (leaves.size() == 1 && !bound.term->sums_to_one() && intercept && !penalised)
      dropping_.push_back(bound.span);
  }
}

const LevelPattern& LevelPatterns::of(const VecD& mean, const std::function<bool(Index)>& is_zero) {
  key_.clear();
  std::ranges::copy_if(level_columns_, std::back_inserter(key_), is_zero);
  const Index absent = std::ssize(key_);
  for (const auto [first, count] : dropping_) {
    if (!(mean.segment(first, count).sum() >= kWholeShare)) continue;
    Index reference = first;
    while (reference + 1 < first + count && is_zero(reference)) ++reference;
    key_.push_back(reference);
  }
  key_.push_back(absent);
  if (const auto found = known_.find(key_); found != known_.end() && !centres_)
    return found->second;
  LevelPattern pattern{
      {key_.begin(), key_.begin() + absent}, {key_.begin() + absent, key_.end() - 1}, {}, {}};
  constrain(pattern, mean);
  return known_.emplace(key_, std::move(pattern))->second;
}

// Under a penalty, the constraints are those that it meets anyway: least norm.
void LevelPatterns::constrain(LevelPattern& pattern, const VecD& mean) const {
  const Index m = features_.count();
  MatD null = implied_null(features_, intercept_, pattern.absent);
  pattern.directions = pattern.normals = MatD(m, 0);
  Indices held = pattern.absent;
  for (const Index reference : pattern.references) {
    const Span span = *std::ranges::find_if(
        dropping_, [&](Span each) { return reference < each.first + each.count; });
    null.conservativeResize(m, null.cols() + 1);
    null.rightCols(1).setZero().middleRows(span.first, span.count).setOnes();
    held.push_back(reference);
  }
  if (null.cols() == 0) return;
  Runtime runtime(1);
  Constraints found;
  if (penalised_) {
    found.directions = found.normals =
        product(MatDd(null.cast<Dd>()), orthonormalise(null.cast<Dd>(), runtime).root, runtime);
  } else {
    const Hierarchy hierarchy(features_, [](const BoundTerm&) { return VecD(); }, mean);
    found = hierarchy.constraints(null.cast<Dd>(), runtime, held);
  }
  const VecD lengths = found.normals.cast<double>().colwise().norm();
  pattern.normals = found.normals.cast<double>() * lengths.cwiseInverse().asDiagonal();
  pattern.directions = found.directions.cast<double>() * lengths.asDiagonal();
}

void LevelPatterns::forget() {
  if (known_.size() > kMostPatterns) known_.clear();
}

}  // namespace gramfit::detail
