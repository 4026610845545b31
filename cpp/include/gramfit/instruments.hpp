// Two-stage least squares, for features that are correlated with the noise.
//
// Shapes, ownership, exceptions and threads are as in estimators.hpp and fits.hpp. P is the number
// of endogenous features.
#pragma once

#include <gramfit/fits.hpp>

namespace gramfit {

namespace detail {

/// The coefficients of the Q instruments in the regressions of two columns on them and the
/// controls: the residuals u, and `scale` times the endogenous feature e.
struct ReducedForm {
  Matrix coef;  // Q × 2
  Matrix cov;   // 3Q × Q: that of the first, that of the second, and that of their sum.
  double scale = 1;
  double df = 0;
};

}  // namespace detail

/// Sargan's test that the instruments agree: n·R² of the residuals on them and the controls. It
/// assumes classical noise, and is NaN where there are no more instruments than are needed.
struct SarganTest {
  std::vector<double> statistic;
  std::vector<double> pvalue;
  double df = 0;
};

/// `coef` has the controls, and then the endogenous features. Residuals use those features
/// themselves. There is no likelihood, so that, AIC and BIC are NaN.
struct GRAMFIT_API IvFit : LeastSquaresFit {
  /// P fits, each of an endogenous feature on the controls and then the instruments.
  std::vector<LeastSquaresFit> first_stage;
  /// P: Wald's F of the instruments in each, under the fit's own errors. Below 10 they are weak.
  std::vector<double> first_stage_f;
  SarganTest sargan;
  std::vector<detail::ReducedForm> reduced_forms;  ///< Not part of the interface.

  /// The values of the one endogenous coefficient that the test of Anderson and Rubin does not
  /// reject, as closed intervals in rising order. They may be unbounded, and there may be none.
  /// Their level holds however weak the instruments are. Throws unless P is 1.
  [[nodiscard]] std::vector<std::pair<double, double>> anderson_rubin(double level = 0.95,
                                                                      Index target = 0) const;
  /// A row has no leverage, since the fitted values are no projection of the targets.
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  [[nodiscard]] Diagnostics diagnostics(const Data&, const Data&,
                                        const Options& = {}) const = delete;
};

/// The option `basis` gives the controls. Unless it is placed, it acts on the columns that the
/// other two do not read. Throws, with their names, for instruments that are too few or that the
/// controls explain.
GRAMFIT_API IvFit iv(const Data& x, const Data& y, const Basis& endogenous,
                     const Basis& instruments, const Options& options = {});

}  // namespace gramfit
