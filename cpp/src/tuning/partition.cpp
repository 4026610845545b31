#include "tuning/partition.hpp"

#include <array>
#include <map>

#include "data/keys.hpp"
#include "runtime/refuse.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

// Random splits double the parts with each one. Beyond this many, and two for each split, another
// pass is cheaper than their sums.
constexpr Index kSpareParts = 32;

// Calls visit(row, value) for one column.
template <class Visitor>
void for_each_number(const Source& source, Runtime& runtime, Visitor visit) {
  std::array<double, blocking::kRows> hi{};
  std::array<double, blocking::kRows> lo{};
  for (Index first = 0; first < source.rows(); first += blocking::kRows) {
    runtime.poll();
    const Rows rows = Rows{0, source.rows()}.slice(first, blocking::kRows);
    source.load(rows, 0, nullptr, {hi.data(), lo.data(), 0, rows.count, 1});
    for (Index i = 0; i < rows.count; ++i) {
      if (!std::isfinite(hi[i])) source.require_finite(first + i);
      visit(first + i, Dd(hi[i], lo[i]));
    }
  }
}

Partition contiguous(Index count, Index n) {
  if (count < 2 || count > n)
    refuse("cv is ", count, " for ", n, " rows; the number of folds must be from 2 to ", n);
  Partition result{count, {}, {}, {}};
  for (Index f = 0; f <= count; ++f)
    result.first_rows.push_back(f * (n / count) + std::min(f, n % count));
  return result;
}

// The folds are numbered as they first appear. A row of weight 0 may be in any.
Partition labelled(const Source& labels, const Design& design, Runtime& runtime) {
  Codes codes(labels, design.key_weights(runtime), runtime);
  std::vector<std::int32_t> numbers(codes.count(), -1);
  std::int32_t count = 0;
  std::int32_t last = 0;
  for (std::int32_t& code : codes.of_row) {
    if (code >= 0 && numbers[code] < 0) numbers[code] = count++;
    code = last = code < 0 ? last : numbers[code];
  }
  return {count, {}, std::move(codes.of_row), {}};
}

// How often each of the n rows is listed.
std::vector<std::int32_t> times_listed(const View& listed, Index n, Index split, const char* side,
                                       Runtime& runtime) {
  const Source source(listed, "cv");
  if (source.rows() == 0 || source.cols() != 1) {
    refuse("split ", split, " of cv has ", side, " rows of shape (", source.rows(), ", ",
           source.cols(), "); give a list of at least one row number");
  }
  std::vector<std::int32_t> times(n);
  for_each_number(source, runtime, [&](Index, Dd row) {
    if (row.hi < 0 || row.hi >= static_cast<double>(n) || row.hi != std::floor(row.hi)) {
      refuse("split ", split, " of cv has the ", side, " row ", row.hi,
             "; give row numbers from 0 to ", n - 1);
    }
    ++times[static_cast<Index>(row.hi)];
  });
  return times;
}

// Adds a fold, and cuts each part that it treats unevenly.
void refine(Partition& partition, const std::vector<std::int32_t>& train,
            const std::vector<std::int32_t>& test) {
  using Key = std::array<std::int32_t, 3>;
  std::map<Key, std::int32_t> numbers;
  auto found = numbers.end();
  for (std::size_t i = 0; i < train.size(); ++i) {
    const Key key{partition.part_of[i], train[i], test[i]};
    if (i == 0 || found->first != key) found = numbers.try_emplace(key, numbers.size()).first;
    partition.part_of[i] = found->second;
  }
  std::vector<Indices> pieces(partition.parts);
  Partition::Fold added;
  for (const auto& [key, part] : numbers) {
    pieces[key[0]].push_back(part);
    added.train.insert(added.train.end(), key[1], part);
    added.test.insert(added.test.end(), key[2], part);
  }
  for (Partition::Fold& fold : partition.folds) {
    for (Indices* side : {&fold.train, &fold.test}) {
      Indices cut;
      for (const Index part : *side)
        cut.insert(cut.end(), pieces[part].begin(), pieces[part].end());
      *side = std::move(cut);
    }
  }
  partition.folds.push_back(std::move(added));
  partition.parts = std::ssize(numbers);
}

// Runs of rows are read faster than lists of them.
void find_runs(Partition& partition) {
  if (!std::ranges::is_sorted(partition.part_of)) return;
  for (Index part = 0; part <= partition.parts; ++part) {
    partition.first_rows.push_back(std::ranges::lower_bound(partition.part_of, part) -
                                   partition.part_of.begin());
  }
  partition.part_of = std::vector<std::int32_t>();
}

std::vector<Partition> of_splits(const std::vector<Split>& splits, Index n, Runtime& runtime) {
  if (splits.empty()) refuse("cv has no splits; give at least one pair of training and test rows");
  std::vector<Partition> result;
  for (Index s = 0; s < std::ssize(splits); ++s) {
    if (s == 0 || result.back().parts > kSpareParts + 2 * std::ssize(result.back().folds))
      result.push_back({1, {}, std::vector<std::int32_t>(n), {}});
    refine(result.back(), times_listed(splits[s].train, n, s, "training", runtime),
           times_listed(splits[s].test, n, s, "test", runtime));
  }
  for (Partition& partition : result) find_runs(partition);
  return result;
}

}  // namespace

void Partition::for_each_window(const Design& design, Runtime& runtime,
                                const std::function<void(const std::vector<Rows>&)>& visit,
                                Gatherings gathered) const {
  std::vector<Rows> rows(parts);
  if (!first_rows.empty()) {
    for (Index p = 0; p < parts; ++p) rows[p] = {first_rows[p], first_rows[p + 1] - first_rows[p]};
    return visit(rows);
  }
  Indices sorted;
  const auto sort_out = [&](Rows window) {
    const auto part = [&](Index i) { return part_of[design.key_row(window[i])]; };
    sorted.resize(window.count);
    rows.assign(parts, {0, 0, sorted.data()});
    for (Index i = 0; i < window.count; ++i) ++rows[part(i)].count;
    for (Index p = 1; p < parts; ++p) rows[p].first = rows[p - 1].first + rows[p - 1].count;
    std::vector<Rows> next = rows;
    for (Index i = 0; i < window.count; ++i) sorted[next[part(i)].first++] = window[i];
    visit(rows);
  };
  if (design.scan() != nullptr)
    return design.scan()->for_each_window(runtime, sort_out, std::move(gathered));
  for (Index first = 0; first < design.count(); first += blocking::kFoldWindowRows)
    sort_out(design.all().slice(first, blocking::kFoldWindowRows));
}

std::vector<Partition> partitions_of(const Search& search, const Design& design, Runtime& runtime) {
  const Index n = design.all().count;
  if (search.method == Validation::splits) return of_splits(search.splits, n, runtime);
  std::vector<Partition> result;
  if (search.method == Validation::folds) {
    result.push_back(contiguous(search.folds, n));
  } else if (const std::optional<Data>& groups =
                 design.scan() != nullptr ? design.scan()->groups() : search.groups) {
    result.push_back(
        labelled(key_column(*groups, "cv", design.key_count(), runtime), design, runtime));
  } else {
    refuse("Validation::groups needs labels; set Search::groups, or Batch::groups");
  }
  return result;
}

}  // namespace gramfit::detail
