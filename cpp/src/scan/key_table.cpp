#include "scan/key_table.hpp"

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// In doubles: its entry in a hash table, and what the factors will hold for its two rows.
constexpr Index kSizeOfACell = 12;

}  // namespace

void KeyTable::Weights::add(Index key_row, double weight) {
  if (weight == 0) return;
  const Index cell = key_row / 2;
  if (cell >= std::ssize(sums_)) {
    sums_.resize(cell + 1);
    counts_.resize(cell + 1);
  }
  sums_[cell] += weight;
  counts_[cell] = counts_[cell] == 0 ? 1 : 2;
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

void KeyTable::find(Rows places, const std::uint8_t* present, Index* key_rows) {
  require_memory(cells(cells_ + places.count, kSizeOfACell * std::ssize(columns_)), "the ", cells_,
                 " combinations of the keys");
  if (cells_ + places.count > std::numeric_limits<std::int32_t>::max() / 2)
    refuse("the keys have over ", cells_, " combinations; use fewer or coarser ones");
  by_first_.resize(columns_[0]->coder.used.size());
  for (Index i = 0; i < places.count; ++i) {
    key_rows[i] = 0;
    if (present[i] == 0) continue;
    const auto code = [&](std::size_t j) { return columns_[j]->codes()[places[i]]; };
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
      for (std::size_t j = 0; j < columns_.size(); ++j)
        codes_[j].insert(codes_[j].end(), 2, code(j));
    }
    key_rows[i] = 2 * *cell;
  }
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
