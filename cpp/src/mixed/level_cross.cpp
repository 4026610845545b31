#include "mixed/level_cross.hpp"

#include "algebra/multiply.hpp"

namespace gramfit::detail {
namespace {

// The columns of a result that one task takes. They stay in cache while the levels go by.
constexpr Index kCrossColumns = 32;

}  // namespace

template <>
LevelCross<Dd>::LevelCross(const Axes& axes, const LevelSums& levels, std::optional<Dd> weight,
                           const VecD& target_unit, Runtime& runtime) {
  const Index count = levels.squares.size();
  const Index m = axes.scale.size();
  const Index r = axes.gram.rows();
  const Index n = std::ssize(levels.dense);
  const Index k = target_unit.size();
  const Index size = r + (weight ? 1 : 0);
  const VecDd inverse_roots = levels.squares.unaryExpr(
      [](Dd sum) { return sum.hi > 0 ? Dd(1.0) / square_root(sum) : Dd(); });
  const MatDd targets =
      scale_rows(target_unit.cwiseInverse(), levels.cross.rightCols(k).transpose()).transpose();
  if (n == m) {
    dense_.resize(count, size + k);
    dense_.leftCols(r) =
        axes.forward(scale_rows(axes.scale, levels.cross.leftCols(m).transpose()), runtime)
            .transpose();
    if (weight) dense_.col(r) = levels.totals * (Dd(1.0) / square_root(*weight));
  } else {
    // U has the dense features, the totals by which the sparse ones are centred, and their
    // correction.
    const SparseDd own = detail::times(sparse_diagonal(axes.scale.cast<Dd>()), levels.sparse);
    const auto [directions, amounts] = axes.correction_of(own, runtime);
    const Index z = directions.cols();
    MatDd picked = MatDd::Zero(m, n + 1);
    picked.col(n) = -levels.centre.head(m);
    for (Index j = 0; j < n; ++j) picked.row(levels.dense[j]).setZero()[j] = 1.0;
    dense_.resize(count, n + 1 + z + k);
    dense_.leftCols(n) = levels.cross.leftCols(n);
    dense_.col(n) = levels.totals;
    dense_.middleCols(n + 1, z) = amounts.transpose();
    mixing_.setZero(size + k, dense_.cols());
    mixing_.topLeftCorner(r, n + 1) =
        axes.forward(scale_rows(axes.scale, std::move(picked)), runtime);
    mixing_.block(0, n + 1, r, z) = -directions;
    if (weight) mixing_(r, n) = Dd(1.0) / square_root(*weight);
    mixing_.bottomRightCorner(k, k).setIdentity();

    Indices axis_of(m, -1);
    for (Index i = 0; i < r; ++i) axis_of[axes.kept[i]] = i;
    starts_.resize(count + 1);
    for_each_entry(own, [&](Index feature, Index level, Dd value) {
      if (axis_of[feature] < 0) return;
      columns_.push_back(static_cast<std::int32_t>(axis_of[feature]));
      values_.push_back(value * inverse_roots[level]);
      ++starts_[level + 1];
    });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }
  dense_.rightCols(k) = targets;
  for (Index j = 0; j < dense_.cols(); ++j)
    dense_.col(j) = dense_.col(j).cwiseProduct(inverse_roots);
}

template <class T>
LevelCross<T>::LevelCross(const LevelCross<Dd>& all, Index size, Index target)
    : starts_(all.starts_), columns_(all.columns_), values_(all.values_.size()) {
  if (all.rows() == 0) return;
  std::ranges::transform(all.values_, values_.begin(),
                         [](Dd value) { return static_cast<T>(value); });
  const Index shared = all.dense_.cols() - (all.cols() - size);
  dense_.resize(all.rows(), shared + 1);
  dense_.leftCols(shared) = all.dense_.leftCols(shared).template cast<T>();
  dense_.col(shared) = all.dense_.col(shared + target).template cast<T>();
  if (all.mixing_.size() > 0)
    mixing_ = all.mixing_.topLeftCorner(size + 1, shared + 1).template cast<T>();
}

// Strips of levels stay in the cache, and their sums are added without rounding errors.
template <class T>
Mat<T> LevelCross<T>::dense_products(const Vec<T>& factors, Runtime& runtime) const {
  MatDd total = MatDd::Zero(dense_.cols(), dense_.cols());
  Mat<T> weighted;
  for (Index first = 0; first < factors.size(); first += blocking::kLevelStrip) {
    const auto strip =
        dense_.middleRows(first, std::min<Index>(blocking::kLevelStrip, factors.size() - first));
    weighted = factors.segment(first, strip.rows()).asDiagonal() * strip;
    total += product(strip.transpose(), weighted, runtime).template cast<Dd>();
  }
  return total.cast<T>();
}

// With F for the factors and W = EᵀF·U + V·(UᵀF·U)/2, this is EᵀF·E + W·Vᵀ + V·Wᵀ.
template <class T>
Mat<T> LevelCross<T>::products(const Vec<T>& factors, Runtime& runtime) const {
  if (mixing_.size() == 0) return dense_products(factors, runtime);
  const Index q = dense_.cols();
  Mat<T> left(cols(), 2 * q);
  left.leftCols(q) = product(mixing_, dense_products(factors, runtime), runtime) * T(0.5);
  left.rightCols(q) = mixing_;
  for (Index j = 0; j < q; ++j) {
    for (Index level = 0; level < rows(); ++level) {
      const T weighted = factors[level] * dense_(level, j);
      for (Index e = starts_[level]; e < starts_[level + 1]; ++e)
        left(columns_[e], j) += weighted * values_[e];
    }
  }
  Mat<T> right(cols(), 2 * q);
  right << mixing_, left.leftCols(q);
  Mat<T> sum(cols(), cols());
  multiply<T>(sum, Update::assign, left, right.transpose(), runtime, Part::upper);
  const Index tasks = divide_up(cols(), kCrossColumns);
  const double pairs =
      cells(std::ssize(values_), std::ssize(values_)) / static_cast<double>(rows());
  runtime.for_each(
      tasks, runtime.threads_for(tasks, pairs * (kExtended<T> ? 10 : 1)), [&](Index task, int) {
        for (Index level = 0; level < rows(); ++level) {
          const std::int32_t* first = columns_.data() + starts_[level];
          const std::int32_t* end = columns_.data() + starts_[level + 1];
          const T* values = values_.data() + starts_[level];
          for (const std::int32_t* at = std::lower_bound(first, end, task * kCrossColumns);
               at != end && *at < (task + 1) * kCrossColumns; ++at) {
            const T weighted = factors[level] * values[at - first];
            T* column = &sum(0, *at);
            for (Index e = 0; e <= at - first; ++e) column[first[e]] += weighted * values[e];
          }
        }
      });
  mirror_upper(sum);
  return sum;
}

template <class T>
Mat<T> LevelCross<T>::times(const Mat<T>& x, Runtime& runtime) const {
  if (mixing_.size() == 0) return product(dense_, x, runtime);
  Mat<T> result = product(dense_, product(mixing_.transpose(), x, runtime), runtime);
  // A few columns of x, row by row, stay in the first cache.
  using Strip = Eigen::Matrix<T, kPad, Eigen::Dynamic>;
  const Index tasks = divide_up(x.cols(), kPad);
  runtime.for_each(tasks, runtime.threads_for(tasks, cells(std::ssize(values_), x.cols())),
                   [&](Index task, int) {
                     const Index count = std::min(kPad, x.cols() - task * kPad);
                     Strip strip = Strip::Zero(kPad, x.rows());
                     strip.topRows(count) = x.middleCols(task * kPad, count).transpose();
                     for (Index level = 0; level < rows(); ++level) {
                       Eigen::Matrix<T, kPad, 1> sum = Eigen::Matrix<T, kPad, 1>::Zero();
                       for (Index e = starts_[level]; e < starts_[level + 1]; ++e)
                         sum += strip.col(columns_[e]) * values_[e];
                       for (Index c = 0; c < count; ++c) result(level, task * kPad + c) += sum[c];
                     }
                   });
  return result;
}

template class LevelCross<Dd>;
template LevelCross<double>::LevelCross(const LevelCross<Dd>&, Index, Index);
template MatD LevelCross<double>::products(const VecD&, Runtime&) const;
template MatD LevelCross<double>::times(const MatD&, Runtime&) const;

}  // namespace gramfit::detail
