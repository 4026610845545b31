#include "scan/key_table.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// In doubles: its entry in a hash table, and what the factors will hold for its two rows.
constexpr Index kSizeOfACell = 12;

}  // namespace

void KeyTable::Weights::add(Index key_row, Dd weight, int count) {
  if (weight.hi == 0) return;
  const Index cell = key_row / 2;
  if (cell >= std::ssize(sums_)) {
    sums_.resize(cell + 1);
    counts_.resize(cell + 1);
  }
  sums_[cell] += weight;
  counts_[cell] = std::min(2, counts_[cell] + count);
}

Value KeyTable::Weights::summary() const {
  std::vector<double> values;
  for (std::size_t cell = 0; cell < sums_.size(); ++cell)
    values.insert(values.end(), {sums_[cell].hi, sums_[cell].lo, 1.0 * counts_[cell]});
  return {std::move(values)};
}

void KeyTable::Weights::merge(const Value& summary, const std::function<Index(Index)>& key_row) {
  const auto& values = std::get<std::vector<double>>(summary.data);
  for (Index at = 0; at + 2 < std::ssize(values); at += 3)
    add(key_row(at / 3), {values[at], values[at + 1]}, static_cast<int>(values[at + 2]));
}

Source KeyTable::Weights::column(Index rows) const {
  const auto held = std::make_shared<std::pair<std::vector<double>, Data>>();
  std::vector<double>& weights = held->first;
  weights.resize(rows);
  for (std::size_t cell = 0; cell < sums_.size(); ++cell) {
    for (int twin = 0; twin < counts_[cell]; ++twin)
      weights[2 * cell + twin] = sums_[cell].hi / counts_[cell];
  }
  held->second = view(weights);
  return {std::shared_ptr<const Data>(held, &held->second), "weights"};
}

KeyTable::KeyTable(std::vector<const StagedColumn*> columns)
    : columns_(std::move(columns)),
      by_later_(columns_.empty() ? 0 : columns_.size() - 1),
      codes_(columns_.size(), std::vector<std::int32_t>(2, -1)) {}

void KeyTable::make_room(Index more) {
  require_memory(cells(cells_ + more, kSizeOfACell * std::ssize(columns_)), "the ", cells_,
                 " combinations of the keys");
  if (cells_ + more > std::numeric_limits<std::int32_t>::max() / 2)
    refuse("the keys have over ", cells_, " combinations; use fewer or coarser ones");
  by_first_.resize(columns_[0]->coder.used.size());
}

// code(j) is that of column j.
template <class Code>
Index KeyTable::first_row_of(Code code) {
  Index* cell = &by_first_[code(0)];
  auto number = static_cast<std::uint64_t>(code(0));
  for (std::size_t j = 1; j < columns_.size(); ++j) {
    auto& known = by_later_[j - 1];
    cell = &known[number << 32U | static_cast<std::uint32_t>(code(j))];
    if (*cell == 0 && j + 1 < columns_.size()) *cell = std::ssize(known);
    number = static_cast<std::uint64_t>(*cell);
  }
  if (*cell == 0) {
    *cell = cells_++;
    for (std::size_t j = 0; j < columns_.size(); ++j) codes_[j].insert(codes_[j].end(), 2, code(j));
  }
  return 2 * *cell;
}

void KeyTable::find(Rows places, const std::uint8_t* present, Index* key_rows) {
  make_room(places.count);
  for (Index i = 0; i < places.count; ++i) {
    const auto code = [&](std::size_t j) { return columns_[j]->codes()[places[i]]; };
    key_rows[i] = present[i] != 0 ? first_row_of(code) : 0;
  }
}

Value KeyTable::summary() const {
  Indices codes;
  for (Index row = 2; row < rows(); row += 2) {
    for (const std::vector<std::int32_t>& column : codes_) codes.push_back(column[row]);
  }
  return {std::move(codes)};
}

Indices KeyTable::merge(const Value& summary, const std::vector<std::vector<std::int32_t>>& codes) {
  const auto& theirs = std::get<Indices>(summary.data);
  Indices key_rows{0};
  if (!theirs.empty()) make_room(std::ssize(theirs) / std::ssize(codes));
  for (std::size_t at = 0; at < theirs.size(); at += codes.size())
    key_rows.push_back(first_row_of([&](std::size_t j) { return codes[j].at(theirs.at(at + j)); }));
  return key_rows;
}

void KeyTable::add_codes(Index column, Data& data) const {
  data.dictionaries[std::ssize(data.columns)] = columns_[column]->coder.dictionary;
  data.columns.push_back({view(codes_[column])});
}

// Equal columns share their memory, by which slopes on the same input are known.
void KeyTable::add_numbers(Index column, Data& data) {
  const std::vector<Level>& levels = columns_[column]->coder.dictionary.levels;
  const bool whole = std::ranges::all_of(
      levels, [](const Level& level) { return std::holds_alternative<std::int64_t>(level); });
  std::pair own(whole ? Type::int64 : Type::float64, std::vector<std::int64_t>(rows()));
  for (Index row = 2; row < rows(); ++row) {
    const Level& level = levels[codes_[column][row]];
    own.second[row] =
        whole ? std::get<std::int64_t>(level) : std::bit_cast<std::int64_t>(LevelValue(level).hi);
  }
  const auto same = std::ranges::find(numbers_, own);
  const auto& [type, bits] = same != numbers_.end() ? *same : numbers_.emplace_back(std::move(own));
  View values = view(bits);
  values.type = type;
  data.columns.push_back({values});
}

}  // namespace gramfit::detail
