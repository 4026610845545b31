#include "data/levels.hpp"

#include <array>
#include <bit>
#include <utility>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kLargestExactInteger = 0x1p53;
constexpr double kLongestId = 1e40;  // Beyond 128 bits. A larger key is a measurement.
constexpr double kTableEntriesPerLevel = 16;
constexpr double kSpareTableEntries = 4096;

std::pair<double, double> number_of(const Level& level) {
  const LevelValue value(level);
  return {value.hi, value.lo};
}

}  // namespace

Level level_of(const Source& source, Index col, Dd value) {
  if (const Dictionary* dictionary = source.dictionary(col))
    return dictionary->levels[static_cast<Index>(value.hi)];
  if (source.is_boolean(col)) return value.hi != 0;
  if (value.hi != std::floor(value.hi) || value.hi < -0x1p63 || value.hi > 0x1p64 ||
      (value.hi == 0x1p64 && value.lo >= 0)) {
    return value.hi;
  }
  // In halves, since the high part alone may be one past the largest integer.
  const double half = std::floor(value.hi / 2);
  const auto rest = static_cast<std::int64_t>(value.hi - 2 * half + value.lo);
  if (value.hi < 0x1p63) return 2 * static_cast<std::int64_t>(half) + rest;
  return 2 * static_cast<std::uint64_t>(half) + static_cast<std::uint64_t>(rest);
}

void require_unrounded(const Source& source, Index col, double key) {
  if (std::abs(key) < source.whole_numbers_below(col) || std::abs(key) >= kLongestId) return;
  refuse(
      "column ", source.column_name(col), " of ", source.role(), " has the key ", key,
      " as a floating-point number, in which such long ids are rounded and merge; read the column "
      "as integers or text");
}

bool load_exactly(const Source& source, Rows rows, Index col, double* hi, double* lo) {
  source.load(rows, col, nullptr, {hi, nullptr, 0, rows.count, 1});
  // The sum of squares is the quicker way to see that no value is large.
  const bool large = source.has_low_parts() && source.is_integer(col) &&
                     !(Eigen::Map<VecD>(hi, rows.count).squaredNorm() <
                       kLargestExactInteger * kLargestExactInteger) &&
                     (Eigen::Map<VecD>(hi, rows.count).array().abs() >= kLargestExactInteger).any();
  if (large) source.load(rows, col, nullptr, {hi, lo, 0, rows.count, 1});
  return large;
}

Levels::Levels(std::vector<Level> list) : list_(std::move(list)) {
  double greatest = -kInfinity;
  bool whole = true;
  least_ = kInfinity;
  for (const Level& level : list_) {
    if (is_text(level)) continue;
    const auto [number, low] = number_of(level);
    has_long_integers_ = has_long_integers_ || low != 0;
    if (!std::isfinite(number)) refuse("levels has ", number, "; a level must be finite");
    whole = whole && number == std::floor(number) && std::abs(number) < kLargestExactInteger / 2;
    least_ = std::min(least_, number);
    greatest = std::max(greatest, number);
  }
  if (whole && least_ <= greatest &&
      greatest - least_ <= kSpareTableEntries + kTableEntriesPerLevel * static_cast<double>(size()))
    table_.assign(static_cast<Index>(greatest - least_) + 1, kUnseen);
  texts_ = std::ranges::count_if(list_, is_text);
  slots_.assign(std::bit_ceil<std::size_t>(3 * texts_ + 1), kUnseen);
  for (std::int32_t i = 0; i < size(); ++i) {
    const auto* words = std::get_if<std::string>(&list_[i]);
    const LevelValue value(list_[i]);
    const std::pair number(value.hi, value.lo);
    if (value.kind == LevelValue::Kind::instant) instants_.emplace(number, i);
    const bool fresh =
        words != nullptr ? std::exchange(slots_[slot_of(*words)], i) == kUnseen
        : table_.empty()
            ? numbers_.emplace(number, i).second
            : std::exchange(table_[static_cast<Index>(number.first - least_)], i) == kUnseen;
    if (!fresh) refuse("levels has ", level_quoted(list_[i]), " twice; give each level once");
  }
}

