// The dependence that the terms imply, whatever the data: indicators or splines add up to an
// intercept, and their products with another term add up to that term.
#pragma once

#include "basis/features.hpp"

namespace gramfit::detail {

/// A basis of that null space, in Φ centred or not. A term that is merely repeated is no part of
/// it. The `absent` columns are known to be 0 in these rows.
MatD implied_null(const Features& features, bool centred, const Indices& absent = {});

/// Gaussian elimination on some vectors, each of which gives up its entry of the greatest priority.
class Elimination {
 public:
  explicit Elimination(VecD priority) : priority_(std::move(priority)) {}

  /// Returns false, and adds nothing, if the vector depends on those so far.
  bool add(VecD vector);
  /// Takes their span off the vector. Entries that cancel become zeros.
  void reduce(VecD& vector) const;
  [[nodiscard]] const Indices& pivots() const { return pivots_; }

 private:
  VecD priority_;
  Indices pivots_;
  std::vector<Eigen::SparseVector<double>> vectors_;
};

}  // namespace gramfit::detail
