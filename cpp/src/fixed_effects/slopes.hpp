// Slopes that each level of a key has for itself. Within a level the inputs are taken from an
// origin of its own, and made orthogonal. So calendar years and timestamps cost no digits, and the
// slopes of one key are solved by a division.
#pragma once

#include <gramfit/fits.hpp>

#include "data/groups.hpp"

namespace gramfit::detail {

constexpr Index kMostSlopeInputs = 64;

/// Turns one row's S inputs into the orthogonal ones: uⱼ = zⱼ − originⱼ − Σ cⱼᵢ·uᵢ over i < j.
class Recurrence {
 public:
  /// Each input has these entries in a level's row of the table, and then S of c. `kLimit` is
  /// negative if the slope is determined, and otherwise the largest |u| that is like a row fitted.
  enum Entry : std::uint8_t { kOrigin, kRestOfOrigin, kLimit, kEntries };

  /// The table must outlive this object.
  Recurrence(const Matrix& table, Index inputs) : table_(table), inputs_(inputs) {}
  static Index width(Index inputs) { return inputs * (inputs + kEntries); }

  [[nodiscard]] const double* of(Index level, Index j) const {
    return table_.data() + level * table_.cols() + j * (inputs_ + kEntries);
  }
  /// In place. An input that the level's rows say nothing of becomes NaN.
  void apply(Index level, Dd* values) const;
  /// Changes a table so that such an input becomes 0 instead.
  static void ignore_open_slopes(Matrix& table, Index inputs);

 private:
  const Matrix& table_;
  Index inputs_;
};

/// One orthogonal input. It is 0 in a row that is absent, and in a level that cannot determine it.
struct SlopeColumn {
  const Codes* codes;
  VecD high;
  VecD low;
  VecD squares;  // For each level, weighted.
};

class LevelSlopes {
 public:
  /// The codes must outlive this object. The inputs are `centred` if the levels have intercepts.
  LevelSlopes(const Source& inputs, const Codes& codes, bool centred,
              const std::optional<Source>& weights, Runtime& runtime);

  /// The slopes of one input that the rows determine, less those that these other effects repeat.
  /// A `twin` is another key that has slopes on the same input.
  [[nodiscard]] double independent(Index input, const std::vector<const Codes*>& others,
                                   const std::vector<const Codes*>& twins) const;
  /// Fills in the recurrence and the raw slopes, from the effects.
  void complete(AbsorbedSlopes& slopes) const;

  std::vector<SlopeColumn> columns;
  bool has_intercepts;

 private:
  void add_column(const Source& input, const VecD& weights, Runtime& runtime);
  [[nodiscard]] Index repeated_by(Index input, const Codes& other, bool twin) const;
  [[nodiscard]] double* entries(Index level, Index j);

  const Codes& codes_;
  Index inputs_;
  Matrix table_;
};

/// Adds what the slopes predict. `low` is empty, or has the low parts of `out`.
void add_slopes(const AbsorbedSlopes& slopes, const Source& key, const Source& inputs, bool drops,
                Matrix& out, Matrix& low);

}  // namespace gramfit::detail
