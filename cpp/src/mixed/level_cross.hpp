// B, the products of an eliminated term's L levels with the other columns of a mixed model.
//
// A level meets few levels of a crossed term, but centring and the axes would fill those zeros in.
// So B is kept as E + U·Vᵀ, where E is sparse and U has few columns.
#pragma once

#include "fixed_effects/level_sums.hpp"
#include "mixed/axes.hpp"

namespace gramfit::detail {

template <class T>
class LevelCross {
 public:
  LevelCross() = default;
  /// The columns are the axes, an intercept if `weight` is given, and the targets in these units.
  /// Each level's row is divided by the root of its sum of squares.
  LevelCross(const Axes& axes, const LevelSums& levels, std::optional<Dd> weight,
             const VecD& target_unit, Runtime& runtime);
  /// Of those columns, the first `size` and one target.
  LevelCross(const LevelCross<Dd>& all, Index size, Index target);

  [[nodiscard]] Index rows() const { return dense_.rows(); }
  [[nodiscard]] Index cols() const { return mixing_.size() > 0 ? mixing_.rows() : dense_.cols(); }
  /// Bᵀ·diag(factors)·B
  [[nodiscard]] Mat<T> products(const Vec<T>& factors, Runtime& runtime) const;
  /// B·x
  [[nodiscard]] Mat<T> times(const Mat<T>& x, Runtime& runtime) const;

 private:
  template <class>
  friend class LevelCross;

  [[nodiscard]] Mat<T> dense_products(const Vec<T>& factors, Runtime& runtime) const;

  // E, level by level, with rising columns.
  Indices starts_;
  std::vector<std::int32_t> columns_;
  std::vector<T> values_;
  Mat<T> dense_;   // U
  Mat<T> mixing_;  // V. It is empty, and stands for I, where there is no E.
};

template <>
LevelCross<Dd>::LevelCross(const Axes& axes, const LevelSums& levels, std::optional<Dd> weight,
                           const VecD& target_unit, Runtime& runtime);

}  // namespace gramfit::detail
