// A = LDLᵀ in double, without pivoting: the factor of well-conditioned systems.
#pragma once

#include <optional>

#include "algebra/dense.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

class Ldlt {
 public:
  /// Reads the lower triangle of a matrix whose diagonal is near 1. Gives nothing if a pivot is
  /// lost in rounding.
  static std::optional<Ldlt> factor(MatD a, Runtime& runtime);

  /// Each row x becomes x·A⁻¹.
  void solve_rows(MatD& x, Runtime& runtime) const;
  [[nodiscard]] double log_det() const { return packed_.diagonal().array().log().sum(); }
  /// L·√D, whose product with its transpose is A.
  [[nodiscard]] MatD lower() const;
  /// L⁻ᵀ/√D, whose product with its transpose is A⁻¹.
  [[nodiscard]] MatD root(Runtime& runtime) const;

 private:
  explicit Ldlt(MatD packed) : packed_(std::move(packed)) {}

  MatD packed_;  // L below the diagonal, D on it.
};

}  // namespace gramfit::detail
