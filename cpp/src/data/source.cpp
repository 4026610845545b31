#include "data/source.hpp"

#include <algorithm>

#include "data/row_mask.hpp"
#include "data/sparse_source.hpp"
#include "data/view.hpp"
#include "runtime/buffer.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

bool is_native_float(const View& view) {
  return (view.type == Type::float64 || view.type == Type::float32) && !view.swapped;
}

bool exceeds_double(Type type) {
  return type == Type::int64 || type == Type::uint64 || type == Type::long_double;
}

Strided cut(const View& view, Index first_row, Index rows, Index cols) {
  return {static_cast<const char*>(view.data) + first_row * view.row_stride,
          rows,
          cols,
          view.row_stride,
          view.col_stride,
          view.type == Type::float32};
}

// The view's first row is row `row_offset` of the source.
void read_values(const View& view, bool paired, Rows rows, Index row_offset, const double* shift,
                 const Columns& out) {
  if (paired || rows.index != nullptr || !is_native_float(view)) {
    convert(view, paired, rows, row_offset, shift, out);
    return;
  }
  kernels().pack.to_columns(cut(view, rows.first - row_offset, rows.count, out.cols), shift, out.hi,
                            out.stride);
  for (Index j = 0; j < out.cols && out.lo != nullptr; ++j) {
    std::fill_n(out.lo + j * out.stride, rows.count, 0.0);
  }
}

bool is_empty(const View& view, Index row) {
  const Index bit = view.first_bit + row;
  return view.validity != nullptr && (view.validity[bit / 8] >> (bit % 8) & 1) == 0;
}

// The same, with NaN for the empty cells.
void read(const View& view, bool paired, Rows rows, Index row_offset, const double* shift,
          const Columns& out) {
  read_values(view, paired, rows, row_offset, shift, out);
  for (Index i = 0; i < rows.count && view.validity != nullptr; ++i) {
    const Index row = rows[i] - row_offset;
    const Index bit = view.first_bit + row;
    if (rows.index == nullptr && view.validity[bit / 8] == 0xFF) {
      i += 7 - bit % 8;
    } else if (is_empty(view, row)) {
      for (Index j = 0; j < out.cols; ++j) out.hi[j * out.stride + i] = kNaN;
    }
  }
}

// Columns cut from one array are read faster as that array.
std::optional<View> as_one_view(const std::vector<std::vector<View>>& columns) {
  if (std::ranges::any_of(columns, [](const auto& chunks) {
        return chunks.size() != 1 || chunks[0].validity != nullptr;
      }))
    return std::nullopt;
  const auto address = [&](std::size_t j) {
    return reinterpret_cast<std::intptr_t>(columns[j][0].data);
  };
  View whole = columns[0][0];
  whole.cols = std::ssize(columns);
  whole.col_stride = columns.size() > 1 ? address(1) - address(0) : 0;
  for (std::size_t j = 1; j < columns.size(); ++j) {
    const View& column = columns[j][0];
    if (column.type != whole.type || column.swapped != whole.swapped ||
        column.row_stride != whole.row_stride || address(j) - address(j - 1) != whole.col_stride) {
      return std::nullopt;
    }
  }
  return whole;
}

void list_runs(const char* first, Index runs, Index stride, Index bytes,
               std::vector<const char*>& lines) {
  const Index per_run = divide_up(bytes, kCacheLine);
  const std::size_t listed = lines.size();
  lines.resize(listed + runs * per_run);
  const char** out = lines.data() + listed;
  for (Index run = 0; run < runs; ++run) {
    for (Index line = 0; line < per_run; ++line) *out++ = first + run * stride + line * kCacheLine;
  }
}

void list_view(const View& view, Index first_row, Index rows, std::vector<const char*>& lines) {
  const char* first = static_cast<const char*>(view.data) + first_row * view.row_stride;
  const Index size = size_of(view.type);
  if (view.row_stride == size) {
    list_runs(first, view.cols, view.col_stride, rows * size, lines);
  } else if (view.col_stride == size && view.row_stride == view.cols * size) {
    list_runs(first, 1, 0, rows * view.row_stride, lines);
  } else if (view.col_stride == size) {
    list_runs(first, rows, view.row_stride, view.cols * size, lines);
  }
}

}  // namespace

