// The factors whose effects are absorbed, and how many of those effects are independent.
#pragma once

#include "data/groups.hpp"

namespace gramfit::detail {

class Factors {
 public:
  /// The keys must outlive this object.
  Factors(const std::vector<Source>& keys, const std::optional<Source>& weights, Runtime& runtime);

  /// The independent effects, beside an intercept, of the factors that are nested in one of these.
  [[nodiscard]] double nested_df(const std::vector<Codes>& clusters) const;
  [[nodiscard]] std::vector<Level> levels(std::size_t factor) const;

  std::vector<Codes> codes;
  double df = 0;  // The independent effects of them all, beside an intercept.

 private:
  const std::vector<Source>& keys_;
};

}  // namespace gramfit::detail
