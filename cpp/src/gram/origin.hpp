// The private origin of terms that work about one. The powers of a timestamp agree in nearly all of
// their digits, so their sums would say little. The powers of its distance from a point within the
// data span the same space and are well-conditioned.
#pragma once

#include "design/design.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

/// Raw columns are kept, which makes the solve quicker, unless they cost more than this factor in
/// the condition number.
constexpr double kMostGrowth = 100;

/// A few finite values of one column of X, from rows of positive weight.
VecD sample_input(const Design& design, Rows rows, Index column);

/// The design's features about a suitable origin, or nothing if the raw ones will do.
std::optional<Features> choose_origin(const Design& design, double most_growth = kMostGrowth);

/// Sums, and the origin about which their features were evaluated.
struct SumsAbout {
  Features features;
  Sums<Dd> sums;

  /// The sums of the raw features.
  [[nodiscard]] Sums<Dd> raw() const;
  /// Merges sums about any origin, and moves this one if the data has left it behind. If it throws,
  /// nothing has changed.
  void add(const SumsAbout& other);
};

}  // namespace gramfit::detail
