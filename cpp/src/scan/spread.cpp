// What a Scan does for rows that are spread over machines; see gathering.hpp.
#include "scan/scan.hpp"

namespace gramfit::detail {

Scan::Tally Scan::spread_pass(const std::function<Tally()>& read_part, Gatherings gathered) {
  constexpr Index kTallied = 4;
  Indices tallies;  // Those of each part in turn.
  gathered.push_back(appended(tallies));
  const auto merge_all = [&](const Value& part) {
    const List& each = list_of(part, "pass");
    if (each.size() != gathered.size()) refuse_field("pass");
    for (std::size_t i = 0; i < each.size(); ++i) gathered[i].merge(each[i]);
  };
  const std::size_t number = passes_++;
  if (number > spread_->log.size()) throw std::logic_error("a part of the rows ran a pass alone");
  if (number < spread_->log.size()) {
    merge_all(spread_->log[number]);
    Tally all;
    for (Index at = 0; at + kTallied <= std::ssize(tallies); at += kTallied) {
      if (at == kTallied * spread_->number) before_ = all;
      all = {all.rows + tallies[at], all.present + tallies[at + 1], all.dropped + tallies[at + 2],
             all.hashes + static_cast<std::uint64_t>(tallies[at + 3])};
    }
    return all;
  }
  if (const std::optional<List>& parts = spread_->gathered) {
    for (const Value& part : *parts) merge_all(part);
  } else {
    const Tally own = read_part();
    tallies = {own.rows, own.present, own.dropped, static_cast<Index>(own.hashes)};
  }
  List written;
  for (const Gathering& each : gathered) written.push_back(each.write());
  throw PassEnd{{std::move(written)}};  // NOLINT(bugprone-std-exception-baseclass): it is no error.
}

Value Scan::summary() const {
  List columns;
  for (const StagedColumn& column : columns_) columns.push_back(column.summary(sampled_));
  std::vector<double> targets{target_sums_.weight.hi, target_sums_.weight.lo,
                              target_sums_.weighted.hi, target_sums_.weighted.lo};
  for (const auto& [value, weight] : target_sums_.weight_of)
    targets.insert(targets.end(), {value, weight.hi, weight.lo});
  const auto sampled = [&]<class Values>(const Values& all) {
    return Value{Values(all.begin(), all.begin() + (all.empty() ? 0 : sampled_))};
  };
  return {Record{{"sampled", to_value(sampled_)},
                 {"columns", {std::move(columns)}},
                 {"weights", sampled(weights_)},
                 {"key_rows", sampled(key_rows_)},
                 {"keys", keys_.summary()},
                 {"key_weights", own_key_weights_.summary()},
                 {"targets", {std::move(targets)}}}};
}

// Each part has codes of its own, which become this scan's.
void Scan::merge(const Value& summary) {
  const Archive other(summary);
  const Rows places{sampled_, std::min(other.get<Index>("sampled"), sample_rows_ - sampled_)};
  sampled_ += places.count;
  const auto columns = other.get<List>("columns");
  std::vector<std::vector<std::int32_t>> key_codes;
  std::vector<std::int32_t> target_codes;
  for (std::size_t j = 0; j < columns_.size(); ++j) {
    std::vector<std::int32_t> codes = columns_[j].merge(columns.at(j), places);
    if (of_glm_ && &columns_[j] == &target()) target_codes = codes;
    if (j + keys_.cols() >= columns_.size()) key_codes.push_back(std::move(codes));
  }
  const Indices key_rows = keys_.merge(other.get<Value>("keys"), key_codes);
  own_key_weights_.merge(other.get<Value>("key_weights"),
                         [&](Index cell) { return key_rows.at(cell); });
  const auto weights = other.get<std::vector<double>>("weights");
  const auto sampled_keys = other.get<Indices>("key_rows");
  for (Index i = 0; i < places.count; ++i) {
    if (!weights_.empty()) weights_[places[i]] = weights.at(i);
    if (!keys_.empty()) key_rows_[places[i]] = key_rows.at(sampled_keys.at(i) / 2);
  }
  const auto targets = other.get<std::vector<double>>("targets");
  target_sums_.weight += Dd(targets.at(0), targets.at(1));
  target_sums_.weighted += Dd(targets.at(2), targets.at(3));
  for (std::size_t at = 4; at + 2 < targets.size(); at += 3)
    note_target(target().coded() ? target_codes.at(static_cast<Index>(targets[at])) : targets[at],
                {targets[at + 1], targets[at + 2]});
}

}  // namespace gramfit::detail
