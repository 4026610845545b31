#include "data/keys.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr Index kMostKeyColumns = 32;

struct CombinedKey {
  std::vector<std::int32_t> codes;
  Data data;
};

// Equal values get one spelling, and no text can pass for the end of its part.
std::string part_text(const Level& level) {
  if (const auto* flag = std::get_if<bool>(&level)) return *flag ? "1" : "0";
  if (!is_text(level)) return level_text(level);
  if (LevelValue(level).kind == LevelValue::Kind::instant) return level_key(level);
  std::string words = "'";
  for (const char c : std::get<std::string>(level)) words.append(c == '\'' ? 2 : 1, c);
  return words + "'";
}

std::vector<std::int32_t> number_combinations(const Source& parts, Runtime& runtime) {
  std::vector<std::int32_t> codes = key_numbers(parts.select({0}), runtime);
  std::vector<std::int64_t> pairs(codes.size());
  std::vector<std::uint8_t> present(divide_up(parts.rows(), 8));
  for (Index j = 1; j < parts.cols(); ++j) {
    const std::vector<std::int32_t> next = key_numbers(parts.select({j}), runtime);
    const std::int64_t count = std::int64_t{std::ranges::max(next)} + 1;
    std::ranges::fill(present, 0);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      pairs[i] = codes[i] * count + next[i];
      if (codes[i] >= 0 && next[i] >= 0) present[i / 8] |= 1U << (i % 8);
    }
    View numbers = view(pairs);
    numbers.validity = present.data();
    codes = key_numbers(Source(numbers, parts.role()), runtime);
  }
  return codes;
}

Source combine_key(const Source& parts, Runtime& runtime) {
  const auto key = std::make_shared<CombinedKey>();
  key->codes = number_combinations(parts, runtime);
  Indices firsts(std::ranges::max(key->codes) + 1, -1);
  for (Index row = parts.rows() - 1; row >= 0; --row) {
    if (key->codes[row] >= 0) firsts[key->codes[row]] = row;
  }
  key->data = view(key->codes);
  Dictionary& dictionary = key->data.dictionaries[0];
  dictionary.ordered = true;
  std::vector<std::int32_t> renumbered(firsts.size());
  for (std::size_t code = 0; code < firsts.size(); ++code) {
    if (firsts[code] < 0) continue;
    if (code % blocking::kRows == 0) runtime.poll();
    renumbered[code] = static_cast<std::int32_t>(dictionary.levels.size());
    std::string words;
    for (Index j = 0; j < parts.cols(); ++j)
      words += (j > 0 ? ", " : "(") + part_text(level_of(parts, j, parts.at(firsts[code], j)));
    dictionary.levels.emplace_back(words + ")");
  }
  for (std::int32_t& code : key->codes) code = code < 0 ? code : renumbered[code];
  return {std::shared_ptr<const Data>(key, &key->data), parts.role()};
}

}  // namespace

Source key_column(const Data& data, const char* role, Index rows, Runtime& runtime) {
  Source column(data, role);
  if (column.rows() != rows || column.cols() < 1 || column.cols() > kMostKeyColumns) {
    refuse("X has ", rows, " rows and ", role, " has shape (", column.rows(), ", ", column.cols(),
           "); give one key for each row of X, of at most ", kMostKeyColumns, " columns");
  }
  return column.cols() == 1 || rows == 0 ? column : combine_key(column, runtime);
}

std::vector<Source> key_columns(const std::vector<Data>& given, const char* role, Index rows,
                                Runtime& runtime) {
  std::vector<Source> sources;
  sources.reserve(given.size());
  for (const Data& each : given) sources.push_back(key_column(each, role, rows, runtime));
  return sources;
}

}  // namespace gramfit::detail
