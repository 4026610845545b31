// One fit for each group of rows.
#include "data/keys.hpp"
#include "estimators/many_call.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class GroupFitter {
 public:
  GroupFitter(ManyCall& call, const TargetSet& set, const Groups& groups, bool extended,
              Runtime& runtime)
      : layout_(set.layout),
        groups_(groups),
        extended_(extended),
        runtime_(runtime),
        reader_(set.design, groups, {}, extended),
        batch_(call, set, kPad, extended),
        total_(layout_),
        piece_(layout_) {}

  /// Up to kPad groups. Returns false if they need double-double.
  bool fit(Index first, Index count) {
    for (Index i = 0; i < count; ++i) {
      sum_group(first + i);
      const Columns& sums = batch_.sums;
      for (Index e = 0; e < sums.cols; ++e) {
        sums.hi[e * sums.stride + i] = total_.values[e].hi;
        if (extended_) sums.lo[e * sums.stride + i] = total_.values[e].lo;
      }
      batch_.set_shift(total_, i, 1);
      batch_.count[i] = total_.count;
      batch_.places[i] = first + i;
    }
    if (batch_.solve(count)) return false;
    batch_.settle([&](Index i, const Design& all) {
      const Index start = groups_.starts[first + i];
      return all.with_rows(groups_.rows(start, groups_.starts[first + i + 1] - start));
    });
    return true;
  }

 private:
  void sum_group(Index g) {
    const Index start = groups_.starts[g];
    const Index end = groups_.starts[g + 1];
    for (Index first = start; first < end; first += blocking::kRows) {
      const Index count = std::min(blocking::kRows, end - first);
      SmallSums& sums = first == start ? total_ : piece_;
      sums.take(layout_, reader_.read(first, count, end, 0), extended_, batch_.scratch());
      sums.count = reader_.count_present(count);
      double zero = 0;
      for (Index j = 0; j < layout_.columns(); ++j) zero += 0 * sums.values[layout_.square(j)].hi;
      if (zero != 0) reader_.require_valid();
      if (first == start) continue;
      runtime_.poll();
      total_.add(layout_, piece_, extended_);
    }
  }

  const SmallLayout& layout_;
  const Groups& groups_;
  bool extended_;
  Runtime& runtime_;
  RunReader reader_;
  SmallBatch batch_;
  SmallSums total_;
  SmallSums piece_;
};

void fit_groups_in_lanes(ManyCall& call, const TargetSet& set, const Groups& groups, Index first,
                         Index end, Runtime& runtime) {
  GroupFitter quick(call, set, groups, call.precision() == Precision::extended, runtime);
  std::optional<GroupFitter> precise;
  for (; first < end; first += kPad) {
    const Index count = std::min(kPad, end - first);
    runtime.poll();
    if (quick.fit(first, count)) continue;
    if (!precise) precise.emplace(call, set, groups, true, runtime);
    precise->fit(first, count);
  }
}

void fit_groups_alone(ManyCall& call, const TargetSet& set, const Groups& groups, Index first,
                      Index end, Runtime& /*runtime*/) {
  LevelPatterns patterns = call.patterns();
  for (Index g = first; g < end; ++g) {
    const Rows rows = groups.rows(groups.starts[g], groups.starts[g + 1] - groups.starts[g]);
    call.fit_alone(set, set.whole.with_rows(rows), g, patterns);
  }
}

}  // namespace
}  // namespace detail

GroupedFits grouped(const Data& x, const Data& y, const Data& by, const EachFit& each,
                    const Options& options) {
  using namespace detail;
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  GroupedFits fits;
  const Source keys = key_column(by, "by", rows_in(x), runtime);
  ManyCall call(kGrouped, x, y, {keys}, each, options, runtime, fits);
  const Groups groups(keys, lacking_rows(options), runtime);
  fits.first_rows.reserve(groups.count());
  const bool alone = call.too_wide_for_lanes();
  const Index task_rows = alone ? blocking::kRows : blocking::kGroupedRows;
  Indices cuts{0};  // The first group of each task.
  for (Index g = 0; g < groups.count(); ++g) {
    fits.first_rows.push_back(groups.row(groups.starts[g]));
    if (groups.starts[g + 1] - groups.starts[cuts.back()] >= task_rows || g + 1 == groups.count())
      cuts.push_back(g + 1);
  }
  fits.keys = levels_at(keys, fits.first_rows);
  const std::optional<Index> fewest = each.lam > 0 ? std::optional<Index>(1) : std::nullopt;
  call.run(groups.count(), false, alone, fewest, std::ssize(cuts) - 1, groups.positions(),
           [&](const TargetSet& set, Index task) {
             (alone ? fit_groups_alone : fit_groups_in_lanes)(call, set, groups, cuts[task],
                                                              cuts[task + 1], runtime);
           });
  return fits;
}

}  // namespace gramfit
