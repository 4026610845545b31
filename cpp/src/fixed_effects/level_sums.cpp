#include "fixed_effects/level_sums.hpp"

#include "design/pass.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Of each level, so many are fetched ahead. The processor follows a longer run on its own.
constexpr Index kFetchedSums = 12;

// The entries of a sparse matrix of this shape.
Gathering summed_entries(std::vector<Entry>& entries, Index rows, Index cols) {
  const auto write = [&entries, rows, cols] {
    std::vector<double> values;
    for_each_entry(sparse_of(rows, cols, entries), [&](Index i, Index j, Dd sum) {
      values.insert(values.end(), {static_cast<double>(i), static_cast<double>(j), sum.hi, sum.lo});
    });
    return Value{std::move(values)};
  };
  return {write, [&entries](const Value& part) {
            const auto& values = std::get<std::vector<double>>(part.data);
            for (std::size_t at = 0; at + 3 < values.size(); at += 4)
              entries.emplace_back(static_cast<int>(values[at]), static_cast<int>(values[at + 1]),
                                   Dd(values[at + 2], values[at + 3]));
          }};
}

}  // namespace

LevelSums sum_levels(const Design& design, Index term, const std::vector<bool>& sparse,
                     const VecDd& centre, Runtime& runtime) {
  const Span own = design.features().terms()[term].span;
  const Index m = std::ssize(sparse);
  LevelSums result{
      .squares = {}, .totals = {}, .dense = {}, .cross = {}, .sparse = {}, .centre = centre};
  Indices place(m + design.k(), -1);  // Of each dense column in a level's sums.
  Index width = 0;
  for (Index j = 0; j < std::ssize(place); ++j) {
    if (j < m && sparse[j]) continue;
    if (j < m) result.dense.push_back(j);
    place[j] = width++;
  }
  std::vector<Entry> pairs;
  if (std::ssize(result.dense) < m)
    require_memory(cells(design.count(), 8 * design.band_count()), "the pairs of levels in ",
                   design.count(), " rows");
  const auto column = [&](Index j) { return j < own.first ? j : j - own.count; };
  const auto is_own = [&](Index j) { return j >= own.first && j < own.first + own.count; };
  VecD shift = VecD::Zero(design.m() + design.k());
  for (Index j = 0; j < shift.size(); ++j) shift[j] = is_own(j) ? 0.0 : centre[column(j)].hi;
  const Standardisation standard{design.shift_near(shift), {}};
  Index band = 0;
  while (&design.band(band) != &design.features().terms()[term]) ++band;

  // Rows come in any order of levels, so each level's sums lie together.
  MatDd table = MatDd::Zero(width + 2, own.count);
  Pass pass = Pass::in_order(design, design.all(), runtime);
  pass.gathers(summed(table))
      .gathers(summed_entries(pairs, m, own.count))
      .run([&](const Visit& at) {
        Block& block = at.block;
        const Rows rows = at.rows;
        design.pack(rows, standard, true, block);
        const BandedRows& levels = block.bands[band];
        for (Index i = 0; i < rows.count; ++i) {
          for (Index j = 0; j < std::min<Index>(table.rows(), kFetchedSums);
               j += kCacheLine / sizeof(Dd))
            __builtin_prefetch(&table(j, levels.first[i]), 1);
        }
        for (Index i = 0; i < rows.count; ++i) {
          const Dd z(levels.hi[i], levels.lo[i]);
          if (!std::isfinite(z.hi)) design.pack_valid(rows, false, block);
          Dd* sums = &table(0, levels.first[i]);
          const auto times_z = [&](Dd value) { return z.hi == 1 && z.lo == 0 ? value : z * value; };
          const auto add = [&](Index j, Dd value) { sums[j] += times_z(value); };
          for_each_value(design, block, i, [&](Index j, Dd value) {
            if (is_own(j)) return add(width + 1, value);
            if (place[column(j)] >= 0) return add(place[column(j)], value);
            if (z.hi != 0 && value.hi != 0)
              pairs.emplace_back(column(j), levels.first[i], times_z(value));
          });
          // The roots of the weights follow the targets.
          for (Index t = 0; t <= design.k(); ++t)
            add(width - design.k() + t, {block.target(t).hi[i], block.target(t).lo[i]});
        }
      });
  if (!table.cast<double>().allFinite())
    refuse("the sums of squares overflow; rescale X, y or the weights");

  result.squares = table.row(width + 1);
  result.totals = table.row(width);
  result.cross = table.topRows(width).transpose();
  result.sparse = sparse_of(m, own.count, pairs);
  for (Index j = 0; j < shift.size(); ++j) {
    if (!is_own(j) && place[column(j)] >= 0)
      result.cross.col(place[column(j)]) -= result.totals * (centre[column(j)] - standard.shift[j]);
  }
  return result;
}

}  // namespace gramfit::detail
