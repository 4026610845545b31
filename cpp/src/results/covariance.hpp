// The covariance of a fit's coefficients, as a root. Taken from the covariance itself, the variance
// of a prediction can come out negative.
#pragma once

#include <gramfit/fits.hpp>

#include "algebra/dense.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

/// A row with less than this fraction outside the span of a wide problem's rows lies within it.
constexpr double kWithinSpan = 1e-8;
/// The square of a row's part along a whitened direction, over that of a typical row.
constexpr double kNoPart = 1e-12;

/// Target k has the covariance C·Cᵀ. C's columns are its sources: independent standard normals.
class CovarianceRoot {
 public:
  /// Both must outlive this object. Throws if the fit's fields do not suit each other.
  CovarianceRoot(const GaussianFit& fit, Runtime& runtime);

  /// That check alone, for a fit that has a covariance.
  static void check(const GaussianFit& fit);

  [[nodiscard]] Index m() const { return root_.rows(); }
  [[nodiscard]] Index k() const { return stored_.deviation.cols(); }
  /// The columns of the root that belong to a target.
  [[nodiscard]] Index width() const { return stored_.deviation.rows(); }
  [[nodiscard]] Index first(Index target) const {
    return root_.cols() > width() ? target * width() : 0;
  }
  [[nodiscard]] Index sources() const { return width() + (has_prior() || has_own() ? m() : 0); }

  /// rows·C
  [[nodiscard]] MatD to_sources(const MatD& rows, Index target) const;
  /// z·Cᵀ
  [[nodiscard]] MatD from_sources(const MatD& z, Index target) const;
  /// Some rows of C, without what add_own_variance() supplies.
  [[nodiscard]] MatD rows(Index from, Index count, Index target) const;
  /// How the intercept moves with the sources, 1 × sources. Its own noise comes on top.
  [[nodiscard]] MatD intercept_sources(Index target) const;
  /// The standard deviation of the fitted value at the mean of φ, beside what the root holds.
  [[nodiscard]] double mean_deviation(Index target) const;
  /// Whether a robust error cannot be estimated. Coefficient M is the intercept.
  [[nodiscard]] bool unknown(Index j, Index target) const {
    return stored_.unknown && stored_.unknown->marks(j, target) != 0;
  }
  /// Of each coefficient, M × K.
  [[nodiscard]] MatD deviations() const;

  // For bands, a block at a time.

  /// M × r. Its columns were divided by `lengths()`, which keeps every square in range.
  [[nodiscard]] const MatD& root() const { return root_; }
  [[nodiscard]] const VecD& lengths() const { return lengths_; }
  /// n × K standard deviations, from n rows times the root.
  [[nodiscard]] MatD norms(const Eigen::Ref<const MatD>& along) const;
  /// Whether a wide problem leaves something outside the span of its rows.
  [[nodiscard]] bool wide() const { return stored_.span.has_value(); }
  /// An orthonormal basis of that span, for rows that have been multiplied by RowSpan::prior_scale.
  [[nodiscard]] const MatD& span() const { return span_; }
  /// Adds the prior's variance there to the deviations of these centred rows; or makes them
  /// infinite.
  void add_unspanned(const MatD& rows, MatD& deviations) const;

 private:
  [[nodiscard]] bool has_prior() const { return wide() && !stored_.span->prior_deviation.empty(); }
  [[nodiscard]] bool has_own() const { return stored_.levels.has_value(); }
  [[nodiscard]] auto root_of(Index target) const {
    return root_.middleCols(first(target), width());
  }
  [[nodiscard]] VecD deviation(Index target) const;
  [[nodiscard]] MatD unspanned(MatD rows) const;
  void add_prior(const VecD& lengths, MatD& result) const;

  const GaussianFit& fit_;
  const Covariance& stored_;
  Runtime& runtime_;
  MatD root_;
  VecD lengths_;
  VecD scale_;
  MatD span_;
};

/// The root as functions of a row, at the lengths that the covariance works with.
MatDd root_functions(const GaussianFit& fit, const CovarianceRoot& covariance);

}  // namespace gramfit::detail
