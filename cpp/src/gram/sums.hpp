// The value at the centre of the library: count, weight, means and centred cross-products.
#pragma once

#include "algebra/sparse.hpp"
#include "runtime/platform.hpp"

namespace gramfit::detail {

/// What sums in double are good to, relative to the roots of their two diagonal entries. Blocks
/// added as a tree measure up to 11u.
constexpr double kDoubleNoise = 16 * kUnitRoundoff;

/// Column norms outside this range get a unit other than 1, so that no product leaves double's.
constexpr double kLargestNorm = 1e50;

/// The same two for products in float32, whose errors measure about half of its roundoff.
constexpr double kSingleNoise = 4 * 0x1p-24;
constexpr double kLargestSingleNorm = 1e12;

inline double unit_for(double norm) {
  return norm < kLargestNorm && norm > 1 / kLargestNorm ? 1.0 : nearest_power(norm);
}

/// The magnitude of an input that is a float, where its size was not needed.
constexpr double kUnmeasured = 1e-300;

/// Column j of [Φ T] is counted in units of unit[j]. Sums about the origin have a mean of zero.
struct FirstMoments {
  double count = 0;        // Rows of positive weight, each as its decay factor d.
  double decay_ratio = 1;  // Σd²/Σd. Divided by it, the sums stand for (Σd)²/Σd² rows (Kish).
  double log_weight = 0;   // The sum of their weights' logarithms.
  double error = 0;        // Of the products; relative, as in kDoubleNoise.
  Dd weight;
  VecDd mean;  // M + K, in the data's own units.
  VecD unit;   // M + K powers of two.
  /// For each input of each term: 0 if it held only integers, and otherwise a typical |x|. Empty if
  /// all are kUnmeasured.
  VecD magnitude;

  // Problem::prepare fills these in, once no more rows will be added.
  double absorbed = 0;  // The effects that were taken off the rows, beside an intercept.
  VecD sensitivity;     // M, in their units; see Term::sensitivity.
  VecD target_spread;   // K: the centred norms, in the data's own units.

  [[nodiscard]] double effective_count() const { return count / decay_ratio; }
  /// The degrees of freedom that so many parameters leave.
  [[nodiscard]] double residual_df(Index parameters) const {
    return effective_count() - absorbed - static_cast<double>(parameters);
  }

  /// The coefficients of some targets, M × targets, from the data's units to these.
  [[nodiscard]] MatDd in_units(const MatDd& weights, const Indices& targets) const {
    if (weights.size() == 0) return {};
    const Index m = weights.rows();
    MatDd result(m, std::ssize(targets));
    for (Index t = 0; t < result.cols(); ++t) {
      for (Index j = 0; j < m; ++j)
        result(j, t) = scaled(scaled(weights(j, targets[t]), unit[j]), 1 / unit[m + targets[t]]);
    }
    return result;
  }
};

template <class T>
struct Sums : FirstMoments {
  Mat<T> xx;  // M × M, of which the upper triangle is kept.
  Mat<T> xy;  // M × K
  Vec<T> yy;  // K

  static Sums zero(Index m, Index k);

  [[nodiscard]] Index m() const { return xy.rows(); }
  [[nodiscard]] Index k() const { return xy.cols(); }
  /// The norm of a centred column, in its unit.
  [[nodiscard]] double norm(Index j) const {
    return std::sqrt(std::max(0.0, high(j < m() ? xx(j, j) : yy[j - m()])));
  }
  /// The same before centring.
  [[nodiscard]] double size(Index j) const {
    return hypotenuse(norm(j), mean[j].hi / unit[j] * std::sqrt(weight.hi));
  }
  [[nodiscard]] Mat<T> full_xx() const {
    Mat<T> full(m(), m());
    prefer_large_pages(full.data(), full.size() * sizeof(T));
    full.template triangularView<Eigen::Upper>() = xx;
    mirror_upper(full);
    return full;
  }

  /// In the data's own units. These throw if an entry overflows.
  [[nodiscard]] Matrix true_xx() const;
  [[nodiscard]] Matrix true_xy() const;
  [[nodiscard]] std::vector<double> true_yy() const;

  /// Makes a feature a constant.
  void clear(Index j) {
    xx.col(j).setZero();
    xx.row(j).setZero();
    xy.row(j).setZero();
  }
  /// Merges by the difference of the means. It only ever adds, so nothing cancels.
  void add(const Sums& other);
  /// Moves the point about which the products are taken, and calls that the mean.
  void recentre(const VecDd& point);
  /// The sums of other features, which are this map of the present ones. The means must be real.
  [[nodiscard]] Sums mapped(const AffineMap& map) const;
  /// Bounds on those features' centred norms, in the data's units. Errors in the sums scale with
  /// them.
  [[nodiscard]] VecD mapped_norm_bounds(const AffineMap& map) const;
  /// The sums of features that each are one of the present ones, or for −1 zero in every row.
  [[nodiscard]] Sums rearranged(const Indices& places) const;
  /// Changes the units to suit columns of these norms.
  void suit(const VecD& norms);

  template <class U>
  [[nodiscard]] Sums<U> as() const {
    Sums<U> result{*this, Mat<U>::Zero(m(), m()), xy.template cast<U>(), yy.template cast<U>()};
    if (!kExtended<U>) result.error = std::max(error, kDoubleNoise);
    for (Index j = 0; j < m(); ++j)
      result.xx.col(j).head(j + 1) = xx.col(j).head(j + 1).template cast<U>();
    return result;
  }
};

/// Throws unless the total weight is one that can be worked with.
void require_weight(double total);

}  // namespace gramfit::detail
