// What a level stands for. A value that Level has no type for is held as text, and read here: a
// number of more digits than 64 bits hold, an instant with its offset from UTC, or a duration.
// Dates and times without a zone need no reading, since their text is unique and sorts as they do.
#pragma once

#include <gramfit/data.hpp>
#include <string_view>
#include <tuple>

namespace gramfit::detail {

/// The place of a level in the order of all levels. It points into the level's text.
struct LevelValue {
  enum class Kind : std::uint8_t { number, instant, duration, text };

  explicit LevelValue(const Level& level);
  static LevelValue of_text(std::string_view words);

  Kind kind = Kind::number;
  double hi = 0;  // A number's high and low parts, or seconds and nanoseconds.
  double lo = 0;
  std::string_view words;  // Decides where the numbers tie. Empty if they say all.

  bool operator==(const LevelValue&) const = default;
  bool operator<(const LevelValue& other) const;
};

inline bool is_text(const Level& level) { return std::holds_alternative<std::string>(level); }
inline bool level_less(const Level& a, const Level& b) { return LevelValue(a) < LevelValue(b); }
/// As in the name of a feature.
std::string level_text(const Level& level);
/// The same, with text in quotes.
std::string level_quoted(const Level& level);
/// The same for levels that are equal, and only for those.
std::string level_key(const Level& level);

/// Each code's place in the order of the levels. Codes of equal levels share one.
std::vector<std::int32_t> ranks_of(const Dictionary& dictionary);

/// Throws if one list has only numbers and the other only text. A reader that guesses types chunk
/// by chunk makes 10 of one cell and "10" of the next, which would be two levels.
void require_one_kind(const std::vector<Level>& before, const std::vector<Level>& now,
                      const std::string& column);

}  // namespace gramfit::detail
