#include "scan/scan.hpp"

#include "data/gaps.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// A window has about so many values, within these limits on its rows. The sample has half as many.
constexpr Index kWindowValues = 1 << 22;
constexpr Index kFewestWindowRows = 1 << 13;
constexpr Index kMostWindowRows = 1 << 17;
// The sample of spread rows travels, so it is small. Each part gives an equal share of it.
constexpr Index kSpreadSampleRows = 1 << 12;
// So many are staged at a time, and hashed while they are in the cache.
constexpr Index kCachedValues = 1 << 15;
// The length of the survey is unknown. It counts as half done after so many rows.
constexpr double kRowsOfHalfASurvey = 3e7;
constexpr Index kStepsOfASurvey = 1 << 20;

struct BatchPart {
  enum class Kind : std::uint8_t { values, key, slope_inputs };

  Data* data;
  const char* role;
  Kind kind;
};

template <class Keys>
void add_key_parts(Keys& keys, std::optional<Data>& groups, std::vector<BatchPart>& parts) {
  using Kind = BatchPart::Kind;
  for (Data& each : keys.absorb) parts.push_back({&each, "absorb", Kind::key});
  for (Slopes& each : keys.slopes) {
    parts.push_back({&each.key, "absorb", Kind::key});
    parts.push_back({&each.inputs, "absorb", Kind::slope_inputs});
  }
  for (Data& each : keys.clusters) parts.push_back({&each, "the clusters", Kind::key});
  if (keys.time) parts.push_back({&*keys.time, "time", Kind::key});
  if (groups) parts.push_back({&*groups, "cv", Kind::key});
}

std::vector<BatchPart> parts_of(Batch& batch) {
  using Kind = BatchPart::Kind;
  std::vector<BatchPart> parts{{&batch.x, "X", Kind::values}, {&batch.y, "y", Kind::values}};
  if (batch.offset) parts.push_back({&*batch.offset, "offset", Kind::values});
  add_key_parts(batch, batch.groups, parts);
  return parts;
}

[[noreturn]] void refuse_changed_rows() {
  refuse(
      "the rows of X changed between two passes; fit data that stay as they are, with no random "
      "sample or time of day in the query. If they can be read only once, use Moments");
}

}  // namespace

// What a batch has beside its staged columns.
struct Scan::Current {
  std::optional<Source> weights;
  Gaps gaps;
};

Scan::Scan(RowSource& source, const Options& options)
    : source_(source),
      spread_(dynamic_cast<SpreadRows*>(&source)),
      drops_(options.missing == Missing::drop) {
  const Inference& inference = options.inference;
  if (options.weights || options.offset || !inference.absorb.empty() || !inference.slopes.empty() ||
      !inference.clusters.empty() || inference.time)
    refuse(
        "the options have values for each row, and a RowSource promises no order of its rows; "
        "put them in its batches");
  if (spread_ != nullptr) {
    first_ = &spread_->outline;
    before_.rows = spread_->first_row;
    return;
  }
  Runtime runtime(options.threads, &options.cancel);
  first_ = reader_.emplace(source).next(runtime);
  if (first_ == nullptr) refuse("X is empty; give at least one row");
}

const Options& Scan::adopt(const Options& options) {
  options_ = options;
  options_.weights = first_->weights;
  options_.offset = first_->offset;
  options_.inference.absorb = first_->absorb;
  options_.inference.slopes = first_->slopes;
  options_.inference.clusters = first_->clusters;
  options_.inference.time = first_->time;
  groups_ = first_->groups;
  return options_;
}

void Scan::lay_out_columns(const Plan& plan) {
  const std::vector<BatchPart> parts = parts_of(*first_);
  const auto is_read = [](ColumnUse use) { return use.number || use.category; };
  Index width = std::ranges::count_if(plan.inputs, is_read) + 1;
  for (std::size_t p = 1; p < parts.size(); ++p)
    width += Source(*parts[p].data, parts[p].role).cols();
  window_rows_ = std::clamp(kWindowValues / width / blocking::kRows * blocking::kRows,
                            kFewestWindowRows, kMostWindowRows);
  sample_rows_ = plan.only ? 0 : spread_ != nullptr ? kSpreadSampleRows : window_rows_ / 2;
  const Index capacity = sample_rows_ + window_rows_;
  require_memory(cells(capacity, width), "a window of ", capacity, " rows");
  std::vector<const StagedColumn*> keys;
  for (const auto& [data, role, kind] : parts) {
    const Source source(*data, role);
    const bool key = kind != BatchPart::Kind::values;
    names_.push_back(data->names);
    std::vector<StagedColumn*>& own = staged_.emplace_back(source.cols());
    for (Index j = 0; j < source.cols(); ++j) {
      const ColumnUse use =
          data == &first_->x ? plan.inputs[j] : ColumnUse{!key, key, !key && plan.of_glm};
      if (is_read(use)) own[j] = &columns_.emplace_back(source.select({j}), use, capacity);
      if (key) keys.push_back(own[j]);
    }
  }
  keys_ = KeyTable(std::move(keys));
  key_rows_.resize(keys_.empty() ? 0 : capacity);
  weights_.resize(first_->weights ? capacity : 0);
  present_.assign(capacity, 1);
}

