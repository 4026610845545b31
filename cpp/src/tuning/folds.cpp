// Cross-validation by folds: each training set has a spectrum, and a fold's errors are a quadratic
// form in its own sums.
#include <memory>

#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"
#include "tuning/fold_sums.hpp"
#include "tuning/held_out_forms.hpp"
#include "tuning/validation.hpp"

namespace gramfit::detail {
namespace {

// With fewer, taking the held-out sums to the directions costs more than all the errors do.
constexpr Index kTargetsWorthForms = 8;

template <class T>
struct Fold {
  Spectrum training;
  Sums<T> held_out;  // About the training mean.
  VecD spread;       // K: the norms of its targets about their own mean.
  std::optional<HeldOutForms> forms;
};

// L × K, in the held-out sums' units.
template <class T>
MatD fold_errors(Fold<T>& fold, const std::vector<double>& lams, Runtime& runtime) {
  const Sums<T>& sums = fold.held_out;
  const Index m = sums.m();
  const MatD factor = fold.training.filter(lams).factor;
  if constexpr (!kExtended<T>) {
    if (sums.k() >= kTargetsWorthForms && fold.training.rank() > 0) {
      if (!fold.forms) fold.forms.emplace(fold.training, sums, runtime);
      return fold.forms->errors(factor, runtime);
    }
  }
  const Mat<T> directions =
      scale_rows(sums.unit.head(m), fold.training.precise_directions()).template cast<T>();
  const Mat<T> gram = sums.full_xx();
  MatD errors(factor.cols(), sums.k());
  for (Index k = 0; k < sums.k(); ++k) {
    const VecD loadings =
        fold.training.loadings.col(k) * (fold.training.moments.unit[m + k] / sums.unit[m + k]);
    const Mat<T> weights =
        product(directions, Mat<T>((loadings.asDiagonal() * factor).template cast<T>()), runtime);
    const Mat<T> explained = product(gram, weights, runtime);
    for (Index l = 0; l < factor.cols(); ++l) {
      T sum = sums.yy[k];
      for (Index j = 0; j < m; ++j)
        sum += weights(j, l) * (explained(j, l) - scaled(sums.xy(j, k), 2));
      errors(l, k) = std::max(0.0, high(sum));
    }
  }
  return errors;
}

// Gives nothing if some training set is too hard for double.
template <class T>
std::optional<Validator> validator_of(FoldSums<T> all_sums, NormalEquations& equations,
                                      bool by_r2) {
  std::vector<Sums<T>>& training = all_sums.training;
  std::vector<Sums<T>>& sums = all_sums.held_out;
  const Index count = std::ssize(sums);
  Runtime& runtime = equations.runtime;
  // Scores are taken over the weight of all rows, where splits may hold out more or less than that.
  Dd held_weight;
  for (const Sums<T>& fold : sums) held_weight += fold.weight;
  const double divisor =
      by_r2 ? static_cast<double>(count) : (held_weight / all_sums.total.weight).hi;
  equations.adopt(std::move(all_sums.total));

  auto folds = std::make_shared<std::vector<Fold<T>>>(count);
  std::vector<char> solved(count);
  if (!equations.problem.penalty.is_diagonal())
    equations.problem.penalty.root(runtime);  // Before threads share it.
  const int threads = runtime.threads_for(
      count,
      cells(count, equations.problem.m()) *
          cells(equations.problem.m() + 30, equations.problem.m() + 30),
      (kExtended<T> ? 20 : 6) * cells(equations.problem.m(), equations.problem.m()));
  runtime.for_each(count, threads, [&](Index f, int) {
    equations.problem.prepare(training[f]);
    equations.problem.convert(sums[f]);
    std::optional<Spectrum> spectrum = decompose(equations.problem, training[f], runtime);
    if (!spectrum) return;
    solved[f] = 1;
    spectrum->extended.reset();  // Only leave-one-out needs it.
    VecD spread(equations.problem.targets);
    for (Index k = 0; k < equations.problem.targets; ++k)
      spread[k] = sums[f].norm(equations.problem.m() + k) * sums[f].unit[equations.problem.m() + k];
    sums[f].recentre(training[f].mean);
    (*folds)[f] = {*std::move(spectrum), std::move(sums[f]), std::move(spread), {}};
    training[f] = {};
  });
  if (std::ranges::count(solved, 0) > 0) return std::nullopt;
  SingularRange range;
  for (const Fold<T>& fold : *folds) range.include(fold.training);

  return Validator{spectrum_of(equations),
                   [folds, threads, by_r2, divisor, &runtime](const Spectrum& all,
                                                              const std::vector<double>& lams) {
                     std::vector<MatD> parts(Runtime::window(threads));
                     MatD errors = MatD::Zero(std::ssize(lams), all.loadings.cols());
                     runtime.in_order(
                         std::ssize(*folds), threads,
                         [&](Index f, int) {
                           Fold<T>& fold = (*folds)[f];
                           const VecD ratio =
                               fold.held_out.unit.tail(errors.cols())
                                   .cwiseQuotient(by_r2 ? fold.spread : all.target_units());
                           MatD& part = parts[f % parts.size()] = fold_errors(fold, lams, runtime);
                           for (Index k = 0; k < part.cols(); ++k) {
                             // A constant target has an R² of 0, unless it is predicted exactly.
                             const auto scale = [r = ratio[k]](double e) {
                               return e == 0 ? 0.0 : r == kInfinity ? 1.0 : e * r * r;
                             };
                             part.col(k) = part.col(k).unaryExpr(scale);
                           }
                         },
                         [&](Index f) { errors += parts[f % parts.size()]; });
                     return MatD(errors / divisor);
                   },
                   by_r2, range};
}

FoldSums<Dd> extended_copy(const FoldSums<double>& sums) {
  FoldSums<Dd> result{{}, {}, sums.total.as<Dd>()};
  for (const Sums<double>& each : sums.training) result.training.push_back(each.as<Dd>());
  for (const Sums<double>& each : sums.held_out) result.held_out.push_back(each.as<Dd>());
  return result;
}

}  // namespace

Validator by_folds(NormalEquations& equations, const Search& search) {
  const Design& design = *equations.problem.rows;
  const std::vector<Partition> partitions = partitions_of(search, design, equations.runtime);
  std::optional<FoldSums<Dd>> kept;  // For a caller who allows only one pass.
  const auto attempt = [&](Step step) {
    if (step.extended()) {
      return validator_of(
          kept ? *std::move(kept) : sum_folds<Dd>(design, partitions, equations.runtime), equations,
          search.by_r2);
    }
    FoldSums<double> rounded = sum_folds<double>(design, partitions, equations.runtime);
    if (!equations.problem.may_revisit()) kept = extended_copy(rounded);
    return validator_of(std::move(rounded), equations, search.by_r2);
  };
  const bool extended = equations.problem.precision == Precision::extended;
  return Ladder{extended ? Rung::extended : Rung::rounded, Rung::extended}.climb(attempt).value();
}

}  // namespace gramfit::detail