Source::Source(const View& matrix, const char* role)
    : matrix_(matrix), role_(role), has_low_parts_(exceeds_double(matrix.type)) {
  check(matrix, role);
}

Source::Source(const MatDd& values, const char* role)
    : matrix_{values.data(), values.rows(), values.cols(), 16, 16 * values.rows()},
      role_(role),
      has_low_parts_(true),
      paired_(true) {}

Source::Source(std::shared_ptr<const ComputedColumns> computed, Index first, Index count,
               const char* role)
    : matrix_{nullptr, computed->rows, count},
      computed_(std::move(computed)),
      first_computed_(first),
      role_(role) {}

Source::Source(const Data& data, const char* role)
    : Source(data.columns.empty() && !data.sparse ? data.matrix : View{}, role) {
  names_ = &data.names;
  first_row_ = &data.first_row;
  if (data.sparse) {
    sparse_ = std::make_shared<const SparseSource>(*data.sparse, role);
    matrix_ = {nullptr, data.sparse->rows, data.sparse->cols, 0, 0, data.sparse->values.type};
    has_low_parts_ = exceeds_double(matrix_.type);
    return;
  }
  if (!data.dictionaries.empty()) dictionaries_ = &data.dictionaries;
  if (data.columns.empty()) return;
  table_ = &data;
  const auto chunk_ends = std::make_shared<std::vector<Indices>>();
  chunk_ends_ = chunk_ends;
  for (const std::vector<View>& chunks : data.columns) {
    Indices& ends = chunk_ends->emplace_back();
    Index rows = 0;
    for (const View& chunk : chunks) {
      check(chunk, role);
      if (chunk.cols != 1 || __builtin_add_overflow(rows, chunk.rows, &rows)) {
        refuse("column ", matrix_.cols, " of ", role, " has a chunk of ", chunk.rows, " x ",
               chunk.cols, "; each chunk must be one column");
      }
      has_low_parts_ = has_low_parts_ || exceeds_double(chunk.type);
      ends.push_back(rows);
    }
    if (matrix_.cols > 0 && rows != matrix_.rows) {
      refuse("column ", matrix_.cols, " of ", role, " has ", rows, " rows and column 0 has ",
             matrix_.rows, "; all columns must be equally long");
    }
    matrix_.rows = rows;
    ++matrix_.cols;
  }
  if (const std::optional<View> whole = as_one_view(data.columns)) {
    matrix_ = *whole;
    table_ = nullptr;
  }
}

Source::Source(std::shared_ptr<const Data> owned, const char* role) : Source(*owned, role) {
  owned_ = std::move(owned);
}

Source Source::select(const Indices& chosen) const {
  Source part = *this;
  part.selected_ = chosen;
  part.matrix_.cols = std::ssize(chosen);
  if (std::ranges::none_of(chosen, [&](Index j) { return dictionary(j) != nullptr; }))
    part.dictionaries_ = nullptr;
  if (sparse_) {
    std::vector<std::pair<Index, Index>> places;
    for (const Index j : chosen) places.emplace_back(j, std::ssize(places));
    std::ranges::sort(places);
    part.places_ = std::make_shared<const decltype(places)>(std::move(places));
  } else if (table_ != nullptr) {
    part.has_low_parts_ = std::ranges::any_of(part.selected_, [&](Index j) {
      return std::ranges::any_of(table_->columns[j], exceeds_double, &View::type);
    });
  } else if (!chosen.empty() && !computed_) {
    // Evenly spaced columns are a matrix again, which the kernels read fastest.
    const Index step = chosen.size() > 1 ? chosen[1] - chosen[0] : 1;
    const auto uneven = [&](Index a, Index b) { return b - a != step; };
    part.scattered_ = std::ranges::adjacent_find(chosen, uneven) != chosen.end();
    if (!part.scattered_) {
      part.matrix_.data = column(chosen[0]).data;
      part.matrix_.col_stride *= step;
    }
  }
  return part;
}