void Scan::begin(Batch& batch, Index first_row, Current& current) {
  std::vector<BatchPart> parts = parts_of(batch);
  if (parts.size() != staged_.size() || batch.weights.has_value() == weights_.empty())
    refuse("the batch at row ", first_row, " has other members than the first; give all the same");
  if (batch.weights) parts.push_back({&*batch.weights, "weights", BatchPart::Kind::values});
  current = {};
  for (std::size_t p = 0; p < parts.size(); ++p) {
    const auto& [data, role, kind] = parts[p];
    if (data->sparse) refuse(role, " has sparse batches; sum them in Moments, or make them dense");
    data->first_row = first_row;
    const Source source(*data, role);
    const bool weights = p == staged_.size();
    const Index cols = weights ? 1 : std::ssize(staged_[p]);
    if (source.rows() != rows_in(batch.x) || source.cols() != cols)
      refuse("in the batch at row ", first_row, ", ", role, " has shape (", source.rows(), ", ",
             source.cols(), "); give it (", rows_in(batch.x), ", ", cols, ")");
    if (!weights && data->names != names_[p])
      refuse("in the batch at row ", first_row, ", ", role, " has the columns ",
             listing(data->names), "; give it those of the first, in their order");
    if (weights || kind == BatchPart::Kind::slope_inputs) source.require_numbers();
    if (weights) current.weights = source;
    Indices read;
    for (Index j = 0; j < cols; ++j) {
      if (!weights && staged_[p][j] == nullptr) continue;
      if (!weights) staged_[p][j]->begin(source.select({j}));
      read.push_back(j);
    }
    if (drops_) current.gaps.watch(source, std::move(read));
  }
}

void Scan::mark_present(const Current& current, Rows rows, Index to, Tally& tally) {
  tally.rows += rows.count;
  tally.present += rows.count;
  if (!drops_ && !current.weights) return;
  Buffer<double> scratch;
  std::fill_n(&present_[to], rows.count, 1);
  for (Index first = 0; first < rows.count && drops_; first += blocking::kRows)
    current.gaps.mark(rows.slice(first, blocking::kRows), &present_[to + first], scratch);
  if (current.weights)
    current.weights->load(rows, 0, nullptr, {&weights_[to], nullptr, 0, rows.count, 1});
  for (Index i = 0; i < rows.count; ++i) {
    std::uint8_t& present = present_[to + i];
    const double weight = current.weights ? weights_[to + i] : 1.0;
    if (present != 0 && weight > 0 && weight < kInfinity) continue;
    if (present != 0 && weight != 0)
      refuse("weights has ", weight, " at row ", before_.rows + tally.rows - rows.count + i,
             "; a weight must be finite and not negative");
    tally.dropped += weight != 0 ? 1 : 0;
    --tally.present;
    present = 0;
    if (current.weights) weights_[to + i] = 0;
  }
}

void Scan::stage(Rows rows, Index to) {
  const StagedColumn* culprit = nullptr;
  Index first_bad = rows.first + rows.count;
  for (StagedColumn& column : columns_) {
    const Index row = column.stage(rows, &present_[to], to);
    if (row < first_bad) std::tie(culprit, first_bad) = std::pair(&column, row);
  }
  if (culprit != nullptr) culprit->blame(first_bad);
}

// Each row's values are folded into one word, whose bits are then mixed.
std::uint64_t Scan::hash_of(Rows places) const {
  std::vector<std::uint64_t> hashes(places.count);
  const auto fold = [&](auto value_at) {
    for (Index i = 0; i < places.count; ++i)
      hashes[i] =
          std::rotl(hashes[i], 21) + std::bit_cast<std::uint64_t>(value_at(places.first + i));
  };
  for (const StagedColumn& column : columns_) {
    if (const double* values = column.reals()) {
      fold([values](Index place) { return values[place]; });
    } else if (const std::int32_t* codes = column.codes()) {
      fold([codes, of = column.coder.hashes.data() + 1](Index place) { return of[codes[place]]; });
    } else {
      fold([&](Index place) { return column.at(place); });
    }
  }
  if (!weights_.empty()) fold([&](Index place) { return weights_[place]; });
  std::uint64_t sum = 0;
  for (Index i = 0; i < places.count; ++i)
    sum += present_[places.first + i] != 0 ? mixed_bits(hashes[i]) : 0;
  return sum;
}

