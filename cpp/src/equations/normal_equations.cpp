#include "equations/normal_equations.hpp"

#include "equations/null_vectors.hpp"
#include "equations/single.hpp"
#include "equations/stability.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

void set_coordinates(Problem& problem, const std::function<const Sums<Dd>&()>& sums,
                     Runtime& runtime) {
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
  if (!problem.penalty.is_diagonal()) require_stable(problem, norms, sums(), runtime);
  problem.penalty =
      Penalty(problem.coordinates.diagonalise(problem.penalty.root(runtime), norms, runtime));
}

}  // namespace

NormalEquations::NormalEquations(Sample& sample, const Features& features, Penalty penalty)
    : NormalEquations(sample.pose(features, std::move(penalty)), sample.runtime) {
  const MatD mean = std::move(problem.penalty.mean);
  std::optional<Sums<Dd>> early;
  const auto take_sums = [&]() -> const Sums<Dd>& {
    return early ? *early : early.emplace(sample.sums(features, problem.may_revisit()));
  };
  if (problem.rows == nullptr) take_sums();
  set_coordinates(problem, take_sums, runtime);
  problem.prior_mean = problem.coordinates.from_raw(mean.cast<Dd>());
  if (!early) return;
  if (problem.may_revisit()) problem.precision = Precision::extended;
  if (problem.rows == nullptr && problem.precision == Precision::standard) {
    adopt(early->as<double>());
  } else {
    adopt(*std::move(early));
  }
}

template <class T>
void NormalEquations::adopt(Sums<T> sums) {
  if (!problem.intercept) problem.convert(centred_.emplace(sums.template as<double>()));
  problem.prepare(sums);
  if constexpr (kExtended<T>) {
    extended_ = std::move(sums);
  } else {
    rounded_ = std::move(sums);
  }
}

template void NormalEquations::adopt(Sums<double>);
template void NormalEquations::adopt(Sums<Dd>);

const Sums<double>* NormalEquations::single() {
  if (rounded_ || extended_ || problem.rows == nullptr || problem.precision != Precision::automatic)
    return nullptr;
  if (!std::exchange(tried_single_, true) && single_pays(*problem.rows, runtime)) {
    single_ = accumulate_single(*problem.rows, runtime);
    if (single_) problem.prepare(*single_);
  }
  return single_ ? &*single_ : nullptr;
}

const Sums<double>& NormalEquations::rounded() {
  if (!rounded_ && extended_) rounded_ = extended_->as<double>();
  if (!rounded_) adopt(accumulate<double>(*problem.rows, problem.rows->all(), runtime));
  return rounded_.value();
}

const Sums<Dd>& NormalEquations::extended() {
  if (!extended_ && problem.may_revisit())
    adopt(accumulate<Dd>(*problem.rows, problem.rows->all(), runtime));
  if (!extended_) extended_ = rounded().as<Dd>();
  return extended_.value();
}

const MatD& NormalEquations::null_vectors() {
  if (!null_vectors_) null_vectors_ = confirmed_null_vectors(problem, rounded(), runtime);
  return *null_vectors_;
}

bool NormalEquations::starts_extended() const {
  return problem.precision == Precision::extended ||
         (extended_ && extended_->error < kUnitRoundoff);
}

const char* NormalEquations::precision() const {
  if (starts_extended()) return "extended";
  return single_ && !rounded_ ? "single" : "double";
}

}  // namespace gramfit::detail
