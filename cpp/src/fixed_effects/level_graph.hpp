// How the rows link the levels of several factors. The factor with the most levels is eliminated,
// and the levels of the others are called nodes. What is left of the normal equations is a Schur
// complement S whose rows sum to 0, so it is the Laplacian of a graph. Within a factor the edges
// are positive, and between two they have either sign. Slopes are further nodes, which have no
// such edges.
#pragma once

#include "algebra/approximate_cholesky.hpp"
#include "fixed_effects/factors.hpp"
#include "runtime/buffer.hpp"

namespace gramfit::detail {

class LevelGraph {
 public:
  /// The arguments must outlive this object.
  LevelGraph(const Factors& all, const std::optional<Source>& weights,
             const std::vector<VecD>& level_weights, Runtime& runtime);

  [[nodiscard]] Index eliminated() const { return eliminated_; }
  /// The other factors, from the one with the most levels down.
  [[nodiscard]] const Indices& others() const { return others_; }
  /// The tables of slopes count on from those.
  [[nodiscard]] Index first_node(Index other) const { return first_nodes_[other]; }
  [[nodiscard]] Index count(Index other) const { return first_node(other + 1) - first_node(other); }
  [[nodiscard]] Index nodes() const { return first_nodes_.back(); }
  /// The mean row weight over the least.
  [[nodiscard]] double weight_ratio() const;

  /// S·x, from the rows.
  [[nodiscard]] RowMajor times(const RowMajor& x) const;
  /// For each node, minus the weighted sum over its rows of their eliminated levels' values.
  [[nodiscard]] RowMajor against_levels(const RowMajor& of_level) const;
  /// Takes off each eliminated level the weighted mean of its rows' values of x.
  void subtract_means(const RowMajor& x, RowMajor& of_level) const;

  /// The edges of S between two of others(), or within one. Unset if they are so many that the rows
  /// multiply faster, or take long to find.
  [[nodiscard]] std::optional<std::vector<Edge>> edges(Index a, Index b) const;
  /// Fewer edges than rows, which on average equal those within one of others().
  [[nodiscard]] std::vector<Edge> sampled_edges(Index other) const;

 private:
  [[nodiscard]] LevelRuns runs(Index part) const;
  /// What one part adds to edges(), from the nodes of `a` that are multiples of a power of two.
  [[nodiscard]] std::optional<std::vector<Edge>> edges_in(Index part, Index a, Index b,
                                                          std::int32_t every) const;
  /// Calls work(part) for each part, which has so many cycles for each row.
  void for_each_part(Index cycles, const std::function<void(Index)>& work) const;
  [[nodiscard]] RowMajor sum_parts(Index width,
                                   const std::function<void(Index, double*)>& add) const;

  Runtime& runtime_;
  Index eliminated_;
  Indices others_;
  Indices first_nodes_{0};
  const VecD& level_weights_;
  // The rows that are present, level by level of the eliminated factor.
  std::vector<std::int32_t> starts_;
  std::vector<const std::int32_t*> codes_;
  std::vector<Buffer<std::int32_t>> reordered_;  // Holds those codes, unless the rows lay so.
  std::vector<const double*> inputs_;            // Empty if there are no slopes.
  std::vector<Buffer<double>> reordered_inputs_;
  Buffer<double> weights_;
  Indices parts_;  // The first level of each task.
};

}  // namespace gramfit::detail
