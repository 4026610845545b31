// The matrix P in λ·wᵀPw.
#pragma once

#include <gramfit/data.hpp>
#include <optional>

#include "basis/features.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

class Penalty {
 public:
  explicit Penalty(VecD entries) : diagonal_(std::move(entries)) {}
  /// The identity if none is given. Throws unless it suits the features and is positive
  /// semi-definite.
  Penalty(const std::optional<View>& given, const Features& features, Runtime& runtime);

  /// The same penalty on x, where w = to_raw·x.
  [[nodiscard]] Penalty in_coordinates(const SparseDd& to_raw) const;

  [[nodiscard]] bool is_diagonal() const { return matrix_.empty(); }
  [[nodiscard]] const VecD& diagonal() const { return diagonal_; }

  /// Empty if P is diagonal.
  [[nodiscard]] const SparseDd& matrix() const { return matrix_; }
  /// B with P = BᵀB, and as many rows as P's rank. Only the first call computes it, so threads may
  /// share a penalty after that.
  const MatDd& root(Runtime& runtime) const;

 private:
  void set_matrix(const SparseDd& matrix);

  VecD diagonal_;
  SharedSparse matrix_;
  // A change of coordinates is applied to the root, since P would lose its rank in it.
  SharedSparse raw_matrix_;
  SharedSparse to_raw_;
  mutable std::optional<MatDd> root_;
};

}  // namespace gramfit::detail
