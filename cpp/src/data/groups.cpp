#include "data/groups.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kKeySlab = 64 * blocking::kRows;
// Whole keys are counted in a table if that takes at most 4 bytes a row.
constexpr double kSpareKeys = 4096;
constexpr double kKeysPerRow = 0.5;
constexpr double kLargestTabled = 1e15;

using Key = std::pair<double, double>;

// Reads keys as numbers that are in the order of the levels.
class KeyReader {
 public:
  explicit KeyReader(const Source& by) : by_(by) {
    if (const Dictionary* dictionary = by.dictionary(0)) ranks_ = ranks_of(*dictionary);
    if (std::ranges::adjacent_find(ranks_, std::greater_equal()) == ranks_.end()) ranks_.clear();
  }

  /// Calls visit(rows, keys, low parts) for each block of these rows. The last is null if all are
  /// 0.
  template <class Visitor>
  void for_each_block(Rows all, Visitor visit) const {
    std::array<double, blocking::kRows> hi{};
    std::array<double, blocking::kRows> lo{};
    for (Index first = 0; first < all.count; first += blocking::kRows) {
      const Rows rows = all.slice(first, blocking::kRows);
      const bool large = load_exactly(by_, rows, 0, hi.data(), lo.data());
      for (Index i = 0; i < rows.count && !ranks_.empty(); ++i)
        hi[i] = std::isnan(hi[i]) ? kNaN : ranks_[static_cast<Index>(hi[i])];
      visit(rows, hi.data(), large ? lo.data() : nullptr);
    }
  }

  /// Calls visit(row, key) for each of these rows.
  template <class Visitor>
  void for_each(Rows all, Visitor visit) const {
    for_each_block(all, [&](Rows rows, const double* hi, const double* lo) {
      for (Index i = 0; i < rows.count; ++i)
        visit(rows.first + i, Key(hi[i] + 0.0, lo != nullptr ? lo[i] : 0.0));
    });
  }

  [[nodiscard]] bool all_whole() const { return by_.is_integer(0); }

 private:
  const Source& by_;
  std::vector<std::int32_t> ranks_;  // Empty if the codes rise with the levels.
};

// What one slab of keys is like.
struct KeySurvey {
  double least = kInfinity;
  double greatest = -kInfinity;
  bool whole = true;
  bool sorted = true;
  Indices starts{};  // Of the runs of equal keys, while they are sorted.
  std::optional<Index> first_gap{};
  std::optional<Index> refused{};
};

// Only if `runs` does it find out whether the keys are sorted.
KeySurvey survey_keys(const KeyReader& keys, Rows all, const MayLack& may_lack, bool runs) {
  KeySurvey found{.sorted = runs};
  Key last(-kInfinity, 0);
  if (all.first > 0) keys.for_each({all.first - 1, 1}, [&](Index, Key key) { last = key; });
  const bool integers = keys.all_whole();
  keys.for_each_block(all, [&](Rows rows, const double* hi, const double* lo) {
    const Eigen::Map<const VecD> values(hi, rows.count);
    const bool finite = (values * 0.0).sum() == 0;
    found.least = finite ? std::min(found.least, values.minCoeff()) : found.least;
    found.greatest = finite ? std::max(found.greatest, values.maxCoeff()) : found.greatest;
    found.sorted = found.sorted && finite;
    for (Index i = 0; i < rows.count && !finite; ++i) {
      if (std::isfinite(hi[i])) {
        found.least = std::min(found.least, hi[i]);
        found.greatest = std::max(found.greatest, hi[i]);
        continue;
      }
      if (!found.first_gap) found.first_gap = rows[i];
      if (!found.refused && !(std::isnan(hi[i]) && may_lack(rows[i]))) found.refused = rows[i];
    }
    for (Index i = 0; i < rows.count && found.whole && !integers; ++i)
      found.whole = !(std::abs(hi[i]) < kLargestTabled) ||
                    static_cast<double>(static_cast<Index>(hi[i])) == hi[i];
    for (Index i = 0; i < rows.count && found.sorted; ++i) {
      const Key key(hi[i], lo != nullptr ? lo[i] : 0.0);
      if (key == last) continue;
      found.sorted = key > std::exchange(last, key);
      found.starts.push_back(rows[i]);
    }
  });
  return found;
}

// Numbers the distinct keys in their order, with −1 for a missing one. Returns how many there are.
Index number_by_hashing(const KeyReader& keys, std::vector<std::int32_t>& codes, Runtime& runtime) {
  std::unordered_map<Key, std::int32_t, Levels::NumberHash> known;
  const Rows all{0, std::ssize(codes)};
  for (Index first = 0; first < all.count; first += kKeySlab) {
    runtime.poll();
    keys.for_each(all.slice(first, kKeySlab), [&](Index row, Key key) {
      codes[row] =
          std::isnan(key.first)
              ? -1
              : known.try_emplace(key, static_cast<std::int32_t>(known.size())).first->second;
    });
  }
  std::vector<std::pair<Key, std::int32_t>> sorted(known.begin(), known.end());
  std::ranges::sort(sorted);
  std::vector<std::int32_t> ranks(sorted.size());
  for (std::int32_t rank = 0; rank < std::ssize(sorted); ++rank) ranks[sorted[rank].second] = rank;
  for (std::int32_t& code : codes) code = code < 0 ? code : ranks[code];
  return std::ssize(sorted);
}

