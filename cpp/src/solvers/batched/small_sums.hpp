// The sums of one small fit, in the order of SmallShape, and the rows that they are taken from.
#pragma once

#include "data/groups.hpp"
#include "design/design.hpp"

namespace gramfit::detail {

class SmallLayout {
 public:
  /// Without an intercept, all sums are about 0.
  SmallLayout(Index m, Index k, bool intercept);

  [[nodiscard]] SmallShape shape() const { return {m_, k_, entries(), pairs_.data()}; }
  [[nodiscard]] Index entries() const { return std::ssize(pairs_) / 2; }
  [[nodiscard]] Index columns() const { return m_ + k_; }
  [[nodiscard]] bool shifts() const { return shifts_; }
  /// The entries of a column's sum and square. The weight is the sum of the column after the last.
  [[nodiscard]] Index sum(Index column) const { return sums_[column]; }
  [[nodiscard]] Index square(Index column) const { return squares_[column]; }
  [[nodiscard]] Index weight() const { return sums_.back(); }
  /// Doubles that the kernels need for runs of up to kRows rows.
  [[nodiscard]] Index scratch() const;

 private:
  Index m_;
  Index k_;
  bool shifts_;
  Indices pairs_;
  Indices sums_;
  Indices squares_;
};

/// Reads the rows at rising positions, and keeps a block of them.
class RunReader {
 public:
  /// The design must be dense. Both arguments must outlive this object.
  RunReader(const Design& design, const Groups& groups, std::optional<double> halflife,
            bool extended);

  /// Up to kRows positions of a group that ends at `end`. The weights are those at the position
  /// `now`. The result lasts until the next call.
  RowRun read(Index first, Index count, Index end, Index now);
  /// Whether row i of the last run had a positive weight before any decay.
  [[nodiscard]] bool present(Index i) const { return !weighted_ || weights_[offset_ + i] > 0; }
  [[nodiscard]] double count_present(Index count) const;
  /// Throws if the block that is held has a value that is not finite, or a bad weight.
  void require_valid() const { design_.require_valid(held_, block_, weights_); }
  /// What a weight keeps over so many rows.
  [[nodiscard]] double decay(Index rows) const;

 private:
  const Design& design_;
  const Groups& groups_;
  std::optional<double> halflife_;
  bool low_parts_;
  bool weighted_;
  Rows held_;
  Index offset_ = 0;
  Block block_;
  VecD weights_;
  VecD powers_;
  VecD decayed_;
};

/// They are kept in double-double, so that no number of merges wears them down.
struct SmallSums {
  explicit SmallSums(const SmallLayout& layout)
      : shift(VecD::Zero(layout.columns())), excess(shift), values(VecDd::Zero(layout.entries())) {}

  void clear();
  /// Becomes the sums of a run, about its heaviest row.
  void take(const SmallLayout& layout, const RowRun& run, bool extended, double* scratch);
  /// Moves both to their common mean, and adds. `other` is used up.
  void add(const SmallLayout& layout, SmallSums& other, bool extended);
  void scale(double factor);
  [[nodiscard]] bool weightless(const SmallLayout& layout) const {
    return values[layout.weight()].hi < 1e-290;
  }

  VecD shift;
  VecD excess;  // See SmallSystems.
  VecDd values;
  double count = 0;
};

/// The values of a run's heaviest row, or zeros where those would not do.
void heaviest_row(const SmallLayout& layout, const RowRun& run, VecD& shift);

}  // namespace gramfit::detail
