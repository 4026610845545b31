// One fit for each row's window. Running sums that take old rows off again stay wrong after an
// outlier has left, so here sums are only ever added.
//
// The windows that hold one row, the pivot, make a segment. Each of them is some rows before the
// pivot and some from it on, so sums that run backwards and forwards from there give them all, and
// no row is read more than a few times. A segment is cut into chunks of windows. The rows that all
// of a chunk's windows have are its core, which is merged from pieces. The few before the core (the
// head) and after it (the tail) are summed about the core's mean, a vector of windows at a time.
#include <algorithm>

#include "data/keys.hpp"
#include "data/timeline.hpp"
#include "estimators/many_call.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// Within a chunk the weights may grow by this many halflives, or the core's mean would go stale.
constexpr double kHalflivesOfAChunk = 4;

struct Windows {
  const Groups& groups;
  const Timeline& timeline;
  std::optional<double> halflife;
};

// Windows that end at [first, first + count) and start from `head` up to `core`.
struct WindowChunk {
  Index first;
  Index count;
  Index head;
  Index core;
  bool pending = true;
};

struct Segment {
  Index group_start;
  Index group_end;
  std::vector<WindowChunk> chunks;
};

Index chunk_length(const SmallLayout& layout, std::optional<double> halflife) {
  const Index by_size =
      std::clamp(blocking::kChunkSums / layout.entries() / kPad * kPad, kPad, blocking::kRows / 2);
  return halflife ? static_cast<Index>(std::clamp(kHalflivesOfAChunk * *halflife, 1.0,
                                                  static_cast<double>(by_size)))
                  : by_size;
}

// Fills in the chunks of the segment with this pivot, and returns where the next one starts.
Index plan_segment(const Timeline& timeline, Index pivot, Index end, Index length,
                   Segment& segment) {
  segment.chunks.clear();
  const auto start = [&](Index i) { return timeline.start(i, segment.group_start); };
  Index next = pivot;
  while (next < end && start(next) <= pivot) {
    const Index head = start(next);
    const Index last_start = std::min(pivot, head + length);
    Index count = std::min(length, end - next);
    if (timeline.starts.empty()) count = std::min(count, last_start + timeline.most_rows - next);
    while (start(next + count - 1) > last_start) --count;
    segment.chunks.push_back({next, count, head, start(next + count - 1)});
    next += count;
  }
  return next;
}

// The rows at these positions. `decayed` keeps their weights.
Design window_of(const Windows& windows, Index first, Index last, const Design& all,
                 Matrix& decayed) {
  const Rows rows = windows.groups.rows(first, last - first + 1);
  if (!windows.halflife) return all.with_rows(rows);
  if (decayed.size() == 0) decayed = Matrix(all.all().count, 1);
  for (Index i = 0; i < rows.count; ++i)
    decayed(rows[i]) = (all.weights() ? all.weights()->at(rows[i], 0).hi : 1.0) *
                       std::exp2(static_cast<double>(i + 1 - rows.count) / *windows.halflife);
  return all.with_weights(Source(view(decayed), "weights")).with_rows(rows);
}

class WindowFitter {
 public:
  WindowFitter(ManyCall& call, const TargetSet& set, const Windows& windows, bool extended,
               Runtime& runtime)
      : layout_(set.layout),
        windows_(windows),
        extended_(extended),
        has_origins_(call.has_origins()),
        runtime_(runtime),
        heads_(set.design, windows.groups, windows.halflife, extended),
        tails_(set.design, windows.groups, windows.halflife, extended),
        batch_(call, set, chunk_length(layout_, windows.halflife), extended),
        prefix_(layout_),
        piece_(layout_),
        starts_(blocking::kRows),
        later_(blocking::kRows + 1) {}

