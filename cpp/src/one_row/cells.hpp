// Which cell of a row each part of a fit reads, and reading it as a number or a level.
#pragma once

#include <gramfit/saved.hpp>

#include "data/archive.hpp"
#include "data/levels.hpp"

namespace gramfit::detail {

/// Lists a fit's inputs as its parts ask for them. Each method returns the place of a cell.
class InputList {
 public:
  /// The layout must outlive this object. The context is Python's, which names the other inputs.
  InputList(const Layout& layout, const Value& context);

  /// `levels` is null for a number.
  Index column(Index column, const Levels* levels);
  Index factor(Index number, const Levels& levels);
  Index slope_key(Index number, const Levels& levels);
  Index slope_input(Index number, Index input);
  Index group(const Levels& levels);
  Index offset();

  [[nodiscard]] bool has_offset() const { return !offset_.empty(); }

  std::vector<Input> inputs;

 private:
  Index named(const std::string& name, const Levels* levels);

  const Layout& layout_;
  // Dates are text as a key and days as a number, and so take a cell for each.
  std::map<std::pair<std::string, bool>, Index> of_name_;
  std::map<std::string, std::string> derived_;
  List factors_;
  std::vector<List> slopes_;
  Value by_;
  std::string offset_;
};

inline Status read_number(const Cell& cell, Dd& value) {
  value = {cell.number, cell.low};
  return std::isfinite(cell.number) ? Status::ok : Status::out_of_range;
}

/// The place is Levels::kUnseen for a level that is not there.
__attribute__((always_inline)) inline Status read_level(const Cell& cell, const Levels& levels,
                                                        Index& place) {
  const bool named = !cell.name.empty();
  if (!named && !std::isfinite(cell.number)) return Status::out_of_range;
  place = named ? levels.find_text(cell.name) : levels.find(Dd(cell.number, cell.low));
  if (place >= 0) return Status::ok;
  return levels.texts() == (named ? 0 : levels.size()) ? Status::out_of_range
                                                       : Status::unseen_level;
}

}  // namespace gramfit::detail
