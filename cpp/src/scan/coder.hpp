// One dictionary for a column whose batches each have their own, or hold numbers.
#pragma once

#include "data/archive.hpp"
#include "data/levels.hpp"

namespace gramfit::detail {

class Coder {
 public:
  /// Turns to the column of another batch, whose data must last until the next such call.
  void begin(const Source& column);
  /// Writes each row's code, or −1 if it is absent or has a gap. Levels keep their codes for good.
  void code(const Source& column, Rows rows, const std::uint8_t* present, std::int32_t* out);
  /// What it has seen, for another to merge. That returns the code here of each code there.
  [[nodiscard]] Value summary() const;
  std::vector<std::int32_t> merge(const Source& column, const Value& summary);

  Dictionary dictionary;
  std::vector<std::uint64_t> hashes{0};  // Of no level, and then of each one's value.
  std::vector<char> used;  // For each level, whether a row that is present has had it.
  Index in_use = 0;

 private:
  void require_same_kind(const Source& column, const std::vector<Level>& levels) const;
  std::int32_t find(const Source& column, const Level& level);
  std::int32_t use(const Source& column, Dd value);

  std::unordered_map<std::string, std::int32_t> by_key_;
  // These two remember the values that the batch has shown, and have −1 for any other.
  std::vector<std::int32_t> by_position_;  // For codes, and for small whole numbers.
  std::unordered_map<std::pair<double, double>, std::int32_t, Levels::NumberHash> by_number_;
  bool had_codes_ = true;
};

}  // namespace gramfit::detail