  /// Fits the pending chunks. Returns false if some still are, and need double-double.
  bool fit(Segment& segment) {
    sum_backwards(segment);
    prefix_.clear();
    bool done = true;
    for (std::size_t c = 0; c < segment.chunks.size(); ++c) {
      WindowChunk& chunk = segment.chunks[c];
      const Index now = chunk.first + chunk.count - 1;
      prefix_.scale(tails_.decay(chunk.count));
      const RowRun tail = tails_.read(chunk.first, chunk.count, segment.group_end, now);
      if (chunk.pending) {
        SmallSums& core = suffixes_[c];
        core.scale(tails_.decay(now - segment.chunks[0].first));
        if (c > 0) core.add(layout_, piece_ = prefix_, extended_);
        chunk.pending = !fit_chunk(segment, chunk, tail, core);
        done = done && !chunk.pending;
      }
      if (c + 1 == segment.chunks.size()) break;
      runtime_.poll();
      piece_.take(layout_, tail, extended_, batch_.scratch());
      piece_.count = tails_.count_present(chunk.count);
      prefix_.add(layout_, piece_, extended_);
    }
    return done;
  }

 private:
  // For each chunk, the sums from its core's start up to the pivot, with their weights there.
  void sum_backwards(const Segment& segment) {
    const std::vector<WindowChunk>& chunks = segment.chunks;
    const Index pivot = chunks[0].first;
    if (suffixes_.size() < chunks.size()) suffixes_.resize(chunks.size(), piece_);
    for (std::size_t c = 0; c < chunks.size(); ++c) {
      suffixes_[c].clear();
      const Index end = c + 1 < chunks.size() ? chunks[c + 1].core : pivot;
      for (Index first = chunks[c].core; first < end; first += blocking::kRows) {
        if (first > chunks[c].core) runtime_.poll();
        const Index count = std::min(blocking::kRows, end - first);
        piece_.take(layout_, heads_.read(first, count, segment.group_end, pivot), extended_,
                    batch_.scratch());
        piece_.count = heads_.count_present(count);
        suffixes_[c].add(layout_, piece_, extended_);
      }
    }
    for (std::size_t c = chunks.size() - 1; c > 0; --c)
      suffixes_[c - 1].add(layout_, piece_ = suffixes_[c], extended_);
  }

  bool fit_chunk(const Segment& segment, const WindowChunk& chunk, const RowRun& tail,
                 SmallSums& core) {
    const Index now = chunk.first + chunk.count - 1;
    const Index head_rows = chunk.core - chunk.head;
    const RowRun head = heads_.read(chunk.head, head_rows, segment.group_end, now);
    // The tail's first row is in every window, too.
    if (core.weightless(layout_)) {
      const bool usable = tail.weights == nullptr || tail.weights[0] > 0;
      RowRun first = tail;
      first.values.rows = usable ? 1 : chunk.count;
      heaviest_row(layout_, first, core.shift);
      core.values.setZero();
    }
    later_[head_rows] = 0;
    for (Index i = head_rows - 1; i >= 0; --i)
      later_[i] = later_[i + 1] + (heads_.present(i) ? 1 : 0);
    bool steady = true;
    Index rows = 0;
    for (Index i = 0; i < chunk.count; ++i) {
      starts_[i] = windows_.timeline.start(chunk.first + i, segment.group_start) - chunk.head;
      steady = steady && starts_[i] == std::min(i, head_rows);
      rows += tails_.present(i) ? 1 : 0;
      batch_.count[i] = core.count + static_cast<double>(rows + later_[starts_[i]]);
      batch_.places[i] = windows_.groups.row(chunk.first + i);
    }
    for (Index i = 0; i < chunk.count && windows_.halflife; ++i)
      batch_.scale[i] = 1 / tails_.decay(chunk.count - 1 - i);
    batch_.set_shift(core, 0, chunk.count);
    kernels().small.scan(layout_.shape(),
                         {head, tail, steady ? nullptr : starts_.data(), core.shift.data(),
                          reinterpret_cast<const Pair*>(core.values.data())},
                         batch_.scratch(), batch_.sums);
    if (batch_.overflowed(chunk.count - 1)) tails_.require_valid();
    if (batch_.solve(chunk.count)) return false;
    // A long window is not fitted on its own, since the time would then grow with it. But raw
    // powers leave the lanes no answer at all.
    batch_.settle([&](Index i, const Design& all) -> std::optional<Design> {
      const Index first = chunk.head + starts_[i];
      if (chunk.first + i - first >= blocking::kLongestRefit && !has_origins_) return std::nullopt;
      return window_of(windows_, first, chunk.first + i, all, decayed_);
    });
    return true;
  }

