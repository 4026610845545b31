// The distinct combinations of a scan's keys, or cells, as a table that stands in for the rows.
//
// What is known of factors, clusters and folds depends on the rows only through each cell's weight,
// and on whether it has one row or more. So a cell has two rows here, which share its weight unless
// it has only one. The first cell is that of the rows which are absent.
#pragma once

#include <deque>

#include "scan/staged_column.hpp"

namespace gramfit::detail {

class KeyTable {
 public:
  /// Adds up the rows of each cell.
  class Weights {
   public:
    void add(Index key_row, Dd weight, int count = 1);
    /// For another to merge, which is told where its own table has each of these cells.
    [[nodiscard]] Value summary() const;
    void merge(const Value& summary, const std::function<Index(Index cell)>& key_row);
    /// One for each row of the table.
    [[nodiscard]] Source column(Index rows) const;

   private:
    std::vector<Dd> sums_;
    std::vector<std::uint8_t> counts_;  // Up to 2.
  };

  /// The columns hold codes, and must outlive this object.
  explicit KeyTable(std::vector<const StagedColumn*> columns = {});

  [[nodiscard]] bool empty() const { return columns_.empty(); }
  [[nodiscard]] std::size_t cols() const { return columns_.size(); }
  [[nodiscard]] Index rows() const { return 2 * cells_; }
  /// Writes the first row of the cell of each of these staged rows. A new one is added.
  void find(Rows places, const std::uint8_t* present, Index* key_rows);
  /// The codes of its cells, for another to merge.
  [[nodiscard]] Value summary() const;
  /// `codes` has, for each column, the code here of each code there. Returns the first row here of
  /// each cell there.
  Indices merge(const Value& summary, const std::vector<std::vector<std::int32_t>>& codes);
  /// Appends a column to the data, which is good while this object lives and gains no cell.
  void add_codes(Index column, Data& data) const;
  /// The same with the values of its levels.
  void add_numbers(Index column, Data& data);

 private:
  void make_room(Index more);
  template <class Code>
  Index first_row_of(Code code);

  std::vector<const StagedColumn*> columns_;
  Index cells_ = 1;
  // Number j stands for the codes of the columns up to j. The last is the cell.
  Indices by_first_;
  std::vector<std::unordered_map<std::uint64_t, Index>> by_later_;
  std::vector<std::vector<std::int32_t>> codes_;
  std::deque<std::pair<Type, std::vector<std::int64_t>>> numbers_;
};

}  // namespace gramfit::detail
