#include "scan/staged_column.hpp"

#include <array>

#include "runtime/refuse.hpp"

namespace gramfit::detail {

// Whole numbers stay exact, as they would in memory.
StagedColumn::StagedColumn(const Source& first, ColumnUse use, Index capacity)
    : batch_(first),
      use_(use),
      kind_(first.dictionary(0) != nullptr || !use.number                  ? Kind::codes
            : first.is_integer(0) || first.whole_numbers_below(0) > 0x1p53 ? Kind::whole
                                                                           : Kind::real),
      boolean_(first.is_boolean(0)),
      values_(coded() ? 0 : capacity),
      codes_(coded() || use.category ? capacity : 0) {}

void StagedColumn::begin(Source column) {
  batch_ = std::move(column);
  boolean_ = boolean_ && batch_.is_boolean(0);
  const Dictionary* dictionary = batch_.dictionary(0);
  if (!coded() && dictionary != nullptr && !dictionary->levels.empty())
    refuse("column ", batch_.column_name(0), " of ", batch_.role(),
           " turns from numbers into a category at row ", batch_.row_number(0),
           "; read it with one dtype");
  if (!codes_.empty()) coder.begin(batch_);
}

bool StagedColumn::stage_whole(Rows rows, const std::uint8_t* present, Index to) {
  std::array<double, blocking::kRows> hi;
  std::array<double, blocking::kRows> lo;
  for (Index first = 0; first < rows.count; first += blocking::kRows) {
    const Rows part = rows.slice(first, blocking::kRows);
    batch_.load(part, 0, nullptr, {hi.data(), lo.data(), 0, part.count, 1});
    for (Index i = 0; i < part.count; ++i) {
      std::int64_t whole = 0;
      if (present[first + i] != 0) {
        if (!(std::abs(hi[i]) < 0x1p63)) return false;
        whole = static_cast<std::int64_t>(hi[i]);
        const auto rest = static_cast<std::int64_t>(lo[i]);
        if (static_cast<double>(whole) != hi[i] || static_cast<double>(rest) != lo[i]) return false;
        whole += rest;
      }
      values_[to + first + i] = std::bit_cast<double>(whole);
    }
  }
  return true;
}

Index StagedColumn::stage(Rows rows, const std::uint8_t* present, Index to) {
  if (!codes_.empty()) coder.code(batch_, rows, present, &codes_[to]);
  if (kind_ == Kind::whole) {
    if (stage_whole(rows, present, to)) return rows.first + rows.count;
    for (Index place = 0; place < to; ++place) values_[place] = at(place);
    kind_ = Kind::real;
  }
  if (kind_ == Kind::real) {
    batch_.load(rows, 0, nullptr, {&values_[to], nullptr, 0, rows.count, 1});
    if ((Eigen::Map<VecD>(&values_[to], rows.count) * 0.0).sum() == 0)
      return rows.first + rows.count;
  }
  Index i = 0;
  while (i < rows.count &&
         (present[i] == 0 || (coded() ? codes_[to + i] >= 0 : std::isfinite(values_[to + i]))))
    ++i;
  return rows.first + i;
}

View StagedColumn::view_of(Rows places) const {
  if (coded()) return view(&codes_[places.first], places.count);
  View values = view(&values_[places.first], places.count);
  // A boolean is then the first byte of its number.
  const bool flags = boolean_ && std::endian::native == std::endian::little;
  if (kind_ == Kind::whole) values.type = flags ? Type::boolean : Type::int64;
  return values;
}

void StagedColumn::copy(Index from, Index to) {
  if (coded()) {
    codes_[to] = codes_[from];
  } else {
    values_[to] = values_[from];
  }
}

void StagedColumn::summarise(Rows places, const std::uint8_t* present) {
  for (Index i = 0; i < places.count && use_.ranged; ++i) {
    if (present[i] == 0) continue;
    const double value = at(places[i]);
    if (use_.placing) distinct.add(value);
    if (value > least.hi && value < greatest.hi) continue;
    Dd exact = value;
    if (kind_ == Kind::whole)
      exact.lo = static_cast<double>(std::bit_cast<std::int64_t>(values_[places[i]]) -
                                     static_cast<std::int64_t>(value));
    if (std::pair(exact.hi, exact.lo) < std::pair(least.hi, least.lo)) least = exact;
    if (std::pair(exact.hi, exact.lo) > std::pair(greatest.hi, greatest.lo)) greatest = exact;
  }
}

}  // namespace gramfit::detail
