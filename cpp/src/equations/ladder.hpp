// The one loop that raises the precision. Each attempt estimates its own error, so only the
// problems that need a rung pay for it.
#pragma once

#include <cstdint>
#include <gramfit/options.hpp>

namespace gramfit::detail {

/// The arithmetic of the sums: float, double or double-double.
enum class Rung : std::uint8_t { single, rounded, extended };

struct Step {
  Rung rung;
  bool last;  // There is no rung above it, so what it gives has to do.

  [[nodiscard]] bool extended() const { return rung == Rung::extended; }
};

struct Ladder {
  Rung lowest;
  Rung highest;

  /// The rungs that the caller allows, from `first` on.
  static Ladder of(Precision precision, Rung first = Rung::rounded) {
    if (precision == Precision::automatic) return {first, Rung::extended};
    const Rung only = precision == Precision::extended ? Rung::extended : Rung::rounded;
    return {only, only};
  }

  /// Calls attempt(step) on each rung until it returns something true, and returns what it did
  /// last.
  template <class Attempt>
  auto climb(Attempt attempt) const {
    for (Rung rung = lowest;; rung = static_cast<Rung>(static_cast<int>(rung) + 1)) {
      if (auto found = attempt(Step{rung, rung == highest}); found || rung == highest) return found;
    }
  }
};

}  // namespace gramfit::detail
