// A preconditioner for the Laplacian of any graph: approximate Cholesky (Kyng and Sachdeva, 2016;
// Gao, Kyng and Spielman, 2023). Eliminating a node would join all its neighbours in a clique. In
// its place goes a random tree that equals the clique on average, so the graph never fills in.
// Chains and trees are solved exactly.
#pragma once

#include <span>

#include "algebra/dense.hpp"
#include "kernels/kernels.hpp"
#include "runtime/random.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

struct Neighbour {
  std::int32_t node;
  double weight;
};

/// Appends the edges that stand in for the clique of these neighbours, which it sorts. `draw`
/// counts the random numbers that have been used.
void sample_clique(std::span<Neighbour> star, std::uint64_t& draw, std::vector<Edge>& edges);

class ApproximateCholesky {
 public:
  /// Edges have positive values, and may repeat. A node that has none is solved by its entry of
  /// `diagonal`, unless that is 0.
  ApproximateCholesky(const std::vector<Edge>& edges, const VecD& diagonal, Runtime& runtime);

  /// Solves for each column, in place. One node of each component gets 0.
  void solve(RowMajor& x) const;

 private:
  std::vector<Edge> multipliers_;  // From each pivot to its neighbours, in order.
  VecD inverse_pivots_;
};

}  // namespace gramfit::detail
