// Passes over new rows with a finished fit.
#pragma once

#include <gramfit/fits.hpp>
#include <mutex>

#include "data/gaps.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"
#include "fixed_effects/factors.hpp"

namespace gramfit::detail {

/// The threads and cancellation of one of a fit's methods.
inline Runtime runtime_for(const Fit& fit, const Options& options) {
  return Runtime(options.threads != 0 ? options.threads : fit.predictor.threads, &options.cancel);
}

/// Throws for a fit with bounds.
const Covariance& require_covariance(const GaussianFit& fit);

/// The design of new rows. Throws if their shape, or the fit's own, is wrong.
Design design_for(const Fit& fit, const Data& x);

/// The packing of blocks about the fit's centre.
Standardisation about_centre(const Fit& fit, const Design& design);

/// The functions for such blocks. `values` is laid out as in RowFunctions.
BlockMultiplier multiplier_of(const Fit& fit, const Design& design, const MatDd& values,
                              bool extended);

/// The same for blocks about any centre.
BlockMultiplier multiplier_of(const VecD& centre, const Design& design, const MatDd& values,
                              bool extended);

/// Throws unless the stored functions are `count` functions of the fit's features.
MatDd values_of(const Fit& fit, const RowFunctions& functions, Index count);

/// The predictions, laid out as in RowFunctions.
MatDd prediction_functions(const Fit& fit);
/// Throws unless there are columns for each factor and slope that the fit absorbed.
FactorKeys absorbed_keys(const Fit& fit, const std::vector<Data>& factors,
                         const std::vector<Slopes>& slopes, const Data& x, Runtime& runtime);

/// The predictions with the absorbed effects, before any offset or link.
Matrix linear_values(const Fit& fit, const Data& x, const std::vector<Data>& factors,
                     const Options& options);

/// Widens the n × K deviations by what is not known of one term's unseen levels. `squares` is as in
/// Term::add_unseen_squares().
void add_unseen_variance(const GaussianFit& fit, Index term, const VecD& squares, MatD& deviations);

/// The variance that the levels of an eliminated term have each on their own.
class OwnVariance {
 public:
  /// For a design of the fit's features from `first` on, which are measured from `centre`. That has
  /// M values, or none for zeros. The arguments must outlive this object.
  OwnVariance(const GaussianFit& fit, const Design& design, Index first,
              const std::vector<double>& centre);

  /// Widens the n × K deviations of the block's rows.
  void add(const Block& block, MatD& deviations) const;

 private:
  Matrix own_;
  const Design& design_;
  Index first_;
  VecD centre_;
  VecD at_centre_;  // K: the variance of a row of zeros.
};

/// What becomes of new rows that are not finite.
class RowCheck {
 public:
  /// The design must outlive this object.
  RowCheck(bool drops_missing, const Design& design);

  /// Whether any row could be dropped.
  [[nodiscard]] bool drops() const { return gaps_.cols() > 0; }
  /// Writes NaN over the `count` results of each row that the fit would have dropped, and notes the
  /// first other row that is not fine. Safe on any thread.
  void operator()(const Visit& at, double* results, Index count,
                  const std::function<bool(Index)>& is_fine);
  /// Throws for the first row that was not fine, naming the cause.
  void finish() const;

 private:
  const Design& design_;
  Gaps gaps_;
  std::mutex mutex_;
  std::optional<Index> first_bad_;
};

}  // namespace gramfit::detail