Source Source::as_codes() const {
  Source result = *this;
  result.codes_are_numbers_ = true;
  return result;
}

Source Source::masked(std::shared_ptr<const RowMask> mask) const {
  Source result = *this;
  result.mask_ = std::move(mask);
  return result;
}

bool Source::may_have_gaps(Index col) const {
  const auto marked = [](const View& view) { return view.validity != nullptr; };
  return !is_integer(col) || dictionary(col) != nullptr ||
         (table_ != nullptr ? std::ranges::any_of(table_->columns[original(col)], marked)
                            : marked(matrix_));
}

bool Source::is_integer(Index col) const {
  const auto whole = [](const View& view) { return view.type >= Type::boolean; };
  return table_ != nullptr ? std::ranges::all_of(table_->columns[original(col)], whole)
                           : whole(matrix_);
}

double Source::whole_numbers_below(Index col) const {
  const auto limit = [](const View& view) {
    switch (view.type) {
      case Type::float64: return 0x1p53;
      case Type::float32: return 0x1p24;
      case Type::float16: return 0x1p11;
      case Type::long_double: return std::ldexp(1.0, std::numeric_limits<long double>::digits);
      default: return kInfinity;
    }
  };
  if (table_ == nullptr) return limit(matrix_);
  double least = kInfinity;
  for (const View& chunk : table_->columns[original(col)]) least = std::min(least, limit(chunk));
  return least;
}

bool Source::is_boolean(Index col) const {
  const auto flag = [](const View& view) { return view.type == Type::boolean; };
  return table_ != nullptr ? std::ranges::all_of(table_->columns[original(col)], flag)
                           : flag(matrix_);
}

const Dictionary* Source::dictionary(Index col) const {
  if (dictionaries_ == nullptr) return nullptr;
  const auto found = dictionaries_->find(original(col));
  return found != dictionaries_->end() ? &found->second : nullptr;
}

bool Source::is_same_column(const Source& other) const {
  const auto place = [](const View& v) {
    return std::tuple(v.data, v.rows, v.row_stride, v.type, v.swapped, v.validity, v.first_bit);
  };
  const auto chunks = [](const Source& source) {
    return source.table_ != nullptr ? source.table_->columns[source.original(0)]
                                    : std::vector{source.column(0)};
  };
  if (cols() != 1 || other.cols() != 1 || sparse_ || other.sparse_) return false;
  const Dictionary* own = dictionary(0);
  const Dictionary* theirs = other.dictionary(0);
  return std::ranges::equal(chunks(*this), chunks(other), {}, place, place) &&
         (own == nullptr || theirs == nullptr ? own == theirs : own->levels == theirs->levels);
}

void Source::require_numbers() const {
  for (Index j = 0; j < cols() && dictionaries_ != nullptr && !codes_are_numbers_; ++j) {
    if (dictionary(j) == nullptr) continue;
    refuse("column ", column_name(j), " of ", role_,
           " is a category, which is read as numbers; place a categorical basis on it");
  }
}

View Source::column(Index col) const {
  View view = matrix_;
  view.data =
      static_cast<const char*>(view.data) + (scattered_ ? selected_[col] : col) * view.col_stride;
  return view;
}

// Calls visit(chunk, its first row, the rows that lie in it, how many came before).
template <class Visitor>
void Source::for_each_chunk(Rows rows, Index col, Visitor visit) const {
  const Indices& ends = (*chunk_ends_)[original(col)];
  for (Index done = 0; done < rows.count;) {
    const auto end = std::ranges::upper_bound(ends, rows[done]);
    const View& chunk = table_->columns[original(col)][end - ends.begin()];
    Index count = *end - rows[done];
    if (rows.index != nullptr) {
      const Index* listed = rows.index + rows.first;
      count = std::lower_bound(listed + done, listed + rows.count, *end) - (listed + done);
    }
    const Rows part = rows.slice(done, count);
    visit(chunk, *end - chunk.rows, part, done);
    done += part.count;
  }
}

