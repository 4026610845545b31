#include "tuning/fold_sums.hpp"

#include "gram/accumulate.hpp"
#include "gram/stored_sums.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kManyParts = 16;  // From here threads take whole parts, not slabs of each.

template <class T>
std::vector<Sums<T>> sum_parts(const Design& design, const Partition& partition, Runtime& runtime) {
  const Index count = partition.parts;
  std::vector<Sums<T>> parts(count, Sums<T>::zero(design.m(), design.k()));
  const bool apart =
      design.features().thread_safe() && (count >= kManyParts || partition.first_rows.empty());
  const int threads = apart ? runtime.threads_for(count, cells(design.all().count, design.m() + 4),
                                                  8 * cells(design.m(), design.m() + design.k()))
                            : 1;
  const auto add = [&](const std::vector<Rows>& rows) {
    runtime.for_each(count, threads, [&](Index p, int) {
      if (rows[p].count > 0) parts[p].add(accumulate<T>(design, rows[p], runtime));
    });
  };
  Gatherings gathered;
  for (Index p = 0; p < count && design.scan() != nullptr; ++p)
    gathered.push_back(merged(parts[p]));
  partition.for_each_window(design, runtime, add, std::move(gathered));
  return parts;
}

// Each training set is the merge of the parts before one, and of those after it.
template <class T>
void leave_each_out(std::vector<Sums<T>> parts, FoldSums<T>& sums, Runtime& runtime) {
  std::erase_if(parts, [](const Sums<T>& part) { return part.count == 0; });
  const Index count = std::ssize(parts);
  if (count == 0) require_weight(0);
  if (count < 2) refuse("cv leaves only one fold with rows of positive weight; give at least two");
  sums.training.assign(count, sums.total);
  for (Index f = count - 2; f >= 0; --f) {
    runtime.poll();
    sums.training[f] = sums.training[f + 1];
    sums.training[f].add(parts[f + 1]);
  }
  for (Index f = 0; f < count; ++f) {
    runtime.poll();
    sums.training[f].add(sums.total);
    sums.total.add(parts[f]);
  }
  sums.held_out = std::move(parts);
}

template <class T>
Sums<T> merge(const std::vector<Sums<T>>& parts, const Indices& chosen, Runtime& runtime) {
  Sums<T> sum = Sums<T>::zero(parts[0].m(), parts[0].k());
  for (const Index part : chosen) {
    runtime.poll();
    sum.add(parts[part]);
  }
  return sum;
}

}  // namespace

template <class T>
FoldSums<T> sum_folds(const Design& design, const std::vector<Partition>& partitions,
                      Runtime& runtime) {
  Index folds = 0;
  for (const Partition& partition : partitions)
    folds += std::max(partition.parts, std::ssize(partition.folds));
  require_memory(
      8 * cells(folds, design.m() + 8) * static_cast<double>(design.m() + design.k() + 8),
      "cross-validation with ", folds, " folds of ", design.m(), " features");
  const Runtime::Stage stage(runtime, design.count() * std::ssize(partitions));
  FoldSums<T> sums{{}, {}, Sums<T>::zero(design.m(), design.k())};
  for (const Partition& partition : partitions) {
    std::vector<Sums<T>> parts = sum_parts<T>(design, partition, runtime);
    if (partition.folds.empty()) {
      leave_each_out(std::move(parts), sums, runtime);
      continue;
    }
    if (sums.total.count == 0) sums.total = merge(parts, first_indices(partition.parts), runtime);
    require_weight(sums.total.weight.hi);
    for (const Partition::Fold& fold : partition.folds) {
      Sums<T> held_out = merge(parts, fold.test, runtime);
      if (held_out.count == 0) continue;
      sums.held_out.push_back(std::move(held_out));
      sums.training.push_back(merge(parts, fold.train, runtime));
      if (sums.training.back().count == 0)
        refuse("a split of cv has no training row of positive weight; give each one some");
    }
  }
  if (sums.held_out.empty()) refuse("cv has no test row of positive weight; give it some");
  if (!kExtended<T>)
    sums.total.error = std::max(sums.total.error, std::sqrt(folds) * kUnitRoundoff);
  return sums;
}

template FoldSums<double> sum_folds(const Design&, const std::vector<Partition>&, Runtime&);
template FoldSums<Dd> sum_folds(const Design&, const std::vector<Partition>&, Runtime&);

}  // namespace gramfit::detail
