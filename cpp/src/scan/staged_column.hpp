// One column of a scan, copied from each batch into memory that stays in place.
#pragma once

#include "data/distinct_sample.hpp"
#include "scan/coder.hpp"

namespace gramfit::detail {

/// How a model reads a column. One that it does not read is not copied.
struct ColumnUse {
  bool number = false;
  bool category = false;
  bool ranged = false;   // Its ends are wanted.
  bool placing = false;  // And a sample of its distinct values.
};

class StagedColumn {
 public:
  StagedColumn(const Source& first, ColumnUse use, Index capacity);

  /// Turns to the column of another batch, whose data must last until the next such call.
  void begin(Source column);
  /// Copies some of its rows to the places from `to` on. Returns the first of those that are
  /// `present` whose value is not finite, or else the end.
  Index stage(Rows rows, const std::uint8_t* present, Index to);
  /// Throws for such a row.
  void blame(Index row) const { batch_.require_finite(row); }

  // These take the places of staged rows.

  [[nodiscard]] double at(Index place) const {
    return kind_ == Kind::codes  ? codes_[place]
           : kind_ == Kind::real ? values_[place]
                                 : static_cast<double>(std::bit_cast<std::int64_t>(values_[place]));
  }
  [[nodiscard]] const std::int32_t* codes() const { return coded() ? codes_.data() : nullptr; }
  [[nodiscard]] const double* reals() const {
    return kind_ == Kind::real ? values_.data() : nullptr;
  }
  [[nodiscard]] View view_of(Rows places) const;
  void copy(Index from, Index to);
  /// Adds them to the ends and to the sample, if those are wanted.
  void summarise(Rows places, const std::uint8_t* present);

  /// All that a survey has learnt, with the values of its sample, for another to merge.
  [[nodiscard]] Value summary(Index sampled) const;
  /// Puts the first values of that sample at these places. Returns as Coder::merge().
  std::vector<std::int32_t> merge(const Value& summary, Rows places);

  [[nodiscard]] bool coded() const { return kind_ == Kind::codes; }
  /// It rises with each new level, and when whole numbers first meet another.
  [[nodiscard]] Index changes() const { return coder.in_use + (kind_ == Kind::real ? 1 : 0); }

  Coder coder;
  Dd least = kInfinity;
  Dd greatest = -kInfinity;
  DistinctSample distinct;

 private:
  enum class Kind : std::uint8_t { unknown, real, whole, codes };

  void settle(Kind kind);
  void turn_real(Rows places);
  void widen_ends(Dd value);
  bool stage_whole(Rows rows, const std::uint8_t* present, Index to);

  Source batch_;
  ColumnUse use_;
  Index capacity_;
  Kind kind_ = Kind::unknown;  // Until the first rows.
  bool boolean_ = true;
  std::vector<double> values_;  // For whole numbers, the bits of an int64.
  std::vector<std::int32_t> codes_;
};

}  // namespace gramfit::detail