  const SmallLayout& layout_;
  const Windows& windows_;
  bool extended_;
  bool has_origins_;
  Runtime& runtime_;
  RunReader heads_;
  RunReader tails_;
  SmallBatch batch_;
  std::vector<SmallSums> suffixes_;
  SmallSums prefix_;
  SmallSums piece_;
  Indices starts_;
  Indices later_;  // The rows of the head that are present, from each on.
  Matrix decayed_;
};

void fit_windows_in_lanes(ManyCall& call, const TargetSet& set, const Windows& windows, Index pivot,
                          Index end, Runtime& runtime) {
  const Groups& groups = windows.groups;
  WindowFitter quick(call, set, windows, call.precision() == Precision::extended, runtime);
  std::optional<WindowFitter> precise;
  Segment segment{0, 0, {}};
  while (pivot < end) {
    if (pivot >= segment.group_end) {
      const Index g = groups.group_at(pivot);
      segment.group_start = groups.starts[g];
      segment.group_end = groups.starts[g + 1];
    }
    pivot = plan_segment(windows.timeline, pivot, std::min(segment.group_end, end),
                         chunk_length(set.layout, windows.halflife), segment);
    runtime.poll();
    if (quick.fit(segment)) continue;
    if (!precise) precise.emplace(call, set, windows, true, runtime);
    precise->fit(segment);
  }
}

Index window_start(const Windows& windows, Index position) {
  const Groups& groups = windows.groups;
  return windows.timeline.start(position, groups.starts[groups.group_at(position)]);
}

void fit_windows_alone(ManyCall& call, const TargetSet& set, const Windows& windows, Index first,
                       Index end, Runtime& /*runtime*/) {
  LevelPatterns patterns = call.patterns();
  Matrix decayed;
  for (Index at = first; at < end; ++at) {
    call.fit_alone(set, window_of(windows, window_start(windows, at), at, set.whole, decayed),
                   windows.groups.row(at), patterns);
  }
}

bool are_all_short(const Windows& windows) {
  for (Index at = 0; at < windows.groups.positions(); ++at) {
    if (at - window_start(windows, at) >= blocking::kLongestRefit) return false;
  }
  return true;
}

// Each task sums its first window afresh, so it has as many windows as that has rows, if it can.
Indices cut_into_tasks(const Windows& windows) {
  const Groups& groups = windows.groups;
  const Index longest =
      std::max(blocking::kRollingRows, groups.positions() / blocking::kFewestRollingTasks);
  Indices cuts{0};
  while (cuts.back() < groups.positions()) {
    const Index at = cuts.back();
    const Index reach = at + 1 - window_start(windows, at);
    cuts.push_back(
        std::min(groups.positions(), at + std::clamp(reach, blocking::kRollingRows, longest)));
  }
  return cuts;
}

// Rows that have decayed by the factors d stand for (Σd)²/Σd² rows, as in Moments::decay(). The
// solvers divide the rss by all the rows less the parameters, which this puts right.
void count_decayed_rows(const ManyCall& call, const TargetSet& set, const Windows& windows,
                        ManyFits& fits, Runtime& runtime) {
  const Groups& groups = windows.groups;
  const std::optional<Source>& weights = set.design.weights();
  const Index k = fits.rss.cols();
  const auto decay = [&](Index rows) {
    return std::exp2(-static_cast<double>(rows) / windows.halflife.value());
  };
  // Σd and Σd² over the group so far, with d = 1 at the last row that was present.
  struct Faded {
    Index last = -1;
    double sum = 0;
    double squares = 0;
  };
  std::vector<Faded> so_far(groups.positions());
  for (Index at = 0, group = 0; at < groups.positions(); ++at) {
    if (at % blocking::kRollingRows == 0) runtime.poll();
    while (at >= groups.starts[group + 1]) ++group;
    const Index row = groups.row(at);
    Faded now = at > groups.starts[group] ? so_far[at - 1] : Faded();
    if (!weights || weights->at(row, 0).hi > 0) {
      const double d = decay(at - now.last);
      now = {at, d * now.sum + 1, d * d * now.squares + 1};
    }
    so_far[at] = now;
    if (const Index start = windows.timeline.start(at, groups.starts[group]);
        start > groups.starts[group]) {
      const Faded& before = so_far[start - 1];
      const double d = decay(now.last - before.last);
      now = {now.last, now.sum - d * before.sum, now.squares - d * d * before.squares};
    }
    for (const Index t : set.targets) {
      auto errors = map(fits.standard_error).row(row)(Eigen::seqN(t, set.design.m(), k));
      const auto parameters =
          static_cast<double>(call.parameters() - errors.array().isNaN().count());
      const double df = now.sum * now.sum / now.squares - parameters;
      const double factor = df > 0 ? std::sqrt((fits.count(row, t) - parameters) / df) : kNaN;
      errors *= factor;
      fits.intercept_standard_error(row, t) *= factor;
    }
  }
}

