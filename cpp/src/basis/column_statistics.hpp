// What the data can tell a term that leaves something to it. Rows of weight 0 tell nothing.
#pragma once

#include <array>
#include <gramfit/basis.hpp>

#include "data/source.hpp"
#include "runtime/runtime.hpp"
#include "scan/gathering.hpp"

namespace gramfit::detail {

class Scan;

/// The levels that one column has shown.
struct SeenLevels {
  std::vector<Level> levels;
  std::vector<Level> order;  // That of its dictionaries. Empty for the sorted order.
};

using LevelsByColumn = std::map<Index, SeenLevels>;

/// The smooths that were given no k, in the order in which they learn.
struct SmoothSizes {
  Index usual = 20;
  Indices wanted;  // The k of each, if it is not the usual one.
  std::vector<const Term*> learnt;
};

class ColumnStatistics {
 public:
  /// The arguments must outlive this object. With a scan, the first two are its staged columns.
  ColumnStatistics(const Source& x, const std::optional<Source>& weights, Runtime& runtime,
                   Scan* scan = nullptr)
      : x_(&x), weights_(weights ? &*weights : nullptr), runtime_(&runtime), scan_(scan) {}
  /// For rows that are gone, of which only the levels are known.
  explicit ColumnStatistics(LevelsByColumn seen) : seen_(std::move(seen)) {}

  /// In their order.
  const std::vector<Level>& levels(Index col);
  /// The least and the greatest value. Throws if they are the same.
  [[nodiscard]] std::pair<double, double> range(Index col) const;
  /// An origin, and those two measured from it. It is 0 unless they lie far from there.
  [[nodiscard]] std::array<double, 3> exact_range(Index col) const;
  /// How many rows lie outside such a range.
  [[nodiscard]] Index count_outside(Index col, const std::array<double, 3>& range) const;
  [[nodiscard]] std::vector<double> values(Index col) const;
  /// All of them, or some thousands. Which ones does not depend on the order of the rows.
  [[nodiscard]] std::vector<double> distinct_values(Index col) const;
  /// Up to `most` rows, one a column. Which ones depends only on their order among those present.
  [[nodiscard]] MatD sample(const Indices& cols, Index most, std::uint64_t seed) const;
  [[nodiscard]] Runtime& runtime() const { return *runtime_; }
  /// Those that have been asked for.
  [[nodiscard]] const LevelsByColumn& seen() const { return seen_; }

  /// Whether categories keep the first indicator for now, since a later level may come before it.
  bool keeps_first = false;
  /// Whether a category with too many levels for a Gram matrix is refused at once.
  bool needs_gram = true;
  SmoothSizes sizes;

 private:
  /// Calls visit(rows) for the present ones among each block of these rows, until it returns false.
  void for_each_block(Rows all, const std::function<bool(Rows)>& visit) const;
  void for_each_block(const std::function<bool(Rows)>& visit, Gatherings gathered = {}) const;
  [[nodiscard]] Index row_count() const;
  void require_finite(Rows rows, Index col, const double* values) const;
  [[nodiscard]] std::pair<double, double> extremes(Index col, double origin) const;
  void require_range(Index col, double origin, std::pair<double, double> ends) const;
  [[nodiscard]] SeenLevels read_codes(Index col) const;
  [[nodiscard]] SeenLevels read_numbers(Index col) const;

  const Source* x_ = nullptr;
  const Source* weights_ = nullptr;
  Runtime* runtime_ = nullptr;
  Scan* scan_ = nullptr;
  LevelsByColumn seen_;
};

/// The levels of both, in the order of their dictionaries as far as that goes, and then sorted.
SeenLevels merged(const SeenLevels& a, const SeenLevels& b);

/// The placed basis with all that it leaves to the data filled in, and one category or smooth for
/// each column.
Basis learn(const Basis& basis, const Names& names, Index inputs, ColumnStatistics& statistics);

}  // namespace gramfit::detail
