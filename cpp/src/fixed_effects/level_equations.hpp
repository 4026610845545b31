// The normal equations of the effects of several categories. The one with the most levels is
// eliminated, and the Schur complement of the others is solved by conjugate gradients. The levels
// of those others are called nodes, and rows that agree in every category make one cell.
#pragma once

#include "algebra/low_degree.hpp"
#include "data/groups.hpp"

namespace gramfit::detail {

/// An error in the effects reaches the coefficients only as its square. Much below this, the
/// rounding of the sums would make the singular equations inconsistent.
constexpr double kEffectTolerance = 1e-12;

class LevelEquations {
 public:
  /// The arguments must outlive this object.
  LevelEquations(const std::vector<Codes>& factors, const std::optional<Source>& weights,
                 const std::vector<VecD>& level_weights, Runtime& runtime);

  /// Turns each factor's weighted sums into its effects, for columns of these norms. Returns the
  /// part of a norm that is still left to explain, at the worst.
  double solve(std::vector<RowMajor>& sums, const VecD& norms);
  /// How much larger the error of a light row may be than that of a typical one.
  [[nodiscard]] double unevenness() const;

 private:
  void gather_cells(const std::optional<Source>& weights);
  /// The Schur complement times the values, whose rows are padded to an even length.
  [[nodiscard]] RowMajor times(const RowMajor& values) const;
  /// Calls visit(level, cell's weight, node) for each node of each cell.
  template <class Visitor>
  void for_each_node(Visitor visit) const;
  [[nodiscard]] LowDegreeFactor factor(bool with_entries) const;
  double iterate(RowMajor residual, const VecD& norms, RowMajor& x);

  const std::vector<Codes>& factors_;
  const std::vector<VecD>& level_weights_;
  Runtime& runtime_;
  Index largest_;
  Indices first_node_;  // Of each factor.
  Index nodes_ = 0;
  Index others_;
  Indices starts_;                        // The cells of each eliminated level.
  std::vector<std::int32_t> cell_nodes_;  // `others_` for each cell.
  std::vector<double> cell_weights_;
  std::optional<LowDegreeFactor> strong_;
};

}  // namespace gramfit::detail
