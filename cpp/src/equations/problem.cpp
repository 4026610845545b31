#include "equations/problem.hpp"

#include <utility>

#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"
#include "equations/null_vectors.hpp"
#include "equations/single.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

// A value that was rounded to double is off by a fraction of its size before centring, not after.
// That is judged on all the rows together, since a column may be nearly constant in some of them.
template <class T>
double evaluation_error(const Features& features, const Sums<T>& sums) {
  double worst = 0;
  for (const BoundTerm& bound : features.terms()) {
    if (bound.term->is_indicator()) continue;
    // Columns that count as summing to exactly 1 miss that by a rounding.
    const int roundings = bound.term->roundings() + (bound.term->sums_to_one() ? 1 : 0);
    const double rounding = std::sqrt(roundings) * kUnitRoundoff;
    for (Index j = bound.span.first; j < bound.span.first + bound.span.count && rounding > 0; ++j) {
      if (sums.norm(j) > 0) worst = std::max(worst, rounding * sums.size(j) / sums.norm(j));
    }
  }
  return std::min(1.0, worst);
}

// In the data's units, for the block's columns.
template <class T>
VecD sensitivity_of(const Problem& problem, const Sums<T>& sums) {
  const Index m = sums.m();
  VecD size(m);
  for (Index j = 0; j < m; ++j) size[j] = sums.size(j) * sums.unit[j];
  if (problem.features.plain() && sums.magnitude.size() == 0) return size;
  VecD norm = size;
  for (Index j = 0; j < m && problem.intercept; ++j) norm[j] = sums.norm(j) * sums.unit[j];
  const VecD magnitude = sums.magnitude.size() > 0
                             ? sums.magnitude
                             : VecD::Constant(problem.features.input_count(), kUnmeasured);
  return problem.features.sensitivity({norm, size, sums.mean.head(m).template cast<double>(),
                                       std::sqrt(sums.weight.hi), magnitude, nullptr});
}

// Makes one column 1 less the others of its span.
void make_complement(Span span, Index p, Sums<Dd>& sums) {
  VecDd row = VecDd::Zero(sums.m());
  sums.xy.row(p).setZero();
  sums.mean[p] = 1.0;
  const auto others = [&](auto visit) {
    for (Index j = span.first; j < span.first + span.count; ++j) {
      if (j != p) visit(j, sums.unit[j] / sums.unit[p]);
    }
  };
  others([&](Index j, double ratio) {
    for (Index i = 0; i < sums.m(); ++i)
      row[i] -= scaled(sums.xx(std::min(i, j), std::max(i, j)), ratio);
    sums.xy.row(p) -= sums.xy.row(j) * Dd(ratio);
    sums.mean[p] -= sums.mean[j];
  });
  row[p] = 0.0;
  others([&](Index j, double ratio) { row[p] -= scaled(row[j], ratio); });
  for (Index i = 0; i < sums.m(); ++i) sums.xx(std::min(i, p), std::max(i, p)) = row[i];
}

void set_coordinates(Problem& problem, const std::function<const Sums<Dd>&()>& sums,
                     Runtime& runtime) {
  problem.implied_null = implied_null(problem.features, problem.intercept);
  if (problem.features.raw()) return;
  problem.coordinates = Coordinates(problem.features, problem.intercept, sums, runtime);
  problem.raw_penalty = problem.penalty.diagonal();
  if (!problem.coordinates.far_from_zero() || problem.penalty.diagonal().isZero(0)) {
    problem.penalty = problem.penalty.in_coordinates(problem.coordinates.to_raw());
    return;
  }
  Sums<Dd> present = sums();
  problem.convert(present);
  VecD norms(problem.m());
  for (Index j = 0; j < norms.size(); ++j)
    norms[j] = (problem.intercept ? present.norm(j) : present.size(j)) * present.unit[j];
  problem.penalty =
      Penalty(problem.coordinates.diagonalise(problem.penalty.root(runtime), norms, runtime));
}

}  // namespace

Penalty Problem::raw_norm() const {
  const Penalty identity(VecD::Ones(m()));
  return coordinates.raw() ? identity : identity.in_coordinates(coordinates.to_raw());
}

std::vector<std::pair<Span, Index>> Problem::partitions_of_unity(const VecDd& mean) const {
  std::vector<std::pair<Span, Index>> found;
  for (const BoundTerm& bound : features.terms()) {
    if (!bound.term->sums_to_one()) continue;
    Eigen::Index fullest = 0;
    mean.segment(bound.span.first, bound.span.count).cast<double>().maxCoeff(&fullest);
    found.emplace_back(bound.span, bound.span.first + fullest);
  }
  if (!intercept && found.size() == 1) found.clear();
  return found;
}

template <class T>
void Problem::convert(Sums<T>& sums) const {
  if constexpr (kExtended<T>) {
    for (const auto& [span, fullest] : partitions_of_unity(sums.mean)) {
      if (sums.error < kUnitRoundoff) make_complement(span, fullest, sums);
    }
  }
  const std::optional<AffineMap>& map = coordinates.from_block();
  if (!map) return;
  const VecD bounds = sums.mapped_norm_bounds(*map);
  sums = sums.mapped(*map);
  // Where columns cancel, their errors do not. One of which nothing is left was a dependence.
  double ratio = 1;
  for (Index j = 0; j < m(); ++j) {
    const double bound = bounds[j] / sums.unit[j];
    if (sums.error < kUnitRoundoff && sums.norm(j) <= 2 * kStoredRounding * bound) {
      sums.xx.col(j).setZero();
      sums.xx.row(j).setZero();
      sums.xy.row(j).setZero();
    } else if (bound > 0) {
      ratio = std::max(ratio, bound / (intercept ? sums.norm(j) : sums.size(j)));
    }
  }
  sums.error = std::min(1.0, sums.error * ratio * ratio);
}

