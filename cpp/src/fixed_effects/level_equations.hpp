// The normal equations of the effects of several factors. Their Schur complement, which
// level_graph.hpp describes, is solved by conjugate gradients for all columns together.
//
// A graph on which iteration is slow, such as a chain, has few edges. Those are listed, so that a
// step need not read the rows, and each factor's own are the preconditioner. A graph with many
// edges is nearly always well connected, and its diagonal will do.
#pragma once

#include "fixed_effects/level_graph.hpp"

namespace gramfit::detail {

/// An error in the effects reaches the coefficients only as its square. Much below this, the
/// rounding of the sums would make the singular equations inconsistent.
constexpr double kEffectTolerance = 1e-12;

class LevelEquations {
 public:
  /// The arguments must outlive this object.
  LevelEquations(const Factors& factors, const std::optional<Source>& weights,
                 const std::vector<VecD>& level_weights, Runtime& runtime);

  /// Turns each factor's and slope's weighted sums into its effects, for columns of these norms.
  /// Returns the part of a norm that is still left to explain, at the worst.
  double solve(std::vector<RowMajor>& sums, const VecD& norms);
  /// How much larger the error of a light row may be than that of a typical one.
  [[nodiscard]] double unevenness() const { return std::sqrt(graph_.weight_ratio()); }

 private:
  void list_edges();
  /// Factors the edges within each factor: all of them if `whole`, and otherwise where they are
  /// few.
  void precondition(bool whole);
  [[nodiscard]] RowMajor times(const RowMajor& x) const;
  double iterate(RowMajor residual, const VecD& norms, RowMajor& x);

  LevelGraph graph_;
  const Factors& factors_;
  const std::vector<VecD>& level_weights_;
  Runtime& runtime_;
  std::vector<std::optional<std::vector<Edge>>> within_;  // For each other factor.
  std::optional<std::vector<Edge>> between_;              // Set only if all the edges are listed.
  std::optional<ApproximateCholesky> preconditioner_;
  bool may_improve_ = false;  // Some factor has only its diagonal in that.
};

}  // namespace gramfit::detail
