// Many small fits in one call: one for each row's window, or one for each group of rows.
//
// Shapes: G fits, M features, K targets, N rows.
// Ownership, exceptions and threads: as in estimators.hpp and fits.hpp. Of the Options, `penalty`
// is refused. With Missing::drop, each target keeps its own rows.
#pragma once

#include <gramfit/fits.hpp>
#include <optional>
#include <string>
#include <vector>

namespace gramfit {

// NOLINTBEGIN(readability-redundant-member-init)

/// What is fitted to each window or group.
struct EachFit {
  double lam = 0;                ///< λ in λ·‖w‖².
  bool standard_errors = false;  ///< Those of least squares, so they need λ = 0.
};

/// The rows that a fit reaches back over. With neither length it has all rows so far.
struct Window {
  std::optional<Index> rows{};
  std::optional<double> duration{};  ///< The times in (t − duration, t], but no later row.
  std::optional<Data> time{};        ///< N × 1, which must not fall within a group.
  std::optional<Data> by{};          ///< The keys. A window stays within its group.
  /// A fit with fewer is NaN. The default is `rows` if that is set, and else one for each
  /// coefficient.
  std::optional<Index> min_rows{};
  std::optional<double> halflife{};  ///< In rows: the age at which a row's weight has halved.
                                     ///< Standard errors count such rows as Moments::decay does.
  /// In place of a duration, for a length that varies, as that of months does. N × 2: each row's
  /// time on the local clock, and the time on that clock after which its window starts.
  std::optional<Data> calendar{};
};

// NOLINTEND(readability-redundant-member-init)

/// A fit is NaN if it has too few rows, or if its columns depend on each other. The coefficients of
/// the levels that it lacks are NaN, and so are its predictions for them.
struct GRAMFIT_API ManyFits {
  Matrix coef;       ///< G × (M·K): each row is one Fit::coef.
  Matrix intercept;  ///< G × K, as are the next three.
  Matrix count;      ///< Rows of positive weight.
  Matrix rss;
  Matrix r2;
  Matrix standard_error;  ///< Like `coef`. It and the next are empty unless they were asked for.
  Matrix intercept_standard_error;
  Index n_dependent = 0;  ///< Fits, of each target, that are NaN for their dependent columns.
  /// Its `error` and `rss_error` are the worst among the fits that miss the contract, and else 0.
  /// Its `derived_error` is that of the predictions.
  Report report;

  [[nodiscard]] const Basis& basis() const { return predictor.layout.basis; }
  /// As in Fit.
  [[nodiscard]] std::vector<std::string> feature_names(
      std::vector<std::string> input_names = {}) const;

  // The rest is not part of the interface.
  detail::Predictor predictor;  // With no centre, since each fit has its own intercept.
  Matrix intercept_low;
  // Where raw powers would cancel, a fit predicts about an origin of its own. These have a row for
  // each target of each fit, or none.
  Matrix origins;       // As in Layout. They are zeros for a fit that needs none.
  Matrix about_origin;  // M coefficients, and the high and low parts of the intercept.
  std::vector<Index>
      references;  // (fit·K + target)·M + column, of each that stands in for a dropped level.
};

struct GRAMFIT_API RollingFits : ManyFits {
  /// N × K, for the rows that were fitted, in order. Each takes the fit `lag` rows before it in its
  /// group, or with a time, so many distinct times before. With lag 1 no row sees its own target.
  [[nodiscard]] Matrix predict(const Data& x, Index lag = 0, const Options& options = {}) const;

  std::vector<Index> previous;  ///< Not part of the interface.
};

struct GRAMFIT_API GroupedFits : ManyFits {
  std::vector<Level> keys;        ///< G, in the order that a category would give them.
  std::vector<Index> first_rows;  ///< G: the first row of each.

  /// By the fit of each row's group. Throws for a key that was not fitted.
  [[nodiscard]] Matrix predict(const Data& x, const Data& by, const Options& options = {}) const;
};

/// One fit for each row, on the window that ends with it. Its time does not grow with the window.
GRAMFIT_API RollingFits rolling(const Data& x, const Data& y, const Window& window,
                                const EachFit& each = {}, const Options& options = {});

/// One fit for each value of `by`, or each combination of its columns. The rows may come in any
/// order.
GRAMFIT_API GroupedFits grouped(const Data& x, const Data& y, const Data& by,
                                const EachFit& each = {}, const Options& options = {});

}  // namespace gramfit