template <class T>
void Problem::prepare(Sums<T>& sums) const {
  require_weight(sums.weight.hi);
  VecD sensitivity = sensitivity_of(*this, sums);
  if (rows != nullptr && rows->absorbed() != nullptr) sensitivity += rows->absorbed()->sensitivity;
  if (intercept && sums.error >= kUnitRoundoff)
    sums.error = std::max(sums.error, evaluation_error(features, sums));
  sums.target_spread.resize(sums.k());
  for (Index t = 0; t < sums.k(); ++t)
    sums.target_spread[t] = sums.norm(m() + t) * sums.unit[m() + t];
  if (const std::optional<AffineMap>& map = coordinates.from_block()) {
    VecD mapped = map->constant.cast<double>().cwiseAbs() * std::sqrt(sums.weight.hi);
    for_each_entry(map->matrix, [&](Index i, Index j, Dd value) {
      mapped[j] += std::abs(value.hi) * sensitivity[i];
    });
    sensitivity = mapped;
  }
  convert(sums);
  if (!intercept) sums.recentre(VecDd::Zero(sums.mean.size()));
  sensitivity.array() /= sums.unit.head(m()).array();
  sums.sensitivity = std::move(sensitivity);
}

template void Problem::convert(Sums<double>&) const;
template void Problem::convert(Sums<Dd>&) const;
template void Problem::prepare(Sums<double>&) const;
template void Problem::prepare(Sums<Dd>&) const;

template <class T>
void SumsCache::adopt(Sums<T> sums) {
  if (!problem_.intercept) problem_.convert(centred_.emplace(sums.template as<double>()));
  problem_.prepare(sums);
  if constexpr (kExtended<T>) {
    extended_ = std::move(sums);
  } else {
    rounded_ = std::move(sums);
  }
}

template void SumsCache::adopt(Sums<double>);
template void SumsCache::adopt(Sums<Dd>);

const Sums<double>* SumsCache::single() {
  if (rounded_ || extended_ || problem_.rows == nullptr ||
      problem_.precision != Precision::automatic)
    return nullptr;
  if (!std::exchange(tried_single_, true) && single_pays(*problem_.rows, runtime_)) {
    single_ = accumulate_single(*problem_.rows, runtime_);
    if (single_) problem_.prepare(*single_);
  }
  return single_ ? &*single_ : nullptr;
}

const Sums<double>& SumsCache::rounded() {
  if (!rounded_ && extended_) rounded_ = extended_->as<double>();
  if (!rounded_) adopt(accumulate<double>(*problem_.rows, problem_.rows->all(), runtime_));
  return rounded_.value();
}

const Sums<Dd>& SumsCache::extended() {
  if (!extended_ && problem_.may_revisit())
    adopt(accumulate<Dd>(*problem_.rows, problem_.rows->all(), runtime_));
  if (!extended_) extended_ = rounded().as<Dd>();
  return extended_.value();
}

const MatD& SumsCache::null_vectors() {
  if (!null_vectors_) null_vectors_ = confirmed_null_vectors(problem_, rounded(), runtime_);
  return *null_vectors_;
}

bool SumsCache::starts_extended() const {
  return problem_.precision == Precision::extended ||
         (extended_ && extended_->error < kUnitRoundoff);
}

const char* SumsCache::precision() const {
  if (starts_extended()) return "extended";
  return single_ && !rounded_ ? "single" : "double";
}

Job::Job(const Design& design, Penalty penalty, bool intercept, Precision precision,
         Runtime& threads)
    : Job({design.features(),
           &design,
           design.k(),
           intercept,
           precision,
           {},
           std::move(penalty),
           {},
           {}},
          threads) {
  std::optional<Sums<Dd>> early;
  const auto take_sums = [&]() -> const Sums<Dd>& {
    if (early) return *early;
    return early.emplace(problem.may_revisit()
                             ? accumulate<Dd>(design, design.all(), runtime)
                             : accumulate<double>(design, design.all(), runtime).as<Dd>());
  };
  set_coordinates(problem, take_sums, runtime);
  if (!early) return;
  if (problem.may_revisit()) problem.precision = Precision::extended;
  sums.adopt(*std::move(early));
}

Job::Job(const Sums<Dd>& given, const Features& features, Penalty penalty, bool intercept,
         Runtime& threads)
    : Job({features,
           nullptr,
           given.k(),
           intercept,
           given.error < kUnitRoundoff ? Precision::extended : Precision::standard,
           {},
           std::move(penalty),
           {},
           {}},
          threads) {
  set_coordinates(problem, [&]() -> const Sums<Dd>& { return given; }, runtime);
  if (problem.precision == Precision::extended) {
    sums.adopt(given);
  } else {
    sums.adopt(given.as<double>());
  }
}

}  // namespace gramfit::detail