std::span<const std::pair<Index, Index>> Source::places_of(Index column) const {
  const auto key = &std::pair<Index, Index>::first;
  return {std::ranges::lower_bound(*places_, column, {}, key),
          std::ranges::upper_bound(*places_, column, {}, key)};
}

void Source::load_sparse(Rows rows, Index first, const double* shift, const Columns& out) const {
  SparseRows stored;
  sparse_->load(rows, has_low_parts_, stored);
  clear_low_parts(out);
  for (Index j = 0; j < out.cols; ++j)
    std::fill_n(out.hi + j * out.stride, rows.count, shift != nullptr ? -shift[j] : 0.0);
  for (Index i = 0; i < rows.count; ++i) {
    const auto put = [&](Index j, Dd value) {
      if (j < 0 || j >= out.cols) return;
      out.hi[j * out.stride + i] = shift != nullptr ? (value.hi - shift[j]) + value.lo : value.hi;
      if (out.lo != nullptr) out.lo[j * out.stride + i] = value.lo;
    };
    const std::int32_t* end = stored.index + stored.starts[i + 1];
    const std::int32_t* at =
        std::lower_bound(stored.index + stored.starts[i], end, places_ ? 0 : first);
    for (; at != end && !places_ && *at < first + out.cols; ++at)
      put(*at - first, stored.value(at - stored.index));
    for (; at != end && places_; ++at) {
      for (const auto& [column, place] : places_of(*at))
        put(place - first, stored.value(at - stored.index));
    }
  }
}

void Source::load_computed(Rows rows, Index first, const double* shift, const Columns& out,
                           ComputedBlock* kept) const {
  ComputedBlock own;
  ComputedBlock& block = kept != nullptr && rows.count <= blocking::kRows ? *kept : own;
  if (block.of != computed_.get()) block = {computed_.get(), false, {}, {}, {}};
  clear_low_parts(out);
  for (Index done = 0; done < rows.count; done += blocking::kRows) {
    const Rows part = rows.slice(done, blocking::kRows);
    if (!std::exchange(block.ready, &block == kept)) {
      block.values = lay_out(block.storage, padded_columns(part.count), computed_->cols, false);
      computed_->fill(part, block.scratch, block.values);
    }
    for (Index j = 0; j < out.cols; ++j) {
      const double* from = columns(block.values, first_computed_ + original(first + j)).hi;
      Eigen::Map<VecD>(out.hi + j * out.stride + done, part.count) =
          Eigen::Map<const VecD>(from, part.count).array() - (shift != nullptr ? shift[j] : 0.0);
    }
  }
}

void Source::load(Rows rows, Index first, const double* shift, const Columns& out,
                  ComputedBlock* kept) const {
  if (out.cols == 0) return;
  rows = rows.unlisted();
  if (sparse_) load_sparse(rows, first, shift, out);
  if (computed_) load_computed(rows, first, shift, out, kept);
  if (table_ == nullptr && !scattered_ && !sparse_ && !computed_)
    read(column(first), paired_, rows, 0, shift, out);
  for (Index j = 0; j < out.cols && scattered_; ++j) {
    read(column(first + j), paired_, rows, 0, shift != nullptr ? shift + j : nullptr,
         columns(out, j));
  }
  for (Index j = 0; j < out.cols && table_ != nullptr; ++j) {
    for_each_chunk(rows, first + j, [&](const View& chunk, Index start, Rows part, Index done) {
      const Index at = j * out.stride + done;
      read(chunk, false, part, start, shift != nullptr ? shift + j : nullptr,
           {out.hi + at, out.lo != nullptr ? out.lo + at : nullptr, 0, part.count, 1});
    });
  }
  for (Index j = 0; j < out.cols && dictionaries_ != nullptr; ++j) {
    const Dictionary* codes = dictionary(first + j);
    if (codes == nullptr) continue;
    const auto count = static_cast<double>(codes->levels.size());
    double* hi = out.hi + j * out.stride;
    for (Index i = 0; i < rows.count; ++i) {
      if (!(hi[i] >= 0 && hi[i] < count)) hi[i] = kNaN;
    }
  }
  if (mask_) mask_->clear_absent(rows, out);
  for (Index j = 0; j < out.cols && rows.count < out.rows; ++j) {
    const Index at = j * out.stride + rows.count;
    std::fill_n(out.hi + at, out.rows - rows.count, 0.0);
    if (out.lo != nullptr) std::fill_n(out.lo + at, out.rows - rows.count, 0.0);
  }
}