Scan::Tally Scan::read(Runtime& runtime, const WindowVisitor& visit) {
  Batch* batch = reader_ && first_ != nullptr ? std::exchange(first_, nullptr)
                                              : reader_.emplace(source_).next(runtime);
  Tally tally;
  Rows window{sample_rows_, 0};
  const auto flush = [&] {
    if (!keys_.empty()) keys_.find(window, &present_[window.first], &key_rows_[window.first]);
    x_.first_row = y_.first_row = before_.rows + tally.rows - window.count - window.first;
    visit(window, tally);
    window.count = 0;
  };
  const Index run_rows = std::max(blocking::kRows, kCachedValues / (std::ssize(columns_) + 1));
  Current current;
  for (; batch != nullptr; batch = reader_.value().next(runtime)) {
    begin(*batch, before_.rows + tally.rows, current);
    for (Rows left{0, rows_in(batch->x)}; left.count > 0;) {
      const Rows rows = left.slice(0, std::min(run_rows, window_rows_ - window.count));
      runtime.poll();
      mark_present(current, rows, window.first + window.count, tally);
      stage(rows, window.first + window.count);
      tally.hashes += hash_of({window.first + window.count, rows.count});
      left = left.slice(rows.count, left.count);
      window.count += rows.count;
      if (window.count == window_rows_) flush();
    }
  }
  reader_.reset();
  if (window.count > 0) flush();
  return tally;
}

Scan::Tally Scan::pass(Runtime& runtime, const WindowVisitor& visit, Gatherings gathered) {
  if (spread_ == nullptr) return read(runtime, visit);
  return spread_pass([&] { return read(runtime, visit); }, std::move(gathered));
}

void Scan::summarise(Rows window, Index present_before) {
  for (StagedColumn& column : columns_) column.summarise(window, &present_[window.first]);
  const RandomStream stream(0);
  const Index room = std::max<Index>(1, sample_rows_ / (spread_ != nullptr ? spread_->parts : 1));
  for (Index place = window.first, passed = present_before; place < window.first + window.count;
       ++place) {
    if (present_[place] == 0) continue;
    const double weight = weight_at(place);
    if (!keys_.empty()) own_key_weights_.add(key_rows_[place], weight);
    if (of_glm_) {
      const double value = target().at(place);
      note_target(value, weight);
      target_sums_.weight += weight;
      target_sums_.weighted += weight * value;
    }
    // Reservoir sampling.
    const Index slot =
        passed < room
            ? passed
            : static_cast<Index>(stream.uniform(passed) * static_cast<double>(passed + 1));
    ++passed;
    if (slot >= room) continue;
    sampled_ = std::max(sampled_, slot + 1);
    for (StagedColumn& column : columns_) column.copy(place, slot);
    if (!weights_.empty()) weights_[slot] = weight;
    if (!keys_.empty()) key_rows_[slot] = key_rows_[place];
  }
}

void Scan::survey(const Plan& plan, Runtime& runtime) {
  lay_out_columns(plan);
  of_glm_ = plan.of_glm && !staged_[1].empty();
  const Runtime::Stage stage(runtime, kStepsOfASurvey);
  Index steps = 0;
  Index before = 0;
  const auto visit = [&](Rows window, const Tally& tally) {
    if (plan.only) {
      hand_over(window, plan.only);
    } else {
      summarise(window, before);
    }
    before = tally.present;
    const auto rows = static_cast<double>(tally.rows);
    const auto done = static_cast<Index>(kStepsOfASurvey * rows / (rows + kRowsOfHalfASurvey));
    runtime.advance(done - steps);
    steps = done;
  };
  Gatherings gathered = plan.gathered;
  // A part in which no row is present says nothing, not even of the columns' types.
  bool merged = false;
  gathered.push_back({[&] { return before > 0 || merged ? summary() : Value(); },
                      [&](const Value& part) {
                        if (std::holds_alternative<std::monostate>(part.data)) return;
                        merge(part);
                        merged = true;
                      }});
  surveyed_ = pass(runtime, visit, std::move(gathered));
  if (surveyed_.rows == 0) refuse("X is empty; give at least one row");
  if (surveyed_.present == 0 && surveyed_.dropped > 0)
    refuse("every row has a missing value, so none is left of ", surveyed_.rows,
           "; leave out the emptiest columns, or fill them");
  if (surveyed_.present == 0)
    refuse("the weights are all zero; give at least one row a positive weight");
  publish();
}

