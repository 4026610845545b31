#include "basis/column_statistics.hpp"

#include <array>
#include <unordered_set>

#include "basis/term.hpp"
#include "runtime/random.hpp"
#include "runtime/refuse.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

// Small whole numbers, which most numeric levels are, are ticked off before they are hashed.
constexpr Index kSmallNumbers = 1 << 16;

void require_room(std::size_t count, const Source& x, Index col) {
  const auto levels = static_cast<Index>(count);
  require_memory(4 * cells(levels, levels), "the Gram matrix of the ", levels, " levels of column ",
                 x.column_name(col));
}

// The levels whose codes are in use, each once.
std::vector<Level> in_order(const Dictionary& dictionary, const std::vector<std::int32_t>& ranks,
                            const std::vector<char>& used) {
  Indices codes(ranks.size(), -1);
  for (Index code = std::ssize(ranks) - 1; code >= 0; --code) {
    if (used[code] != 0) codes[ranks[code]] = code;
  }
  std::vector<Level> levels;
  for (const Index code : codes) {
    if (code >= 0) levels.push_back(dictionary.levels[code]);
  }
  return levels;
}

SeenLevels seen_in(const Dictionary& dictionary, const std::vector<char>& used) {
  const std::vector<std::int32_t> ranks = ranks_of(dictionary);
  SeenLevels seen{in_order(dictionary, ranks, used), {}};
  if (dictionary.ordered && !std::ranges::is_sorted(dictionary.levels, level_less))
    seen.order = in_order(dictionary, ranks, std::vector<char>(used.size(), 1));
  return seen;
}

}  // namespace

Index ColumnStatistics::row_count() const { return scan_ != nullptr ? scan_->rows() : x_->rows(); }

void ColumnStatistics::for_each_block(const std::function<bool(Rows)>& visit,
                                      Gatherings gathered) const {
  if (scan_ == nullptr) return for_each_block({0, x_->rows()}, visit);
  scan_->for_each_window(
      *runtime_, [&](Rows window) { for_each_block(window, visit); }, std::move(gathered));
}

void ColumnStatistics::for_each_block(Rows all, const std::function<bool(Rows)>& visit) const {
  std::array<double, blocking::kRows> weights{};
  std::array<Index, blocking::kRows> present{};
  for (Index first = 0; first < all.count; first += blocking::kRows) {
    runtime_->poll();
    Rows rows = all.slice(first, blocking::kRows);
    if (weights_ != nullptr) {
      weights_->load(rows, 0, nullptr, {weights.data(), nullptr, 0, rows.count, 1});
      Index count = 0;
      for (Index i = 0; i < rows.count; ++i) {
        if (weights[i] != 0) present[count++] = rows[i];
      }
      if (count < rows.count) rows = {0, count, present.data()};
    }
    if (rows.count > 0 && !visit(rows)) return;
  }
}

void ColumnStatistics::require_finite(Rows rows, Index col, const double* values) const {
  for (Index i = 0; i < rows.count; ++i) {
    if (!std::isfinite(values[i])) x_->select({col}).require_finite(rows[i]);
  }
}

SeenLevels ColumnStatistics::read_codes(Index col) const {
  const Dictionary& dictionary = *x_->dictionary(col);
  std::vector<char> used(dictionary.levels.size());
  std::size_t count = 0;
  std::array<double, blocking::kRows> codes{};
  for_each_block([&](Rows rows) {
    x_->load(rows, col, nullptr, {codes.data(), nullptr, 0, rows.count, 1});
    require_finite(rows, col, codes.data());
    for (Index i = 0; i < rows.count; ++i)
      count += std::exchange(used[static_cast<Index>(codes[i])], 1) == 0 ? 1 : 0;
    return count < used.size();
  });
  if (needs_gram) require_room(count, *x_, col);
  return seen_in(dictionary, used);
}

SeenLevels ColumnStatistics::read_numbers(Index col) const {
  std::unordered_set<std::pair<double, double>, Levels::NumberHash> numbers;
  std::vector<char> ticked(std::min(kSmallNumbers, 16 * x_->rows()));
  std::array<double, blocking::kRows> hi{};
  std::array<double, blocking::kRows> lo{};
  for_each_block([&](Rows rows) {
    const bool large = load_exactly(*x_, rows, col, hi.data(), lo.data());
    require_finite(rows, col, hi.data());
    for (Index i = 0; i < rows.count; ++i) {
      const bool small = hi[i] >= 0 && hi[i] < static_cast<double>(ticked.size());
      const Index at = small ? static_cast<Index>(hi[i]) : 0;
      if (static_cast<double>(at) == hi[i] && std::exchange(ticked[at], 1) != 0) continue;
      numbers.insert({hi[i], large ? lo[i] : 0.0});
    }
    return true;
  });
  if (needs_gram) require_room(numbers.size(), *x_, col);
  SeenLevels seen;
  for (const auto& [high, low] : numbers) {
    require_unrounded(*x_, col, high);
    seen.levels.push_back(level_of(*x_, col, {high, low}));
  }
  return seen;
}

