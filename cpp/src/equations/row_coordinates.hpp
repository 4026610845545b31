// How a pass over the rows meets the solver's coordinates. A block can take off only part of the
// mean: its rounded value, and nothing from a banded feature. The rest is carried by the block's
// column of roots, and so is the constant of Coordinates::from_block.
#pragma once

#include "design/operations.hpp"
#include "equations/problem.hpp"

namespace gramfit::detail {

/// Coefficients are in the units of the sums, and apply to the solver's centred columns.
class RowCoordinates {
 public:
  /// `mean` and `unit` have a value for each feature, and for each target of this design.
  RowCoordinates(const Problem& problem, const Design& design, const VecDd& mean, const VecD& unit)
      : m_(problem.m()) {
    const VecDd point = problem.coordinates.block_point(mean);
    standard_ = standardisation_of(design, point, unit);
    rest_ = remaining_mean(standard_, point, unit);
    partitions_ = problem.partitions_of_unity(point);
    const std::optional<AffineMap>& map = problem.coordinates.from_block();
    if (!map) return;
    std::vector<Entry> entries;
    for_each_entry(map->matrix, [&](Index i, Index j, Dd value) {
      entries.emplace_back(i, j, scaled(value, unit[i] / unit[j]));
    });
    map_ = sparse_of(m_, m_, entries);
    rest_.head(m_) = transposed_times(map_, rest_.head(m_)) -
                     scale_rows(unit.head(m_).cwiseInverse(), map->constant);
  }

  [[nodiscard]] const Standardisation& standard() const { return standard_; }

  /// The same function as x, as coefficients of the block's features and of its roots.
  [[nodiscard]] MatDd weights(const MatDd& x) const { return !map_.empty() ? times(map_, x) : x; }
  [[nodiscard]] VecDd offset(const MatDd& x) const {
    VecDd result = VecDd::Zero(x.cols());
    for (Index c = 0; c < x.cols(); ++c) {
      for (Index j = 0; j < m_; ++j) result[c] -= rest_[j] * x(j, c);
    }
    return result;
  }
  /// What a block's target still holds of its mean.
  [[nodiscard]] Dd target_offset(Index t) const { return rest_[m_ + t]; }

  /// The solver's columns times some vectors, from the block's features and roots times them.
  [[nodiscard]] MatDd products(MatDd with_features, const VecDd& with_roots) const {
    const auto unit = [&](Index j) {
      return standard_.scale.size() > 0 ? 1 / standard_.scale[j] : 1.0;
    };
    for (const auto& [span, fullest] : partitions_) {
      for (Index c = 0; c < with_roots.size(); ++c) {
        Dd missing = with_roots[c];
        for (Index j = span.first; j < span.first + span.count; ++j)
          missing -= scaled(with_features(j, c), unit(j)) + with_roots[c] * standard_.shift[j];
        with_features(fullest, c) += scaled(missing, 1 / unit(fullest));
      }
    }
    if (!map_.empty()) with_features = transposed_times(map_, with_features);
    for (Index c = 0; c < with_roots.size(); ++c)
      with_features.col(c) -= rest_.head(m_) * with_roots[c];
    return with_features;
  }

 private:
  Standardisation standard_;
  VecDd rest_;
  Index m_;
  SharedSparse map_;
  std::vector<std::pair<Span, Index>> partitions_;
};

}  // namespace gramfit::detail
