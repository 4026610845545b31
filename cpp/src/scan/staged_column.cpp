#include "scan/staged_column.hpp"

#include <array>

#include "runtime/refuse.hpp"

namespace gramfit::detail {

StagedColumn::StagedColumn(const Source& first, ColumnUse use, Index capacity)
    : batch_(first), use_(use), capacity_(capacity) {}

void StagedColumn::settle(Kind kind) {
  kind_ = kind;
  values_.resize(coded() ? 0 : capacity_);
  codes_.resize(coded() || use_.category ? capacity_ : 0);
}

void StagedColumn::begin(Source column) {
  batch_ = std::move(column);
  // Whole numbers stay exact, as they would in memory.
  if (kind_ == Kind::unknown)
    settle(batch_.dictionary(0) != nullptr || !use_.number                  ? Kind::codes
           : batch_.is_integer(0) || batch_.whole_numbers_below(0) > 0x1p53 ? Kind::whole
                                                                            : Kind::real);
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

void StagedColumn::turn_real(Rows places) {
  for (double& value : std::span(values_).subspan(places.first, places.count))
    value = static_cast<double>(std::bit_cast<std::int64_t>(value));
}

Index StagedColumn::stage(Rows rows, const std::uint8_t* present, Index to) {
  if (!codes_.empty()) coder.code(batch_, rows, present, &codes_[to]);
  if (kind_ == Kind::whole) {
    if (stage_whole(rows, present, to)) return rows.first + rows.count;
    turn_real({0, to});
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
    widen_ends(exact);
  }
}

void StagedColumn::widen_ends(Dd value) {
  if (std::pair(value.hi, value.lo) < std::pair(least.hi, least.lo)) least = value;
  if (std::pair(value.hi, value.lo) > std::pair(greatest.hi, greatest.lo)) greatest = value;
}

Value StagedColumn::summary(Index sampled) const {
  return {Record{{"kind", to_value(static_cast<int>(kind_))},
                 {"boolean", {boolean_}},
                 {"coder", coder.summary()},
                 {"ends", {std::vector{least.hi, least.lo, greatest.hi, greatest.lo}}},
                 {"distinct", {distinct.values()}},
                 {"sample",
                  {coded() ? std::vector<double>(codes_.begin(), codes_.begin() + sampled)
                           : std::vector(values_.begin(), values_.begin() + sampled)}}}};
}

std::vector<std::int32_t> StagedColumn::merge(const Value& summary, Rows places) {
  const Archive other(summary);
  const auto kind = static_cast<Kind>(other.get<int>("kind"));
  if (kind_ == Kind::unknown) settle(kind);
  if (coded() != (kind == Kind::codes))
    refuse("column ", batch_.column_name(0), " of ", batch_.role(),
           " has numbers in one partition and a category in another; read it with one dtype");
  std::vector<std::int32_t> codes = coder.merge(batch_, other.get<Value>("coder"));
  boolean_ = boolean_ && other.get<bool>("boolean");
  if (const auto ends = other.get<std::vector<double>>("ends"); ends.at(0) <= ends.at(2)) {
    widen_ends({ends[0], ends[1]});
    widen_ends({ends[2], ends.at(3)});
  }
  for (const double value : other.get<std::vector<double>>("distinct")) distinct.add(value);
  const auto sample = other.get<std::vector<double>>("sample");
  for (Index i = 0; i < places.count; ++i) {
    if (coded()) {
      codes_[places[i]] = codes.at(static_cast<Index>(sample.at(i)));
    } else {
      values_[places[i]] = sample.at(i);
    }
  }
  if (kind != kind_) {
    turn_real(kind == Kind::whole ? places : Rows{0, places.first});
    kind_ = Kind::real;
  }
  return codes;
}

}  // namespace gramfit::detail
