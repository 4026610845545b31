// The factors whose effects are absorbed: how their levels are linked, and so how many of the
// effects are independent.
#pragma once

#include <deque>

#include "fixed_effects/slopes.hpp"

namespace gramfit::detail {

/// The columns of a call that say what is absorbed.
struct FactorKeys {
  FactorKeys() = default;
  /// The arguments must outlive this object.
  FactorKeys(const std::vector<Data>& factors, const std::vector<Slopes>& slopes, Index rows,
             Runtime& runtime);

  [[nodiscard]] bool empty() const { return intercepts.empty(); }
  [[nodiscard]] std::vector<Source> all() const;

  std::vector<Source> intercepts;
  bool constant = false;  // There are only slopes, so one factor of one level stands in for those.
  std::vector<Source> of_slopes;
  std::vector<Source> inputs;
};

class Factors {
 public:
  /// The keys must outlive this object.
  Factors(const FactorKeys& keys, const std::optional<Source>& weights, Runtime& runtime);
  /// The same factors under other weights, which give no row that `all` lacks.
  Factors(const Factors& all, const std::optional<Source>& weights, Runtime& runtime);
  Factors(const Factors&) = delete;
  Factors& operator=(const Factors&) = delete;

  [[nodiscard]] const FactorKeys& keys() const { return keys_; }
  /// Those of each key, in the caller's order.
  [[nodiscard]] const std::vector<const Codes*>& given() const { return given_; }
  /// Whether all the effects are orthogonal, so that each adds its own part to a row's leverage.
  [[nodiscard]] bool has_leverages() const;
  [[nodiscard]] bool all_nested_in(const Codes& clusters) const;
  /// The independent effects, beside an intercept, of the factors that are nested in one of these.
  /// Unset if there is no such factor.
  [[nodiscard]] std::optional<double> nested_df(const std::vector<Codes>& clusters) const;
  /// Whether a row that is present is not a singleton.
  [[nodiscard]] bool counts(Index row) const {
    return counted_.empty() || counted_[0].of_row[row] >= 0;
  }
  /// Null unless this key is one of the factors.
  [[nodiscard]] const Codes* codes_of(const Source& key) const;
  /// The keys of the rows that count, numbered anew.
  [[nodiscard]] Codes without_singletons(const Codes& all) const;
  /// Gives the fit each of the caller's factors and slopes, from the effects of `codes` and then of
  /// `slopes`.
  void complete(std::vector<AbsorbedFactor> solved, Fit& fit) const;
  /// For a fit to some of these rows: gives it the levels that it lacks, with effects of NaN. If
  /// they are to be `zeros`, so is all else that its rows leave open.
  void add_lacking_levels(Fit& fit, bool zeros) const;

  /// A factor whose levels are unions of another's adds nothing, and is not among these.
  std::vector<Codes> codes;
  std::vector<const SlopeColumn*> slopes;
  double df = 0;  // The independent effects of them all, beside an intercept.
  /// Rows that are alone in a level, or come to be once those are gone. Each is fitted exactly by
  /// its own effect, so it tells nothing of anything else.
  Index singletons = 0;
  double singleton_log_weight = 0;

 private:
  Factors(const FactorKeys& keys, std::vector<Codes> all, const std::optional<Source>& weights,
          Runtime& runtime);
  void count_intercepts(const Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic>& linked);
  void add_slopes(const std::optional<Source>& weights, Runtime& runtime);
  void find_singletons(const std::optional<Source>& weights);

  const FactorKeys& keys_;
  std::deque<Codes> slope_codes_;  // Of the keys that have no intercepts.
  std::deque<LevelSlopes> slope_sets_;
  std::vector<double> slope_counts_;  // For each set, how many the rows that count determine.
  std::vector<Codes> set_aside_;
  std::vector<const Codes*> given_;  // In the caller's order.
  std::vector<Codes> counted_;       // `codes` without the singletons, if there are any.
  std::vector<Matrix> components_;   // See AbsorbedFactor.
};

}  // namespace gramfit::detail
