// What the rolling and the grouped fits share: their rows, their results, and the ladder that each
// small fit climbs. It is solved in a lane in double, then in a lane in double-double, and in the
// end on its own like any other fit.
#pragma once

#include <gramfit/many.hpp>
#include <mutex>

#include "design/model_frame.hpp"
#include "estimators/lacking_levels.hpp"
#include "solvers/batched/small_sums.hpp"
#include "solvers/refusals.hpp"

namespace gramfit::detail {

/// Some targets that have the same rows, and so share the features' sums and their factor.
struct TargetSet {
  Indices targets;
  Design design;       // Dense, and of these targets.
  Design whole;        // Of all the targets, on the rows of these.
  SmallLayout layout;  // Empty unless the fits are solved in lanes.
};

class ManyCall {
 public:
  /// Checks the arguments, and learns the basis. `keys` are the other columns that may have gaps.
  /// All must outlive this object.
  ManyCall(Choices estimator, const Data& x, const Data& y, const std::vector<Source>& keys,
           const EachFit& each, const Options& options, Runtime& runtime, ManyFits& fits);

  /// The coefficients that the rows of a fit must determine, if it lacks no level.
  [[nodiscard]] Index parameters() const { return m_ - nullity_ + (intercept_ ? 1 : 0); }
  [[nodiscard]] bool has_levels() const { return has_categories(fits_.predictor.layout.basis); }
  /// Whether some term needs an origin, which only a fit on its own gives it.
  [[nodiscard]] bool has_origins() const { return has_origins_; }
  [[nodiscard]] const std::vector<TargetSet>& sets() const { return sets_; }
  [[nodiscard]] Precision precision() const { return options_.precision; }

  /// Makes room for the results, which start as NaN if `blank`. Then calls work(targets, task) for
  /// each set of targets and each of the tasks, which together read so many rows. A fit with fewer
  /// than `min_rows` is NaN, and by default that is the number of its parameters. If
  /// `alone`, the work calls fit_alone() and needs no lanes.
  void run(Index fits, bool blank, bool alone, std::optional<Index> min_rows, Index tasks,
           Index rows, const std::function<void(const TargetSet&, Index)>& work);

  /// Whether the fits are so wide that a blocked factor of each beats the lanes.
  [[nodiscard]] bool too_wide_for_lanes() const;
  /// Those of one task, for fit_alone().
  [[nodiscard]] LevelPatterns patterns() const {
    return {sets_[0].whole.features(), intercept_, each_.lam > 0};
  }
  /// Writes this row of the results. The design is the set's whole one, on the rows of the fit.
  void fit_alone(const TargetSet& set, const Design& design, Index row, LevelPatterns& patterns);

 private:
  friend class SmallBatch;

  [[nodiscard]] double fewest_rows(const LevelPattern& pattern) const;
  Shortfall refit(const Design& all_targets, Index row, Index t, const Indices& absent);
  void note(const Shortfall& shortfall, Index row, Index target);
  void mark_lacking_levels(const LevelPattern& pattern, Index row, const Indices& targets);
  void study_columns(const Design& design);
  void require_valid() const;

  const EachFit& each_;
  const Options& options_;
  Runtime& runtime_;
  ManyFits& fits_;
  Index m_ = 0;
  Index k_ = 0;
  bool intercept_ = false;
  bool has_origins_ = false;
  std::optional<Index> min_rows_;
  std::vector<TargetSet> sets_;
  VecD sensitivity_;
  Index nullity_ = 0;
  std::mutex mutex_;  // Guards the report and the count of dependent fits.
};

/// One thread's tables for a batch of fits.
class SmallBatch {
  Buffer<double> storage_;  // Of `sums`, which must come after it.

 public:
  /// The first two arguments must outlive this object.
  SmallBatch(ManyCall& call, const TargetSet& set, Index capacity, bool extended);

  /// Gives these fits the shift of the sums.
  void set_shift(const SmallSums& about, Index first, Index length);
  /// Solves the first fits, and writes their results. Returns whether any needs double-double, and
  /// otherwise leaves the shortfalls to settle().
  bool solve(Index fits);
  /// `rows_of` gives the design of one fit from that of all rows, or nothing if that costs too
  /// much.
  void settle(const std::function<std::optional<Design>(Index fit, const Design&)>& rows_of);
  /// Whether some sum of one fit is not finite.
  [[nodiscard]] bool overflowed(Index fit) const;
  [[nodiscard]] double* scratch() { return scratch_.data(); }

  Columns sums;
  VecD count;
  VecD scale;
  Indices places;

 private:
  // As in SmallSystems.
  struct Lanes {
    Index fits;
    Columns sums;
    const double* shift;
    const double* excess;
    const double* count;
    const double* scale;
    const Index* places;
  };

  Index solve_lanes(const Lanes& systems, const LevelPattern& pattern, Shortfall* shortfalls);
  void find_patterns(Index fits);
  void solve_by_pattern(Index fits);

  ManyCall& call_;
  const TargetSet& set_;
  Buffer<double> scratch_;
  MatD shift_;
  MatD excess_;
  std::vector<Shortfall> shortfalls_;
  Index fell_short_ = 0;
  LevelPatterns patterns_;
  const LevelPattern* common_ = nullptr;  // Unless the patterns vary.
  std::vector<const LevelPattern*> pattern_of_;
};

}  // namespace gramfit::detail