std::optional<Strided> Source::native(Rows rows) const {
  rows = rows.unlisted();
  if (table_ != nullptr || sparse_ || computed_ || mask_ || dictionaries_ != nullptr ||
      scattered_ || paired_ || rows.index != nullptr || matrix_.validity != nullptr ||
      !is_native_float(matrix_))
    return std::nullopt;
  return cut(matrix_, rows.first, rows.count, cols());
}

void Source::list_lines(Rows rows, std::vector<const char*>& lines) const {
  rows = rows.unlisted();
  if (rows.index != nullptr || rows.count == 0 || scattered_ || sparse_ || computed_) return;
  if (table_ == nullptr) return list_view(matrix_, rows.first, rows.count, lines);
  for (Index j = 0; j < cols(); ++j) {
    for_each_chunk(rows, j, [&](const View& chunk, Index start, Rows part, Index) {
      list_view(chunk, part.first - start, part.count, lines);
    });
  }
}

void Source::fetch(Rows rows) const {
  const auto fetch_view = [&](const View& view, Index cols) {
    const Index step =
        std::max<Index>(1, kCacheLine / std::max<Index>(1, std::abs(view.col_stride)));
    for (Index i = 0; i < rows.count; ++i) {
      const char* row = static_cast<const char*>(view.data) + rows[i] * view.row_stride;
      for (Index j = 0; j < cols - 1; j += step)
        __builtin_prefetch(row + j * view.col_stride, 0, 2);
      __builtin_prefetch(row + (cols - 1) * view.col_stride, 0, 2);
    }
  };
  if (rows.index == nullptr || sparse_ || computed_ || cols() == 0) return;
  if (table_ == nullptr && !scattered_) return fetch_view(matrix_, cols());
  for (Index j = 0; j < cols(); ++j) {
    if (table_ == nullptr || table_->columns[original(j)].size() == 1)
      fetch_view(table_ != nullptr ? table_->columns[original(j)][0] : column(j), 1);
  }
}

Dd Source::at(Index row, Index col) const {
  Dd value;
  load({row, 1}, col, nullptr, {&value.hi, &value.lo, 0, 1, 1});
  return value;
}

std::string Source::column_name(Index col) const {
  const bool named = names_ != nullptr && original(col) < std::ssize(*names_);
  return named ? join("'", (*names_)[original(col)], "'") : text(original(col));
}

bool Source::is_empty_cell(Index row, Index col) const {
  if (dictionary(col) != nullptr) return true;
  if (table_ == nullptr) return is_empty(matrix_, row);
  bool empty = false;
  for_each_chunk({row, 1}, col, [&](const View& chunk, Index start, Rows, Index) {
    empty = is_empty(chunk, row - start);
  });
  return empty;
}

void Source::require_finite(Index row) const {
  for (Index j = 0; j < cols(); ++j) {
    const double value = at(row, j).hi;
    if (std::isfinite(value)) continue;
    const char* gap = is_empty_cell(row, j) ? "an empty cell" : "a NaN";
    refuse(role_, " has ", std::isnan(value) ? gap : "an infinity", " at row ", row_number(row),
           ", column ", column_name(j), "; drop or replace such values first",
           std::isnan(value) && names_ != nullptr && role_ != std::string("cv")
               ? ", or fit with missing=\"drop\""
               : "");
  }
}

MatD Source::read_all() const {
  require_memory(cells(rows(), cols()), role_, " of ", rows(), " x ", cols());
  MatD values(rows(), cols());
  if (rows() > 0) load({0, rows()}, 0, nullptr, {values.data(), nullptr, rows(), rows(), cols()});
  if (!values.allFinite()) {
    for (Index i = 0; i < rows(); ++i) require_finite(i);
  }
  return values;
}

}  // namespace gramfit::detail
