// The factors whose effects are absorbed: how their levels are linked, and so how many of the
// effects are independent.
#pragma once

#include <gramfit/fits.hpp>

#include "data/groups.hpp"

namespace gramfit::detail {

class Factors {
 public:
  /// The keys must outlive this object.
  Factors(const std::vector<Source>& keys, const std::optional<Source>& weights, Runtime& runtime);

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
  /// Each of the caller's factors with its levels and links, from the effects of `codes`.
  [[nodiscard]] std::vector<AbsorbedFactor> complete(std::vector<AbsorbedFactor> solved) const;

  /// A factor whose levels are unions of another's adds nothing, and is not among these.
  std::vector<Codes> codes;
  double df = 0;  // The independent effects of them all, beside an intercept.
  /// Rows that are alone in a level, or come to be once those are gone. Each is fitted exactly by
  /// its own effect, so it tells nothing of anything else.
  Index singletons = 0;
  double singleton_log_weight = 0;

 private:
  void find_singletons(const std::optional<Source>& weights);

  const std::vector<Source>& keys_;
  std::vector<Codes> set_aside_;
  std::vector<const Codes*> given_;  // In the caller's order.
  std::vector<Codes> counted_;       // `codes` without the singletons, if there are any.
  std::vector<Matrix> components_;   // See AbsorbedFactor.
};

}  // namespace gramfit::detail
