// A source gives rows of typed, strided columns as doubles: arrays, tables and folds alike.
#pragma once

#include <algorithm>
#include <functional>
#include <gramfit/data.hpp>
#include <memory>
#include <optional>
#include <string>

#include "algebra/columns.hpp"

namespace gramfit::detail {

/// Rows [first, first + count), or those that `index` lists at these positions, in rising order.
struct Rows {
  Index first = 0;
  Index count = 0;
  const Index* index = nullptr;

  Index operator[](Index i) const { return index != nullptr ? index[first + i] : first + i; }
  [[nodiscard]] Rows slice(Index offset, Index most) const {
    return {first + offset, std::clamp<Index>(count - offset, 0, most), index};
  }
  /// The same rows, which need no index if they are neighbours.
  [[nodiscard]] Rows unlisted() const {
    if (index == nullptr || count == 0 || (*this)[count - 1] != (*this)[0] + count - 1)
      return *this;
    for (Index i = 1; i < count; ++i) {
      if ((*this)[i] != (*this)[0] + i) return *this;
    }
    return {(*this)[0], count};
  }
};

inline Index element_size(const Strided& values) { return values.single ? 4 : 8; }

class SparseSource;

class RowMask;

/// Columns that are a function of other data, such as the weights and targets of a Newton step.
struct ComputedColumns {
  Index rows;
  Index cols;
  /// Writes all columns of at most one block. `scratch` starts as null, and belongs to one thread.
  std::function<void(Rows, std::shared_ptr<void>& scratch, const Columns& out)> fill;
};

/// One thread's block of such columns, which the sources that share them then compute only once.
struct ComputedBlock {
  const ComputedColumns* of = nullptr;
  bool ready = false;  // Whoever moves on to other rows clears this.
  std::shared_ptr<void> scratch;
  Buffer<double> storage;
  Columns values{};
};

class Source {
 public:
  /// Checks the shapes. `data` must outlive this object; `role` names it in errors.
  Source(const Data& data, const char* role);
  Source(std::shared_ptr<const Data> owned, const char* role);
  Source(const View& matrix, const char* role);
  Source(const MatDd& values, const char* role);
  /// `count` of the computed columns, from `first` on.
  Source(std::shared_ptr<const ComputedColumns> computed, Index first, Index count,
         const char* role);

  [[nodiscard]] Index rows() const { return matrix_.rows; }
  [[nodiscard]] Index cols() const { return matrix_.cols; }
  /// Whether some value may have more digits than a double.
  [[nodiscard]] bool has_low_parts() const { return has_low_parts_; }

  /// Null unless the data is sparse. It has all the columns, even for a selection.
  [[nodiscard]] const SparseSource* sparse() const { return sparse_.get(); }
  /// For sparse data: the columns of this source that are one column of the data.
  [[nodiscard]] std::span<const std::pair<Index, Index>> places_of(Index column) const;

  [[nodiscard]] bool is_integer(Index col) const;
  [[nodiscard]] bool is_boolean(Index col) const;
  /// The size from which the column's type skips some integers. Infinite for integer types.
  [[nodiscard]] double whole_numbers_below(Index col) const;
  /// Null unless the column holds codes.
  [[nodiscard]] const Dictionary* dictionary(Index col) const;
  /// Throws if a column holds codes.
  void require_numbers() const;
  [[nodiscard]] bool may_have_gaps(Index col) const;
  /// Whether both are one column, in the same memory and with the same levels.
  [[nodiscard]] bool is_same_column(const Source& other) const;
  [[nodiscard]] const char* role() const { return role_; }
  /// For errors.
  [[nodiscard]] Index row_number(Index row) const {
    return row + (first_row_ != nullptr ? *first_row_ : 0);
  }
  /// For errors: the name in quotes, or else the position.
  [[nodiscard]] std::string column_name(Index col) const;

  /// Some of the columns, in this order, of a source that is not itself a selection.
  [[nodiscard]] Source select(const Indices& chosen) const;

  /// The same with its codes counting as numbers.
  [[nodiscard]] Source as_codes() const;

  /// This column with zeros in the rows that have a gap.
  [[nodiscard]] Source masked(std::shared_ptr<const RowMask> mask) const;

  /// Writes the columns from `first` on, less `shift` if that is given, and zeros below them. An
  /// empty cell, or a code that stands for nothing, becomes NaN.
  void load(Rows rows, Index first, const double* shift, const Columns& out,
            ComputedBlock* kept = nullptr) const;
  /// The rows as they lie, if they are one matrix of native floating-point values.
  [[nodiscard]] std::optional<Strided> native(Rows rows) const;
  /// Appends an address in each cache line of the rows, where they are dense enough to fetch ahead.
  void list_lines(Rows rows, std::vector<const char*>& lines) const;

  /// Starts to bring rows that an index lists into the cache.
  void fetch(Rows rows) const;
  /// Throws for the first value of the row that is not finite.
  void require_finite(Index row) const;
  /// All of it, for small arguments. Throws unless it is finite.
  [[nodiscard]] MatD read_all() const;
  [[nodiscard]] Dd at(Index row, Index col) const;

 private:
  template <class Visitor>
  void for_each_chunk(Rows rows, Index col, Visitor visit) const;

  [[nodiscard]] Index original(Index col) const { return selected_.empty() ? col : selected_[col]; }
  void load_sparse(Rows rows, Index first, const double* shift, const Columns& out) const;
  void load_computed(Rows rows, Index first, const double* shift, const Columns& out,
                     ComputedBlock* kept) const;
  [[nodiscard]] View column(Index col) const;
  [[nodiscard]] bool is_empty_cell(Index row, Index col) const;

  View matrix_;             // For a table only its shape, and for sparse data its type too.
  Indices selected_;        // Where the columns lie in the caller's data, if this is a selection.
  bool scattered_ = false;  // The selection is not one strided matrix.
  std::shared_ptr<const Data> owned_;
  const Data* table_ = nullptr;
  const std::vector<std::string>* names_ = nullptr;
  const Index* first_row_ = nullptr;
  std::shared_ptr<const std::vector<Indices>> chunk_ends_;
  const std::map<Index, Dictionary>* dictionaries_ = nullptr;  // Null if there are none.
  std::shared_ptr<const SparseSource> sparse_;
  // For a selection from that: each column of the data with its place here, in order.
  std::shared_ptr<const std::vector<std::pair<Index, Index>>> places_;
  std::shared_ptr<const RowMask> mask_;
  std::shared_ptr<const ComputedColumns> computed_;
  Index first_computed_ = 0;
  const char* role_;
  bool has_low_parts_ = false;
  bool paired_ = false;
  bool codes_are_numbers_ = false;
};

inline Index rows_in(const Data& x) { return x.sparse ? x.sparse->rows : Source(x, "X").rows(); }

}  // namespace gramfit::detail
