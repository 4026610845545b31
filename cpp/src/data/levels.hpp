// The levels of a category, and reading a column as positions among them.
#pragma once

#include <unordered_map>

#include "data/level_values.hpp"
#include "data/source.hpp"

namespace gramfit::detail {

/// A value of the column, as a level.
Level level_of(const Source& source, Index col, Dd value);

/// Throws if a key is a floating-point number so large that it may stand for several integers.
void require_unrounded(const Source& source, Index col, double key);

/// One column, with low parts only if a value needs them. Returns whether `lo` was written.
bool load_exactly(const Source& source, Rows rows, Index col, double* hi, double* lo);

/// Finds the position of a value in a list of levels.
class Levels {
 public:
  static constexpr std::int32_t kUnseen = -1;

  /// Throws if one repeats or is not finite.
  explicit Levels(std::vector<Level> list);

  [[nodiscard]] const std::vector<Level>& list() const { return list_; }
  [[nodiscard]] Index size() const { return std::ssize(list_); }
  [[nodiscard]] std::int32_t find(const Level& level) const;
  [[nodiscard]] std::int32_t find(Dd number) const;
  [[nodiscard]] std::int32_t find_text(std::string_view words) const;
  [[nodiscard]] Index texts() const { return texts_; }

  struct NumberHash {
    std::size_t operator()(const std::pair<double, double>& number) const {
      return std::hash<double>()(number.first + number.second * 0x1p20);
    }
  };

 private:
  friend class LevelReader;

  /// The slot of this text, or else the empty one where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view words) const;

  std::vector<Level> list_;
  Index texts_ = 0;
  // Their positions, by open addressing. A small standard map would compare the texts in turn.
  std::vector<std::int32_t> slots_;
  std::unordered_map<std::pair<double, double>, std::int32_t, NumberHash> numbers_;
  std::unordered_map<std::pair<double, double>, std::int32_t, NumberHash> instants_;
  bool has_long_integers_ = false;  // Some level is an integer that no double holds.
  // Whole numbers that lie close together need no hashing: entry i is for least_ + i.
  std::vector<std::int32_t> table_;
  double least_ = 0;
};

/// How a term reads an input as a category.
struct Coding {
  const Levels* levels = nullptr;  // Null for an input that is read as a number.
  bool allows_unseen = false;
};

class LevelReader {
 public:
  /// The levels, and the data behind the source, must outlive this object.
  LevelReader(const Source& source, Index col, Coding coding);

  /// Writes each row's position. That is NaN for a value that is not finite, and for an unseen
  /// level either NaN or, where it is allowed, Levels::kUnseen.
  void load(Rows rows, const Columns& out) const;
  /// Throws if one of the rows has an unseen level.
  void require_seen(Rows rows) const;

 private:
  void load(Rows rows, double unseen, double* out) const;
  [[nodiscard]] std::string place() const;
  /// Throws unless a number could be told to be one of the levels.
  void require_comparable(Dd number) const;

  Source column_;
  Coding coding_;
  std::vector<std::int32_t> by_code_;
};

}  // namespace gramfit::detail