std::int32_t Levels::find(Dd number) const {
  if (!table_.empty()) {
    const double at = number.hi - least_;
    const bool listed = number.lo == 0 && number.hi == std::floor(number.hi) && at >= 0 &&
                        at < static_cast<double>(table_.size());
    return listed ? table_[static_cast<Index>(at)] : kUnseen;
  }
  const auto found = numbers_.find({number.hi, number.lo});
  return found != numbers_.end() ? found->second : kUnseen;
}

std::size_t Levels::slot_of(std::string_view words) const {
  for (std::size_t slot = std::hash<std::string_view>()(words);; ++slot) {
    slot &= slots_.size() - 1;
    if (slots_[slot] == kUnseen || std::get<std::string>(list_[slots_[slot]]) == words) return slot;
  }
}

std::int32_t Levels::find_text(std::string_view words) const {
  if (const std::int32_t found = slots_[slot_of(words)]; found != kUnseen) return found;
  const LevelValue value = LevelValue::of_text(words);
  const auto same = instants_.find({value.hi, value.lo});
  return value.kind == LevelValue::Kind::instant && same != instants_.end() ? same->second
                                                                            : kUnseen;
}

std::int32_t Levels::find(const Level& level) const {
  if (const auto* words = std::get_if<std::string>(&level)) return find_text(*words);
  const auto [hi, lo] = number_of(level);
  return find(Dd(hi, lo));
}

LevelReader::LevelReader(const Source& source, Index col, Coding coding)
    : column_(source.select({col})), coding_(coding) {
  if (const Dictionary* dictionary = column_.dictionary(0)) {
    require_one_kind(coding.levels->list(), dictionary->levels, place());
    for (const Level& level : dictionary->levels) by_code_.push_back(coding.levels->find(level));
  }
}

std::string LevelReader::place() const {
  return join("column ", column_.column_name(0), " of ", column_.role());
}

void LevelReader::require_comparable(Dd number) const {
  const Levels& levels = *coding_.levels;
  if (levels.has_long_integers_) require_unrounded(column_, 0, number.hi);
  if (levels.numbers_.empty() && levels.table_.empty())
    require_one_kind(levels.list(), {level_of(column_, 0, number)}, place());
}

void LevelReader::load(Rows rows, double unseen, double* out) const {
  std::array<double, blocking::kRows> lo;
  const bool large = load_exactly(column_, rows, 0, out, lo.data());
  const Levels& levels = *coding_.levels;
  if (column_.dictionary(0) != nullptr) {
    // The source has made a NaN of each code that stands for nothing.
    for (Index i = 0; i < rows.count; ++i) {
      if (std::isnan(out[i])) continue;
      const std::int32_t found = by_code_[static_cast<Index>(out[i])];
      out[i] = found >= 0 ? found : unseen;
    }
    return;
  }
  const std::vector<std::int32_t>& table = levels.table_;
  const double least = levels.least_;
  const auto size = static_cast<double>(table.size());
  for (Index i = 0; i < rows.count; ++i) {
    const double offset = out[i] - least;
    const Index at = offset >= 0 && offset < size ? static_cast<Index>(offset) : -1;
    const bool listed = at >= 0 && static_cast<double>(at) + least == out[i];
    if (!listed && !std::isfinite(out[i])) {
      out[i] = kNaN;
      continue;
    }
    if (!listed) require_comparable({out[i], large ? lo[i] : 0.0});
    const std::int32_t found = listed ? table[at] : levels.find(Dd(out[i], large ? lo[i] : 0.0));
    out[i] = found >= 0 ? found : unseen;
  }
}

void LevelReader::load(Rows rows, const Columns& out) const {
  load(rows, coding_.allows_unseen ? Levels::kUnseen : kNaN, out.hi);
  std::fill(out.hi + rows.count, out.hi + out.rows, 0.0);
}

void LevelReader::require_seen(Rows rows) const {
  std::array<double, blocking::kRows> positions{};
  for (Index first = 0; first < rows.count && !coding_.allows_unseen; first += blocking::kRows) {
    const Rows part = rows.slice(first, blocking::kRows);
    load(part, Levels::kUnseen, positions.data());
    for (Index i = 0; i < part.count; ++i) {
      if (positions[i] != Levels::kUnseen) continue;
      refuse("X has the unseen level ", level_quoted(level_of(column_, 0, column_.at(part[i], 0))),
             " at row ", column_.row_number(part[i]), ", column ", column_.column_name(0),
             "; add it to the levels, or give it no effect with Categorical(unseen=\"zero\")");
    }
  }
}

}  // namespace gramfit::detail