Data Scan::staged(std::size_t part, Rows places) const {
  static constexpr double kUnread = 0;
  Data data;
  data.names = names_[part];
  for (const StagedColumn* column : staged_[part]) {
    if (column != nullptr && column->coded())
      data.dictionaries[std::ssize(data.columns)] = column->coder.dictionary;
    data.columns.push_back(
        {column != nullptr ? column->view_of(places) : view(&kUnread, places.count, 1, 0, 0)});
  }
  return data;
}

std::optional<Data> Scan::staged_weights(Rows places, bool all_present) const {
  if (!weights_.empty()) return view(&weights_[places.first], places.count);
  if (all_present) return std::nullopt;
  View flags = view(&present_[places.first], places.count);
  flags.type = Type::boolean;
  return flags;
}

void Scan::hand_over(Rows window, const TableVisitor& visit) const {
  const Index absent =
      std::count(&present_[window.first], &present_[window.first] + window.count, 0);
  if (absent == window.count) return;
  Data x = staged(0, window);
  Data y = staged(1, window);
  x.first_row = y.first_row = x_.first_row + window.first;
  visit(x, y, staged_weights(window, absent == 0));
}

void Scan::for_each_table(Runtime& runtime, const TableVisitor& visit, Gatherings gathered) {
  const auto visit_window = [&](Rows window) {
    hand_over(window, visit);
    runtime.advance(window.count);
  };
  for_each_window(runtime, visit_window, std::move(gathered));
}

void Scan::publish() {
  const Rows all{0, std::ssize(present_)};
  x_ = staged(0, all);
  y_ = staged(1, all);
  weighting_.weights = staged_weights(all, surveyed_.present == surveyed_.rows);
  if (options_.weights) options_.weights = weighting_.weights;
  if (options_.offset) options_.offset = staged(2, all);
  std::vector<BatchPart> parts;
  add_key_parts(options_.inference, groups_, parts);
  std::size_t place = staged_.size() - parts.size();
  for (Index column = 0; const BatchPart& part : parts) {
    *part.data = Data({}, names_[place]);
    for (std::size_t j = 0; j < staged_[place].size(); ++j, ++column) {
      if (part.kind == BatchPart::Kind::key) {
        keys_.add_codes(column, *part.data);
      } else {
        keys_.add_numbers(column, *part.data);
      }
    }
    ++place;
  }
  key_weights_ = std::exchange(own_key_weights_, {}).column(keys_.rows());
}

Index Scan::changes() const {
  Index sum = keys_.rows();
  for (const StagedColumn& column : columns_) sum += column.changes();
  return sum;
}

void Scan::for_each_window(Runtime& runtime, const std::function<void(Rows)>& visit,
                           Gatherings gathered) {
  const Runtime::Stage stage(runtime, surveyed_.rows);
  const Index known = changes();
  const auto checked = [&](Rows window, const Tally& tally) {
    if (changes() != known || tally.rows > surveyed_.rows || tally.present > surveyed_.present ||
        tally.rows - tally.present > surveyed_.rows - surveyed_.present)
      refuse_changed_rows();
    visit(window);
  };
  if (pass(runtime, checked, std::move(gathered)) != surveyed_) refuse_changed_rows();
}

Source Scan::key_weights(const std::optional<Source>& weights, Runtime& runtime) {
  if (!weights ||
      (weighting_.weights && weights->is_same_column(Source(*weighting_.weights, "weights"))))
    return key_weights_.value();
  KeyTable::Weights sums;
  VecD values(window_rows_);
  const auto add = [&](Rows window) {
    weights->load(window, 0, nullptr, {values.data(), nullptr, 0, window.count, 1});
    for (Index i = 0; i < window.count; ++i) sums.add(key_rows_[window[i]], values[i]);
    runtime.advance(window.count);
  };
  const auto merge = [&](const Value& part) {
    sums.merge(part, [](Index cell) { return 2 * cell; });
  };
  for_each_window(runtime, add, {{[&] { return sums.summary(); }, merge}});
  return sums.column(keys_.rows());
}

}  // namespace gramfit::detail
