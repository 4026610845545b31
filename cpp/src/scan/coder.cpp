#include "scan/coder.hpp"

#include <array>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr std::size_t kListedNumbers = 1 << 16;

}  // namespace

void Coder::begin(const Source& column) {
  const Dictionary* own = column.dictionary(0);
  if (std::exchange(had_codes_, own != nullptr) || own != nullptr)
    by_position_.assign(own != nullptr ? own->levels.size() : kListedNumbers, -1);
  if (own == nullptr) return;
  require_same_kind(column, own->levels);
  if (!own->ordered) return;
  dictionary.ordered = dictionary.ordered || !std::ranges::is_sorted(own->levels, level_less);
  for (const Level& level : own->levels) find(column, level);
}

void Coder::require_same_kind(const Source& column, const std::vector<Level>& levels) const {
  if (levels.empty() || dictionary.levels.empty()) return;
  require_one_kind({dictionary.levels.front(), dictionary.levels.back()}, levels,
                   join("column ", column.column_name(0), " of ", column.role()));
}

Value Coder::summary() const {
  return {Record{{"levels", to_value(dictionary.levels)},
                 {"ordered", {dictionary.ordered}},
                 {"used", {Indices(used.begin(), used.end())}}}};
}

std::vector<std::int32_t> Coder::merge(const Source& column, const Value& summary) {
  const Archive other(summary);
  const auto levels = other.get<std::vector<Level>>("levels");
  const auto seen = other.get<Indices>("used");
  require_same_kind(column, levels);
  dictionary.ordered = dictionary.ordered || other.get<bool>("ordered");
  std::vector<std::int32_t> codes(levels.size());
  for (std::size_t i = 0; i < levels.size(); ++i) {
    codes[i] = find(column, levels[i]);
    if (seen.at(i) != 0 && std::exchange(used[codes[i]], 1) == 0) ++in_use;
  }
  return codes;
}

std::int32_t Coder::find(const Source& column, const Level& level) {
  if (used.size() == std::numeric_limits<std::int32_t>::max())
    refuse("column ", column.column_name(0), " has over ", used.size(), " levels; merge some");
  const auto [place, added] = by_key_.try_emplace(level_key(level), used.size());
  if (added) {
    dictionary.levels.push_back(level);
    hashes.push_back(std::hash<std::string>()(place->first));
    used.push_back(0);
  }
  return place->second;
}

std::int32_t Coder::use(const Source& column, Dd value) {
  const Level level = level_of(column, 0, value);
  if (column.dictionary(0) == nullptr) {
    require_unrounded(column, 0, value.hi);
    if (!dictionary.levels.empty() && is_text(dictionary.levels.front()))
      require_one_kind(dictionary.levels, {level},
                       join("column ", column.column_name(0), " of ", column.role()));
  }
  const std::int32_t found = find(column, level);
  in_use += std::exchange(used[found], 1) == 0 ? 1 : 0;
  return found;
}

void Coder::code(const Source& column, Rows rows, const std::uint8_t* present, std::int32_t* out) {
  std::array<double, blocking::kRows> hi;
  std::array<double, blocking::kRows> lo;
  const auto listed = static_cast<double>(by_position_.size());
  for (Index first = 0; first < rows.count; first += blocking::kRows) {
    const Rows part = rows.slice(first, blocking::kRows);
    const bool large = load_exactly(column, part, 0, hi.data(), lo.data());
    for (Index i = 0; i < part.count; ++i) {
      out[first + i] = -1;
      if (present[first + i] == 0 || !std::isfinite(hi[i])) continue;
      const Dd value(hi[i], large ? lo[i] : 0.0);
      const Index at = hi[i] >= 0 && hi[i] < listed ? static_cast<Index>(hi[i]) : -1;
      std::int32_t& known = at >= 0 && static_cast<double>(at) == hi[i]
                                ? by_position_[at]
                                : by_number_.try_emplace({value.hi, value.lo}, -1).first->second;
      if (known < 0) known = use(column, value);
      out[first + i] = known;
    }
  }
}

}  // namespace gramfit::detail
