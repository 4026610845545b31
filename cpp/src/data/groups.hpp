// The rows of each value of a key, in the order of the levels.
#pragma once

#include <gramfit/options.hpp>

#include "data/levels.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

/// Whether a row's key may be missing.
using MayLack = std::function<bool(Index)>;
/// That of any row, if rows with gaps are dropped, and otherwise that of a row of weight 0.
MayLack lacking_rows(const Options& options);

/// For each row a number that rises with its key, or −1 if that is missing.
std::vector<std::int32_t> key_numbers(const Source& by, Runtime& runtime);

/// The keys of the rows that take part in a fit, numbered in the order of the levels.
struct Codes {
  Codes(const Source& by, const std::optional<Source>& weights, Runtime& runtime);

  [[nodiscard]] Index count() const { return std::ssize(first_rows); }

  /// Closes up the codes, which are below `bound`, after some rows have lost theirs.
  void drop_unused(Index bound);

  std::vector<std::int32_t> of_row;  // −1 for a row of weight 0.
  Indices first_rows;                // Of each key.
  std::vector<std::int32_t> sizes;   // The rows of each key.
  bool in_order = false;             // Every row has a code, and none falls.
};

/// The keys of these rows.
std::vector<Level> levels_at(const Source& by, const Indices& rows);

/// The rows that have a code, in its order, and where those of each code start.
std::pair<std::vector<std::int32_t>, Indices> rows_by_code(const Codes& codes);

/// Finds new rows among the keys that were fitted.
class KnownKeys {
 public:
  /// The first two arguments must outlive this object.
  KnownKeys(const Source& by, const Levels& levels, bool drops)
      : by_(by), reader_(by, 0, {&levels, true}), drops_(drops) {}

  /// Writes each row's position, or −1 for one that is dropped or `excused`. Throws for any other.
  void find(Rows rows, Index* places, const std::function<bool(Index)>& excused = {}) const;

 private:
  const Source& by_;
  LevelReader reader_;
  bool drops_;
};

/// A row's position is its place when the groups lie one after another, each in the rows' order.
struct Groups {
  /// All rows as one group.
  explicit Groups(Index rows) : starts{0, rows} {}
  /// A row whose key is missing is refused, or where it may be, has no position.
  Groups(const Source& by, const MayLack& may_lack, Runtime& runtime);

  [[nodiscard]] Index count() const { return std::ssize(starts) - 1; }
  [[nodiscard]] Index positions() const { return starts.back(); }
  [[nodiscard]] Index row(Index position) const {
    return order.empty() ? position : order[position];
  }
  [[nodiscard]] Index group_at(Index position) const;
  /// The rows at these positions, which must lie in one group unless the rows are in order already.
  [[nodiscard]] Rows rows(Index first, Index length) const {
    return {first, length, order.empty() ? nullptr : order.data()};
  }
  /// As many as may be read at once from this position of a group that ends at `end`.
  [[nodiscard]] Rows block(Index first, Index end) const {
    return rows(first, std::min(blocking::kRows, (order.empty() ? positions() : end) - first));
  }

  Indices order;   // The row at each position. Empty if that is the position itself.
  Indices starts;  // The first position of each group, and the end of the last.
};

}  // namespace gramfit::detail
