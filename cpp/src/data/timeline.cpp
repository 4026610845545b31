#include "data/timeline.hpp"

#include <array>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Reads the times of rising positions, a block at a time.
class TimeCursor {
 public:
  TimeCursor(Source time, const Groups& groups) : time_(std::move(time)), groups_(groups) {}

  Dd at(Index position, Index group_end) {
    if (position >= held_.first + held_.count) {
      held_ = groups_.block(position, group_end);
      large_ = load_exactly(time_, held_, 0, hi_.data(), lo_.data());
    }
    return {hi_[position - held_.first], large_ ? lo_[position - held_.first] : 0.0};
  }

 private:
  Source time_;
  const Groups& groups_;
  Rows held_;
  bool large_ = false;
  std::array<double, blocking::kRows> hi_{};
  std::array<double, blocking::kRows> lo_{};
};

bool is_before(Dd a, Dd b) { return std::pair(a.hi, a.lo) < std::pair(b.hi, b.lo); }

}  // namespace

Timeline::Timeline(const Groups& groups, const Window& window, const Source* time,
                   const MayLack& may_lack, Runtime& runtime)
    : most_rows(std::min(groups.positions(), window.rows.value_or(groups.positions()))) {
  if (time == nullptr && groups.count() == 1 && groups.order.empty()) return;
  previous.assign(groups.order.empty() ? groups.positions() : std::ranges::max(groups.order) + 1,
                  -1);
  if (time == nullptr) {
    for (Index g = 0; g < groups.count(); ++g) {
      for (Index i = groups.starts[g] + 1; i < groups.starts[g + 1]; ++i)
        previous[groups.row(i)] = groups.row(i - 1);
    }
    return;
  }
  const bool timed = window.duration || window.calendar;
  if (timed) starts.resize(groups.positions());
  const bool whole = time->is_integer(0);
  const Source calendar = window.calendar ? Source(*window.calendar, "calendar") : *time;
  if (window.calendar && (calendar.rows() != time->rows() || calendar.cols() != 2))
    refuse("calendar has shape (", calendar.rows(), ", ", calendar.cols(),
           "); give two times for each of the ", time->rows(), " rows");
  TimeCursor ahead(*time, groups);
  TimeCursor behind(window.calendar ? calendar.select({0}) : *time, groups);
  TimeCursor edges(window.calendar ? calendar.select({1}) : *time, groups);
  Index first_bad = time->rows();
  for (Index g = 0; g < groups.count(); ++g) {
    const Index end = groups.starts[g + 1];
    Index start = groups.starts[g];
    Index earlier = -1;
    Dd now = -kInfinity;
    for (Index i = start; i < end; ++i) {
      if (i % (64 * blocking::kRows) == 0) runtime.poll();
      const Dd read = ahead.at(i, end);
      if (std::isnan(read.hi) ? !may_lack(groups.row(i))
                              : !std::isfinite(read.hi) || is_before(read, now))
        first_bad = std::min(first_bad, groups.row(i));
      if (is_before(now, read)) {
        earlier = i > groups.starts[g] ? groups.row(i - 1) : -1;
        now = read;
      }
      previous[groups.row(i)] = earlier;
      if (!timed) continue;
      if (!std::isnan(read.hi)) {
        // Floats are compared as their user would compare them, with the difference rounded.
        const Dd edge = !window.duration ? edges.at(i, end)
                        : whole          ? now - *window.duration
                                         : Dd(now.hi - *window.duration);
        while (start < i && !is_before(edge, behind.at(start, end))) ++start;
      }
      starts[i] = start;
    }
  }
  if (first_bad == time->rows()) return;
  time->require_finite(first_bad);
  refuse("time goes backwards at row ", first_bad, groups.count() > 1 ? ", within its group" : "",
         "; sort the rows by time first");
}

}  // namespace gramfit::detail
