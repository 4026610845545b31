// The rows of a RowSource, as data that the pipeline can hold on to.
//
// That data is a table of fixed size. It starts with a random sample of the rows, for all that only
// needs a look at them. After that comes the window, through which a pass moves all the rows. So
// neither the batches' sizes, types nor dictionaries reach the rest of the library.
//
// The first pass is the survey, which learns what must be known of all rows before there are
// features: levels, ranges and the table of keys.
#pragma once

#include "scan/gathering.hpp"
#include "scan/key_table.hpp"
#include "scan/read_ahead.hpp"

namespace gramfit::detail {

class Scan {
 public:
  using TableVisitor =
      std::function<void(const Data& x, const Data& y, const std::optional<Data>& weights)>;

  /// What the survey is to find.
  struct Plan {
    std::vector<ColumnUse> inputs;
    bool of_glm = false;  // The ends of the target and the offset are wanted, and TargetSums.
    /// If it is set, it gets the rows a window at a time, and there will be no sample or summary.
    TableVisitor only;
    Gatherings gathered;  // By that.
  };
  struct TargetSums {
    std::map<double, Dd> weight_of;  // Each code's, or that of each of the first three numbers.
    Dd weight;
    Dd weighted;
  };

  /// Reads as far as the first row. The source must outlive this object.
  Scan(RowSource& source, const Options& options);
  Scan(const Scan&) = delete;
  Scan& operator=(const Scan&) = delete;

  /// The first batch. It lasts until the survey.
  [[nodiscard]] const Batch& first() const { return *first_; }
  /// A copy of the options that has the batches' columns. After the survey the keys are those of
  /// the table of keys, and the others are staged.
  const Options& adopt(const Options& options);
  void survey(const Plan& plan, Runtime& runtime);

  // The rest is for after the survey.

  /// One pass. Throws at its end, if not sooner, unless the rows were those of the survey.
  void for_each_window(Runtime& runtime, const std::function<void(Rows)>& visit,
                       Gatherings gathered);
  /// The same, with each window as data of its own.
  void for_each_table(Runtime& runtime, const TableVisitor& visit, Gatherings gathered);

  [[nodiscard]] const Data& x() const { return x_; }
  [[nodiscard]] const Data& y() const { return y_; }
  /// Options with only the weights, which are 0 for a dropped row.
  [[nodiscard]] const Options& weighting() const { return weighting_; }
  [[nodiscard]] const std::optional<Data>& groups() const { return groups_; }
  [[nodiscard]] Rows sample() const { return {0, sampled_}; }

  [[nodiscard]] Index rows() const { return surveyed_.rows; }
  [[nodiscard]] Index present() const { return surveyed_.present; }
  /// Of spread rows, those that are present in the parts before this run's.
  [[nodiscard]] Index present_before() const { return before_.present; }
  [[nodiscard]] Index dropped() const { return surveyed_.dropped; }
  [[nodiscard]] const StagedColumn& input(Index col) const { return *staged_[0][col]; }
  [[nodiscard]] const StagedColumn& target() const { return *staged_[1][0]; }
  [[nodiscard]] const StagedColumn& offset() const { return *staged_[2][0]; }
  [[nodiscard]] const TargetSums& target_sums() const { return target_sums_; }

  [[nodiscard]] Index key_count() const { return keys_.rows(); }
  /// For each staged row, its row in the table of keys. Null if there are no keys.
  [[nodiscard]] const Index* key_rows() const { return keys_.empty() ? nullptr : key_rows_.data(); }
  /// The weights of that table for these of the staged rows. Any but their own take a pass.
  Source key_weights(const std::optional<Source>& weights, Runtime& runtime);

 private:
  struct Tally {
    Index rows = 0;
    Index present = 0;
    Index dropped = 0;
    std::uint64_t hashes = 0;  // The sum of the rows', which does not depend on their order.

    bool operator==(const Tally&) const = default;
  };
  struct Current;

  void lay_out_columns(const Plan& plan);
  void begin(Batch& batch, Index first_row, Current& current);
  void mark_present(const Current& current, Rows rows, Index to, Tally& tally);
  void stage(Rows rows, Index to);
  using WindowVisitor = std::function<void(Rows, const Tally&)>;
  Tally read(Runtime& runtime, const WindowVisitor& visit);
  Tally pass(Runtime& runtime, const WindowVisitor& visit, Gatherings gathered);
  Tally spread_pass(const std::function<Tally()>& read_part, Gatherings gathered);
  [[nodiscard]] Value summary() const;
  void merge(const Value& summary);
  [[nodiscard]] std::uint64_t hash_of(Rows places) const;
  [[nodiscard]] Index changes() const;
  void note_target(double value, Dd weight) {
    std::map<double, Dd>& known = target_sums_.weight_of;
    if (known.size() < 3 || target().coded()) known[value] += weight;
  }
  void summarise(Rows window, Index present_before);
  [[nodiscard]] double weight_at(Index place) const {
    return weights_.empty() ? present_[place] : weights_[place];
  }
  [[nodiscard]] Data staged(std::size_t part, Rows places) const;
  [[nodiscard]] std::optional<Data> staged_weights(Rows places, bool all_present) const;
  void hand_over(Rows window, const TableVisitor& visit) const;
  void publish();

  RowSource& source_;
  SpreadRows* spread_;  // The same, or null.
  std::size_t passes_ = 0;
  Tally before_;  // The parts before this run's.
  std::optional<ReadAhead> reader_;
  Batch* first_ = nullptr;
  bool drops_;
  Index sample_rows_ = 0;  // There is room for so many.
  Index sampled_ = 0;
  Index window_rows_ = 0;

  std::deque<StagedColumn> columns_;
  // For each part of a batch but the weights: its columns, with null for one that is not read.
  std::vector<std::vector<StagedColumn*>> staged_;
  std::vector<std::vector<std::string>> names_;
  std::vector<double> weights_;  // Empty unless the batches have some.
  std::vector<std::uint8_t> present_;
  Indices key_rows_;
  KeyTable keys_;
  KeyTable::Weights own_key_weights_;
  std::optional<Source> key_weights_;

  Tally surveyed_;
  bool of_glm_ = false;
  TargetSums target_sums_;
  Data x_;
  Data y_;
  Options options_;
  Options weighting_;
  std::optional<Data> groups_;
};

}  // namespace gramfit::detail