KeySurvey survey_all(const KeyReader& keys, const Source& by, const MayLack& may_lack, bool runs,
                     Runtime& runtime) {
  const Rows all{0, by.rows()};
  const Index slabs = divide_up(all.count, kKeySlab);
  std::vector<KeySurvey> surveys(slabs);
  runtime.for_each(slabs, runtime.threads_for(slabs, cells(all.count, 8)), [&](Index slab, int) {
    surveys[slab] = survey_keys(keys, all.slice(slab * kKeySlab, kKeySlab), may_lack, runs);
  });
  KeySurvey total;
  for (const KeySurvey& survey : surveys) {
    if (survey.refused) by.require_finite(*survey.refused);
    if (!total.first_gap) total.first_gap = survey.first_gap;
    total.least = std::min(total.least, survey.least);
    total.greatest = std::max(total.greatest, survey.greatest);
    total.whole = total.whole && survey.whole;
    total.sorted = total.sorted && survey.sorted;
    if (total.sorted)
      total.starts.insert(total.starts.end(), survey.starts.begin(), survey.starts.end());
  }
  if (total.least > total.greatest) return total;
  // Rounded times keep their order, which is all that is asked of them.
  if (by.role() != std::string("time"))
    require_unrounded(by, 0, -total.least > total.greatest ? total.least : total.greatest);
  return total;
}

// Gives each row a code that rises with its key, or −1. Returns a bound on the codes.
Index number_keys(const KeyReader& keys, const Source& by, const KeySurvey& survey,
                  std::vector<std::int32_t>& codes, Runtime& runtime) {
  const Rows all{0, by.rows()};
  if (all.count > std::numeric_limits<std::int32_t>::max())
    refuse(by.role(), " has ", all.count, " rows, which are too many to number; fit them in parts");
  require_memory(cells(all.count, 2), "the codes of ", all.count, " rows");
  codes.reserve(all.count);
  prefer_large_pages(codes.data(), all.count * sizeof(std::int32_t));
  codes.resize(all.count);
  const double range = std::max(0.0, survey.greatest - survey.least + 1);
  if (!survey.whole || std::max(-survey.least, survey.greatest) >= kLargestTabled ||
      range > kSpareKeys + kKeysPerRow * static_cast<double>(all.count))
    return number_by_hashing(keys, codes, runtime);
  const Index slabs = divide_up(all.count, kKeySlab);
  runtime.for_each(slabs, runtime.threads_for(slabs, cells(all.count, 8)), [&](Index slab, int) {
    keys.for_each_block(
        all.slice(slab * kKeySlab, kKeySlab), [&](Rows rows, const double* hi, const double*) {
          std::int32_t* out = &codes[rows.first];
          // The greater of −1 and NaN is the first.
          for (Index i = 0; i < rows.count; ++i)
            out[i] = static_cast<std::int32_t>(std::max(-1.0, hi[i] - survey.least));
        });
  });
  return static_cast<Index>(range);
}

// The second half of a counting sort, which keeps the rows of each code in their order.
template <class Row>
void place_rows(const std::vector<std::int32_t>& codes, Indices next, std::vector<Row>& rows) {
  rows.reserve(next.back());
  prefer_large_pages(rows.data(), next.back() * sizeof(Row));
  rows.resize(next.back());
  constexpr Index kAhead = 32;
  for (Index row = 0; row < std::ssize(codes); ++row) {
    if (const std::int32_t later = codes[std::min(row + kAhead, std::ssize(codes) - 1)]; later >= 0)
      __builtin_prefetch(rows.data() + next[later], 1);
    if (codes[row] >= 0) rows[next[codes[row]]++] = static_cast<Row>(row);
  }
}

void sort_by_code(const std::vector<std::int32_t>& codes, Index count, Groups& groups,
                  Runtime& runtime) {
  Indices next(count + 1);
  for (const std::int32_t code : codes) next[code + 1] += code >= 0 ? 1 : 0;
  for (Index code = 0; code < count; ++code) {
    if (next[code + 1] > 0) groups.starts.push_back(next[code]);
    next[code + 1] += next[code];
  }
  groups.starts.push_back(next[count]);
  runtime.poll();
  place_rows(codes, std::move(next), groups.order);
}

}  // namespace

MayLack lacking_rows(const Options& options) {
  if (options.missing == Missing::drop || !options.weights)
    return [drops = options.missing == Missing::drop](Index) { return drops; };
  return [weights = Source(*options.weights, "weights")](Index row) {
    return weights.at(row, 0).hi == 0;
  };
}

std::vector<std::int32_t> key_numbers(const Source& by, Runtime& runtime) {
  const KeyReader keys(by);
  std::vector<std::int32_t> numbers;
  number_keys(keys, by,
              survey_all(keys, by, [](Index) { return true; }, false, runtime), numbers, runtime);
  return numbers;
}

