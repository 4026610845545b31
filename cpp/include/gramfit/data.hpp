// Descriptions of the caller's data.
//
// Ownership: nothing here owns or copies a value. The memory must stay alive and unchanged until
// the call that reads it returns; the library never writes to it and keeps no pointer to it.
// Exceptions: null pointers, negative sizes and sizes that overflow throw std::invalid_argument.
// Threads: any number of calls may read the same memory at once.
#pragma once

#include <cstdint>
#include <gramfit/export.hpp>
#include <gramfit/matrix.hpp>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace gramfit {

enum class Type : std::uint8_t {
  float64,
  float32,
  float16,
  long_double,
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
};

/// A rows × cols matrix of any numeric type, layout and alignment.
struct View {
  const void* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;  ///< In bytes; may be zero or negative.
  Index col_stride = 0;  ///< In bytes; may be zero or negative.
  Type type = Type::float64;
  bool swapped = false;  ///< The bytes are in the opposite order to this machine's.
  /// Optional, as in Arrow: row i is missing unless bit `first_bit` + i is set, counting each byte
  /// from its lowest bit. A NaN is missing too.
  const std::uint8_t* validity = nullptr;
  Index first_bit = 0;
};

/// One value of a category. Numbers are matched by value, whatever their type, and true is 1.
/// Text that spells a time with its offset from UTC is matched by its instant. Such text sorts by
/// value, as does that of a duration ("7 days, 0:00:00") or of a number too long for the other
/// types.
using Level = std::variant<bool, std::int64_t, std::uint64_t, double, std::string>;

/// What the codes of a category column stand for: code i for levels[i]. Any other code is missing.
/// A level may be listed twice.
struct Dictionary {
  std::vector<Level> levels;
  bool ordered = false;  ///< A basis learns its levels in this order. Otherwise it sorts them.
};

/// Compressed sparse rows: row i has the entries from starts[i] up to starts[i + 1]. Within a row
/// they may come in any order, and those of one column add up.
struct Sparse {
  Index rows = 0;
  Index cols = 0;
  View starts;   ///< (rows + 1) × 1, contiguous int32 or int64.
  View indices;  ///< The column of each entry, likewise.
  View values;   ///< The value of each entry, in any type.
};

/// What the estimators read: one View, a table whose columns lie apart, or sparse rows.
struct Data {
  Data() = default;
  Data(const View& whole) : matrix(whole) {}
  Data(const Sparse& rows) : sparse(rows) {}
  /// Each column is a list of n × 1 chunks, top to bottom. Columns may differ in type and chunking.
  explicit Data(std::vector<std::vector<View>> chunks, std::vector<std::string> column_names = {})
      : columns(std::move(chunks)), names(std::move(column_names)) {}

  View matrix;  ///< Read when `columns` is empty.
  std::vector<std::vector<View>> columns;
  std::vector<std::string> names;  ///< Optional, for Basis::on, the features' names and errors.
  /// For the columns that hold codes. Only Basis::categorical reads those.
  std::map<Index, Dictionary> dictionaries;
  std::optional<Sparse> sparse;  ///< Read in place of the above, if it is set.
  Index first_row = 0;           ///< What errors call its first row.
};

namespace detail {

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_same_v<T, double>) return Type::float64;
  if constexpr (std::is_same_v<T, float>) return Type::float32;
  if constexpr (std::is_same_v<T, long double>) return Type::long_double;
  if constexpr (std::is_same_v<T, bool>) return Type::boolean;
  if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? Type::int8 : Type::uint8;
  if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? Type::int16 : Type::uint16;
  if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? Type::int32 : Type::uint32;
  return std::is_signed_v<T> ? Type::int64 : Type::uint64;
}

/// Turns strides counted in elements into bytes, and checks the result.
GRAMFIT_API View in_bytes(View in_elements);
GRAMFIT_API void require_size(std::size_t size, Index rows, Index cols);

}  // namespace detail

/// Strides are counted in elements: (cols, 1) is row-major and (1, rows) is column-major.
template <class T>
  requires std::is_arithmetic_v<T>
View view(const T* data, Index rows, Index cols, Index row_stride, Index col_stride) {
  return detail::in_bytes({data, rows, cols, row_stride, col_stride, detail::type_of<T>()});
}

/// A row-major matrix, or one column.
template <class T>
  requires std::is_arithmetic_v<T>
View view(const T* data, Index rows, Index cols = 1) {
  return view(data, rows, cols, cols, 1);
}

/// A row-major matrix that fills the span.
template <class T, std::size_t Extent>
View view(std::span<T, Extent> values, Index rows, Index cols) {
  detail::require_size(values.size(), rows, cols);
  return view(values.data(), rows, cols);
}

/// One column.
template <class T, std::size_t Extent>
View view(std::span<T, Extent> values) {
  return view(values.data(), static_cast<Index>(values.size()));
}

template <class T>
View view(const std::vector<T>& values) {
  return view(std::span(values));
}

inline View view(const Matrix& matrix) { return view(matrix.data(), matrix.rows(), matrix.cols()); }

// A view of a temporary would dangle.
template <class T>
View view(const std::vector<T>&&) = delete;
View view(const Matrix&&) = delete;

}  // namespace gramfit
