// Where each row's window starts, and which row came a step before it.
#pragma once

#include <gramfit/many.hpp>

#include "data/groups.hpp"

namespace gramfit::detail {

struct Timeline {
  /// `time` may be null. Throws if it is out of order within a group. A row whose time may be
  /// missing, and is, takes that of the row before.
  Timeline(const Groups& groups, const Window& window, const Source* time, const MayLack& may_lack,
           Runtime& runtime);

  /// The first position of the window that ends at this one, in a group that starts at `first`.
  [[nodiscard]] Index start(Index position, Index first) const {
    return starts.empty() ? std::max(first, position - most_rows + 1) : starts[position];
  }

  Index most_rows;
  Indices starts;  // By position. Empty unless the windows are durations.
  /// By row: the last one of its group at the distinct time before, or −1. Empty where that is
  /// simply the row before.
  Indices previous;
};

}  // namespace gramfit::detail