const std::vector<Level>& ColumnStatistics::levels(Index col) {
  if (scan_ != nullptr && !seen_.contains(col)) {
    const Coder& coder = scan_->input(col).coder;
    if (needs_gram) require_room(coder.in_use, *x_, col);
    seen_[col] = merged(seen_in(coder.dictionary, coder.used), {});
  } else if (x_ != nullptr && !seen_.contains(col)) {
    seen_[col] = merged(x_->dictionary(col) != nullptr ? read_codes(col) : read_numbers(col), {});
  }
  return seen_[col].levels;
}

std::pair<double, double> ColumnStatistics::extremes(Index col, double origin) const {
  const Source column = x_->select({col});
  column.require_numbers();
  if (scan_ != nullptr)
    return {(scan_->input(col).least - origin).hi, (scan_->input(col).greatest - origin).hi};
  const Index slab_rows = blocking::kMostSlabBlocks * blocking::kRows;
  const Index slabs = divide_up(x_->rows(), slab_rows);
  VecD least = VecD::Constant(slabs, kInfinity);
  VecD greatest = -least;
  Indices first_bad(slabs, x_->rows());
  runtime_->for_each(
      slabs, runtime_->threads_for(slabs, cells(x_->rows(), 4)), [&](Index slab, int) {
        std::array<double, blocking::kRows> block{};
        double low = kInfinity;
        double high = -kInfinity;
        for_each_block(Rows{0, x_->rows()}.slice(slab * slab_rows, slab_rows), [&](Rows rows) {
          column.load(rows, 0, &origin, {block.data(), nullptr, 0, rows.count, 1});
          const Eigen::Map<VecD> loaded(block.data(), rows.count);
          if ((loaded * 0.0).sum() != 0) {
            first_bad[slab] =
                rows[std::ranges::find_if(block, [](double x) { return !std::isfinite(x); }) -
                     block.begin()];
            return false;
          }
          low = std::min(low, loaded.minCoeff());
          high = std::max(high, loaded.maxCoeff());
          return true;
        });
        least[slab] = low;
        greatest[slab] = high;
      });
  if (const Index row = std::ranges::min(first_bad); row < x_->rows()) column.require_finite(row);
  if (least.minCoeff() == kInfinity)
    refuse("the weights are all zero; give at least one row a positive weight");
  return {least.minCoeff(), greatest.maxCoeff()};
}

void ColumnStatistics::require_range(Index col, double origin,
                                     std::pair<double, double> ends) const {
  if (ends.first == ends.second) {
    refuse(
        "column ", x_->column_name(col), " is ", origin + ends.first,
        " in every row, so it cannot place knots; leave the term out, or give a spline its knots");
  }
}

std::pair<double, double> ColumnStatistics::range(Index col) const {
  const std::pair<double, double> ends = extremes(col, 0);
  require_range(col, 0, ends);
  return ends;
}

std::array<double, 3> ColumnStatistics::exact_range(Index col) const {
  std::pair<double, double> ends = extremes(col, 0);
  // From so far out, the distance of any value within the range is exact.
  const double origin = std::abs(ends.first) > 4 * (ends.second - ends.first) ? ends.first : 0.0;
  if (origin != 0) {
    ends = x_->has_low_parts() ? extremes(col, origin) : std::pair(0.0, ends.second - origin);
  }
  require_range(col, origin, ends);
  return {origin, ends.first, ends.second};
}

std::vector<double> ColumnStatistics::values(Index col) const {
  require_memory(static_cast<double>(row_count()), "the quantiles of ", row_count(), " rows");
  std::vector<double> all;
  all.reserve(row_count());
  const auto append = [&](Rows rows) {
    all.resize(all.size() + rows.count);
    x_->load(rows, col, nullptr, {&*(all.end() - rows.count), nullptr, 0, rows.count, 1});
    return true;
  };
  for_each_block(append, {appended(all)});
  return all;
}

std::vector<double> ColumnStatistics::distinct_values(Index col) const {
  if (scan_ != nullptr) return scan_->input(col).distinct.values();
  DistinctSample sample;
  std::array<double, blocking::kRows> block{};
  for_each_block([&](Rows rows) {
    x_->load(rows, col, nullptr, {block.data(), nullptr, 0, rows.count, 1});
    for (Index i = 0; i < rows.count; ++i) sample.add(block[i]);
    return true;
  });
  return sample.values();
}