void check_window(const Window& window) {
  if (window.rows && *window.rows < 1)
    refuse("window is ", *window.rows, "; it must be at least 1 row");
  if (window.duration && !(*window.duration > 0 && *window.duration < kInfinity))
    refuse("window is ", *window.duration, "; a duration must be positive and finite");
  if ((window.duration || window.calendar) &&
      (window.rows || !window.time || (window.duration && window.calendar)))
    refuse(
        "a window that is a duration needs a time, and no number of rows; give one kind of length");
  if (window.halflife && !(*window.halflife > 0))
    refuse("halflife is ", *window.halflife, "; it must be a positive number of rows");
  if (window.min_rows &&
      (*window.min_rows < 1 || *window.min_rows > window.rows.value_or(*window.min_rows)))
    refuse("min_rows is ", *window.min_rows,
           "; it must be at least 1, and at most the rows of a window");
}

}  // namespace
}  // namespace detail

RollingFits rolling(const Data& x, const Data& y, const Window& window, const EachFit& each,
                    const Options& options) {
  using namespace detail;
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  check_window(window);
  for_each_term(options.basis, [](const PlacedTerm& placed) {
    if (placed.term->learns() != Learns::values || placed.term->is_smooth()) return;
    refuse(
        "rolling would learn the knots, centres or width of its ", placed.term->kind(),
        " from later rows; fit the first rows with least_squares, and give rolling that fit.basis");
  });
  std::vector<Source> keys;
  if (window.by) keys.push_back(key_column(*window.by, "by", rows_in(x), runtime));
  if (window.time)
    keys.emplace_back(key_column(*window.time, "time", rows_in(x), runtime)).require_numbers();
  RollingFits fits;
  ManyCall call(kRolling, x, y, keys, each, options, runtime, fits);
  const Index parameters = call.parameters();
  if (each.lam == 0 && !call.has_levels() && window.rows.value_or(parameters) < parameters) {
    refuse("window is ", *window.rows, " for ", parameters,
           " coefficients, so no fit is determined; widen it, or give lam > 0");
  }
  const Index rows = Source(x, "X").rows();
  const MayLack may_lack = lacking_rows(options);
  const Groups groups = window.by ? Groups(keys[0], may_lack, runtime) : Groups(rows);
  Timeline timeline(groups, window, window.time ? &keys.back() : nullptr, may_lack, runtime);
  const Windows windows{groups, timeline, window.halflife};
  const Indices cuts = cut_into_tasks(windows);
  const std::optional<Index> fewest = window.min_rows ? window.min_rows : window.rows;

  const bool alone = call.too_wide_for_lanes() && are_all_short(windows);
  call.run(rows, groups.positions() < rows, alone, fewest, std::ssize(cuts) - 1, rows,
           [&](const TargetSet& set, Index task) {
             (alone ? fit_windows_alone : fit_windows_in_lanes)(call, set, windows, cuts[task],
                                                                cuts[task + 1], runtime);
           });
  if (window.halflife && each.standard_errors) {
    for (const TargetSet& set : call.sets()) count_decayed_rows(call, set, windows, fits, runtime);
  }
  fits.previous = std::move(timeline.previous);
  if (!fits.previous.empty()) fits.previous.resize(rows, -1);
  return fits;
}

}  // namespace gramfit
