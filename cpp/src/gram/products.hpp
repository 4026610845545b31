// One pass of products over the blocks Z = √w·[Φ T 1], before any centring.
#pragma once

#include "design/pass.hpp"

namespace gramfit::detail {

/// Where each product of m features and k targets lies in one flat vector, which passes add as a
/// whole. The features' products come first, as a column-major matrix with m rows.
struct ProductLayout {
  Index m;
  Index k;

  /// zᵢ·zⱼ, for a feature i and any column j ≥ i.
  [[nodiscard]] Index cross(Index i, Index j) const { return j * m + i; }
  /// Where the products that involve no feature begin.
  [[nodiscard]] Index tail() const { return m * (m + k + 1); }
  /// zⱼ·zⱼ, for a feature or a target.
  [[nodiscard]] Index square(Index j) const { return j < m ? cross(j, j) : tail() + j - m; }
  /// zⱼ·√w, for any column.
  [[nodiscard]] Index sum(Index j) const { return j < m ? cross(j, m + k) : tail() + k + j - m; }
  [[nodiscard]] Index count() const { return sum(m + k) + 1; }
  [[nodiscard]] Index log_weight() const { return count() + 1; }
  [[nodiscard]] Index size() const { return log_weight() + 1; }
};

template <class T>
struct Products {
  ProductLayout at;
  Vec<T> values;

  [[nodiscard]] T cross(Index i, Index j) const { return values[at.cross(i, j)]; }
  [[nodiscard]] T square(Index j) const { return values[at.square(j)]; }
  [[nodiscard]] T sum(Index j) const { return values[at.sum(j)]; }
  [[nodiscard]] double count() const { return high(values[at.count()]); }
  [[nodiscard]] double log_weight() const { return high(values[at.log_weight()]); }
};

/// Adds the sums that involve no feature, to `tail`. Those of the `skipped` targets are left out.
template <class T>
void add_tail(const Block& block, Index k, T* tail, Span skipped = {}) {
  const ProductLayout at{0, k};
  for (Index t = 0; t <= k; ++t) {
    if (t == skipped.first) t += skipped.count;
    if (t < k) tail[at.square(t)] += dot<T>(block.target(t), block.target(t));
    tail[at.sum(t)] += dot<T>(block.target(t), block.root_weights());
  }
  tail[at.count()] += block.tally.count;
  tail[at.log_weight()] += block.tally.log_weight;
}

/// `Scalar` is what the features are multiplied in: float, double or Dd.
template <class Scalar, class T = std::conditional_t<kExtended<Scalar>, Dd, double>>
Products<T> sum_products(const Design& design, Rows rows, const Standardisation& standard,
                         Runtime& runtime);

}  // namespace gramfit::detail