Index ColumnStatistics::count_outside(Index col, const std::array<double, 3>& range) const {
  const Source column = x_->select({col});
  std::array<double, blocking::kRows> block{};
  Index count = 0;
  for_each_block([&](Rows rows) {
    column.load(rows, 0, range.data(), {block.data(), nullptr, 0, rows.count, 1});
    count += std::count_if(block.begin(), block.begin() + rows.count,
                           [&](double x) { return x < range[1] || x > range[2]; });
    return true;
  });
  return count;
}

MatD ColumnStatistics::sample(const Indices& cols, Index most, std::uint64_t seed) const {
  const Source source = x_->select(cols);
  source.require_numbers();
  most = std::min(most, row_count());
  require_memory(3 * cells(most, source.cols()), "a sample of ", most, " rows");
  // Reservoir sampling.
  const RandomStream stream(seed);
  MatD points = MatD::Zero(source.cols(), most);
  Indices ordinals(most, -1);
  Index passed = scan_ != nullptr ? scan_->present_before() : 0;
  const auto draw = [&](Rows rows) {
    for (Index i = 0; i < rows.count; ++i, ++passed) {
      const Index place =
          passed < most
              ? passed
              : static_cast<Index>(stream.uniform(passed) * static_cast<double>(passed + 1));
      if (place >= most) continue;
      ordinals[place] = passed;
      source.load({rows[i], 1}, 0, nullptr, {&points(0, place), nullptr, 1, 1, source.cols()});
      if (!points.col(place).allFinite()) source.require_finite(rows[i]);
    }
    return true;
  };
  // At each place, a later part's row replaces an earlier one's.
  const auto write = [&] { return Value{List{{ordinals}, summed(points).write()}}; };
  const auto merge = [&](const Value& part) {
    const List& both = list_of(part, "sample");
    const double* theirs = gathered_doubles(both.at(1), points.size()).data();
    for (Index place = 0; place < most; ++place, theirs += points.rows()) {
      const Index ordinal = std::get<Indices>(both[0].data).at(place);
      if (ordinal < 0) continue;
      ordinals[place] = ordinal;
      std::copy_n(theirs, points.rows(), &points(0, place));
    }
  };
  for_each_block(draw, {{write, merge}});
  Indices order = first_indices(most);
  std::erase_if(order, [&](Index place) { return ordinals[place] < 0; });
  std::ranges::sort(order, {}, [&](Index place) { return ordinals[place]; });
  MatD sorted(points.rows(), order.size());
  for (Index j = 0; j < sorted.cols(); ++j) sorted.col(j) = points.col(order[j]);
  return sorted;
}

SeenLevels merged(const SeenLevels& a, const SeenLevels& b) {
  const auto joined = [](const std::vector<Level>& first, const std::vector<Level>& second) {
    if (second.empty()) return first;
    std::vector<Level> all;
    std::unordered_set<std::string> keys;
    for (const auto* part : {&first, &second}) {
      for (const Level& level : *part) {
        if (keys.insert(level_key(level)).second) all.push_back(level);
      }
    }
    return all;
  };
  SeenLevels both{joined(a.levels, b.levels), joined(a.order, b.order)};
  if (!std::ranges::is_sorted(both.levels, level_less)) std::ranges::sort(both.levels, level_less);
  if (both.order.empty()) return both;
  // As unsigned numbers, the levels outside the order come last.
  const Levels order(both.order);
  std::vector<std::pair<std::uint32_t, std::size_t>> places(both.levels.size());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = {order.find(both.levels[i]), i};
  std::ranges::sort(places);
  std::vector<Level> sorted(places.size());
  for (std::size_t i = 0; i < places.size(); ++i)
    sorted[i] = std::move(both.levels[places[i].second]);
  both.levels = std::move(sorted);
  return both;
}

Basis learn(const Basis& basis, const Names& names, Index inputs, ColumnStatistics& statistics) {
  return replace_terms(basis, [&](const PlacedTerm& placed) -> std::vector<PlacedTerm> {
    const Term& term = *placed.term;
    const Indices used = placed.inputs(inputs);
    const auto learnt = [&](const Indices& cols) {
      return term.learns() == Learns::nothing ? placed.term : term.learn(statistics, cols);
    };
    if (!term.one_for_each_input() || used.size() == 1)
      return {{learnt(used), placed.placements, placed.columns}};
    std::vector<PlacedTerm> each;
    for (const Index col : used) {
      const Column column = names.empty() ? Column(col) : Column(names[col]);
      each.push_back({learnt({col}), {{Placement::Kind::on, {column}}}, Indices{col}});
    }
    return each;
  });
}

}  // namespace gramfit::detail