Groups::Groups(const Source& by, const MayLack& may_lack, Runtime& runtime) {
  const KeyReader keys(by);
  KeySurvey survey = survey_all(keys, by, may_lack, true, runtime);
  if (survey.least > survey.greatest)
    refuse("every value of ", by.role(),
           " is missing, so no row is left; give the rows their keys");
  if (survey.sorted) {
    starts = std::move(survey.starts);
    starts.push_back(by.rows());
    return;
  }
  std::vector<std::int32_t> codes;
  const Index count = number_keys(keys, by, survey, codes, runtime);
  sort_by_code(codes, count, *this, runtime);
}

Codes::Codes(const Source& by, const std::optional<Source>& weights, Runtime& runtime) {
  const KeyReader keys(by);
  const KeySurvey survey = survey_all(keys, by, [](Index) { return true; }, false, runtime);
  const Index bound = number_keys(keys, by, survey, of_row, runtime);
  std::array<double, blocking::kRows> own{};
  for (Index first = 0; first < by.rows() && weights; first += blocking::kRows) {
    const Rows rows = Rows{0, by.rows()}.slice(first, blocking::kRows);
    weights->load(rows, 0, nullptr, {own.data(), nullptr, 0, rows.count, 1});
    for (Index i = 0; i < rows.count; ++i) {
      std::int32_t& code = of_row[first + i];
      if (code < 0 && own[i] != 0) by.require_finite(first + i);
      code = own[i] == 0 ? -1 : code;
    }
  }
  if (survey.first_gap && !weights) by.require_finite(*survey.first_gap);
  drop_unused(bound);
}

void Codes::drop_unused(Index bound) {
  // From the last row up, each code ends with its first row, and no branch is needed.
  std::vector<std::array<std::int32_t, 2>> tallies(bound + 1);
  bool falls = false;
  for (std::int32_t row = static_cast<std::int32_t>(of_row.size()) - 1,
                    next = static_cast<std::int32_t>(bound);
       row >= 0; --row) {
    const std::int32_t code = of_row[row];
    tallies[code + 1] = {tallies[code + 1][0] + 1, row};
    falls |= code > std::exchange(next, code);
  }
  in_order = !falls && tallies[0][0] == 0;
  first_rows.clear();
  sizes.clear();
  std::vector<std::int32_t> renumbered(bound + 1, -1);
  for (Index code = 1; code <= bound; ++code) {
    if (tallies[code][0] == 0) continue;
    renumbered[code] = static_cast<std::int32_t>(count());
    sizes.push_back(tallies[code][0]);
    first_rows.push_back(tallies[code][1]);
  }
  if (count() == bound) return;
  for (std::int32_t& code : of_row) code = renumbered[code + 1];
}

std::vector<Level> levels_at(const Source& by, const Indices& rows) {
  // Rows are read fastest in their own order.
  Indices places = first_indices(std::ssize(rows));
  if (!std::ranges::is_sorted(rows))
    std::ranges::sort(places, {}, [&](Index i) { return rows[i]; });
  std::vector<Level> levels(rows.size());
  std::array<Index, blocking::kRows> listed{};
  std::array<double, blocking::kRows> hi{};
  std::array<double, blocking::kRows> lo{};
  for (Index first = 0; first < std::ssize(rows); first += blocking::kRows) {
    const Index count = std::min(blocking::kRows, std::ssize(rows) - first);
    for (Index i = 0; i < count; ++i) listed[i] = rows[places[first + i]];
    const bool large = load_exactly(by, {0, count, listed.data()}, 0, hi.data(), lo.data());
    for (Index i = 0; i < count; ++i)
      levels[places[first + i]] = level_of(by, 0, {hi[i], large ? lo[i] : 0.0});
  }
  return levels;
}

std::pair<std::vector<std::int32_t>, Indices> rows_by_code(const Codes& codes) {
  Indices starts(codes.count() + 1);
  std::partial_sum(codes.sizes.begin(), codes.sizes.end(), starts.begin() + 1);
  std::vector<std::int32_t> rows;
  place_rows(codes.of_row, starts, rows);
  return {std::move(rows), std::move(starts)};
}

void KnownKeys::find(Rows rows, Index* places, const std::function<bool(Index)>& excused) const {
  std::array<double, blocking::kRows> found{};
  reader_.load(rows, {found.data(), nullptr, 0, rows.count, 1});
  for (Index i = 0; i < rows.count; ++i) {
    places[i] = found[i] >= 0 ? static_cast<Index>(found[i]) : -1;
    if (places[i] >= 0 || (excused && excused(i))) continue;
    const Dd key = by_.at(rows[i], 0);
    if (drops_ && std::isnan(key.hi)) continue;
    by_.require_finite(rows[i]);
    refuse(by_.role(), " has the key ", level_quoted(level_of(by_, 0, key)), " at row ", rows[i],
           ", which was not fitted; leave out such rows");
  }
}

Index Groups::group_at(Index position) const {
  return std::ranges::upper_bound(starts, position) - starts.begin() - 1;
}

}  // namespace gramfit::detail
