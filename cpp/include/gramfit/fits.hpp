// The results of the estimators.
//
// Shapes: M features, K targets, N rows, L candidates for λ. A std::vector has one value for each
// target unless it says otherwise.
// Ownership: a fit is a value that keeps no reference to the data.
// Exceptions: the methods throw std::invalid_argument for an X of the wrong width, a value that is
// not finite or an impossible argument. Of their Options they read `threads` and `cancel` only, and
// `threads` defaults to what the estimator was given.
// Threads: every method is const, and threads may share a fit.
#pragma once

#include <cstdint>
#include <functional>
#include <gramfit/basis.hpp>
#include <gramfit/options.hpp>
#include <gramfit/parts.hpp>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace gramfit {

struct RidgeCVFit;

namespace detail {

struct Path {
  Matrix coefs;       // L × (M·K)
  Matrix intercepts;  // L × K
};

/// A path as a product: row l has the coefficients directions·diag(filter[l])·loadings.
struct SpectralPath {
  Matrix directions;          // M × r
  Matrix filter;              // L × r
  Matrix loadings;            // r × K
  std::vector<double> means;  // M + K: of the features and the targets.
};

/// Computes a path without the data. It reads the options `threads` and `cancel`.
using PathRecipe = std::function<Path(const Options&)>;

/// The path, whether it was deferred or not.
GRAMFIT_API Path evaluate_path(const RidgeCVFit& fit, const Options& options);
/// The same fit, holding its path.
RidgeCVFit with_path(RidgeCVFit fit, const Options& options);

}  // namespace detail

struct Interval {
  Matrix lower;
  Matrix upper;
};

/// One summand of a basis. The inputs themselves, categories and smooths are one for each column.
struct Summand {
  std::string name;
  Index first = 0;  ///< Its features are [first, first + count).
  Index count = 0;
  std::vector<Index> inputs;  ///< The columns of X that it reads.
  Index first_lam = 0;        ///< Its own penalties are [first_lam, first_lam + lam_count).
  Index lam_count = 0;
  bool smooth = false;  ///< It is a smooth, or a product with one.
};

struct AbsorbedFactor {
  std::vector<Level> levels;
  Matrix effects;      ///< Levels × K, with a weighted mean of 0 over the rows.
  Matrix effects_low;  ///< Not part of the interface: their low parts, where those matter.
  /// Not part of the interface. Levels × factors: which set of linked levels each is in, beside
  /// each other factor. Empty if all are in set 0.
  Matrix components;
  std::vector<Index> first_rows;  ///< Not part of the interface, and not stored: of each level.
};

struct AbsorbedSlopes {
  std::vector<Level> levels;
  /// Levels × (S·K) for S inputs, each with its targets side by side. A level's effect among the
  /// factors is that at the mean of its inputs. A slope that its rows do not determine is NaN.
  Matrix slopes;
  // The rest is not part of the interface; see fixed_effects/slopes.hpp.
  Matrix recurrence;
  Matrix effects;  // As `slopes`, on the orthogonal inputs.
  Matrix effects_low;
  std::vector<double> offset;     // K, or empty: the constant, where no factor is there to hold it.
  std::vector<Index> first_rows;  // It is not stored.
};

struct GRAMFIT_API Fit {
  Matrix coef;                    ///< M × K
  std::vector<double> intercept;  ///< Zeros if none was fitted.
  std::vector<double> rss;        ///< Σ weightᵢ·rᵢ²
  Report report;
  Index n_dropped = 0;  ///< Rows that Missing::drop left out.
  std::vector<AbsorbedFactor> absorbed;
  /// The rows of positive weight, but for those that are alone in a level of an absorbed factor.
  double n_rows = std::numeric_limits<double>::quiet_NaN();
  std::vector<AbsorbedSlopes> absorbed_slopes;

  // These three are not part of the interface.
  detail::Predictor predictor;
  std::optional<detail::Covariance> covariance;
  /// Directions along which a likelihood rose without end. They predict 0 for the rows that were
  /// fitted, and any other row has no prediction.
  std::vector<Fit> escapes;

  /// N × K. A generalized linear model gives the mean, and reads the option `offset`.
  [[nodiscard]] Matrix predict(const Data& x, const Options& options = {}) const;
  /// The same, row-major, into N·K values of the caller's.
  void predict_into(const Data& x, std::span<double> out, const Options& options = {}) const;
  /// `predict`, and the effect of each row's level of each absorbed factor, which that leaves out.
  /// It is NaN for levels that no chain of rows links. It reads the option `inference.slopes`.
  [[nodiscard]] Matrix predict_with_effects(const Data& x, const std::vector<Data>& factors,
                                            const Options& options = {}) const;

  /// N × K: y less the predictions, with the effects of the option `inference.absorb`.
  [[nodiscard]] Matrix residuals(const Data& x, const Data& y, const Options& options = {}) const;
  /// R² on these rows, about their own mean; or the share of their deviance that a generalized
  /// linear model explains. It also reads the option `weights`.
  [[nodiscard]] std::vector<double> score(const Data& x, const Data& y,
                                          const Options& options = {}) const;

  /// The basis, with all that it learnt from the data.
  [[nodiscard]] const Basis& basis() const { return predictor.layout.basis; }
  /// M names. The inputs are called x0, x1, ... unless their names are given, here or in the data.
  [[nodiscard]] std::vector<std::string> feature_names(
      std::vector<std::string> input_names = {}) const;
  [[nodiscard]] std::vector<Summand> terms(std::vector<std::string> input_names = {}) const;
  /// N × K: what one of those terms adds to the baseline. It looks only at that term's inputs.
  [[nodiscard]] Matrix effect(Index term, const Data& x, const Options& options = {}) const;
  /// The intercept, and what was taken off each smooth to centre its effect over the rows fitted.
  [[nodiscard]] std::vector<double> baseline() const;
};

struct GRAMFIT_API RidgeFit : Fit {
  std::vector<double> lam;
};

struct GRAMFIT_API RidgeCVFit : RidgeFit {
  std::vector<double> lams;          ///< L, in the caller's order.
  std::vector<double> effective_df;  ///< L, counting the intercept.
  Matrix scores;                     ///< L × K: weighted mean squared error of held-out rows.
  Matrix path;                       ///< L × (M·K): each row is one `coef`.
  Matrix intercept_path;             ///< L × K
  bool at_edge = false;              ///< A better λ may lie beyond the caller's `lams`.
  // These are not part of the interface. Either may stand for the path.
  detail::PathRecipe deferred_path;
  std::optional<detail::SpectralPath> spectral_path;
};

struct GRAMFIT_API LassoFit : Fit {
  std::vector<double> lam;
  double l1_ratio = 1;
};

struct GRAMFIT_API LassoCVFit : LassoFit {
  std::vector<double> lams;  ///< L, in the caller's order, or rising if they were found.
  Matrix scores;             ///< L × K: weighted mean squared error of held-out rows.
  Matrix fold_scores;        ///< L × (folds·K): the same, fold by fold.
  Matrix path;               ///< L × (M·K): each row is one `coef`.
  Matrix intercept_path;     ///< L × K
  bool at_edge = false;      ///< A better λ may lie beyond the caller's `lams`.
};

/// Whether a band is for the curve itself or for a new observation, whose weight is in
/// Options::weights or else 1.
enum class Band : std::uint8_t { curve, observation };

/// A Wald test, as an F statistic. It is NaN if the data do not determine what is tested, or hardly
/// do.
struct FTest {
  std::vector<double> statistic;
  std::vector<double> pvalue;
  double df_tested = 0;
  double df_resid = 0;
};

/// A fit whose coefficients have a covariance. What is undefined is NaN. Least squares with bounds
/// has none, and each method that needs one throws.
struct GRAMFIT_API GaussianFit : Fit {
  std::vector<double> noise_var;
  Errors errors = Errors::classical;
  Index lags = 0;
  std::vector<Index> cluster_counts;
  Index unit_leverages = 0;  ///< Rows of leverage 1, to which HC2 and HC3 gave no weight.
  bool repaired = false;  ///< A two-way covariance had negative eigenvalues, which were set to 0.
  /// The degrees of freedom of Student's t in its bands. They are infinite if the noise
  /// was given.
  std::vector<double> df_bands;

  [[nodiscard]] Matrix cov(Index target = 0, const Options& options = {}) const;  ///< M × M
  [[nodiscard]] Matrix standard_error(const Options& options = {}) const;         ///< M × K
  [[nodiscard]] std::vector<double> intercept_standard_error(const Options& options = {}) const;
  [[nodiscard]] Matrix intercept_cov(
      const Options& options = {}) const;  ///< M × K: with each coefficient.
  /// M × K, two-sided. These three use `df_bands`.
  [[nodiscard]] Matrix pvalues(const Options& options = {}) const;
  [[nodiscard]] std::vector<double> intercept_pvalue(const Options& options = {}) const;
  [[nodiscard]] Interval conf_int(double level = 0.95, const Options& options = {}) const;
  /// N × K. It is infinite at a row that the data do not determine. Throws for a fit with absorbed
  /// effects, whose uncertainty is not kept.
  [[nodiscard]] Matrix predict_std(const Data& x, Band band = Band::observation,
                                   const Options& options = {}) const;
  [[nodiscard]] Interval predict_interval(const Data& x, double level = 0.95,
                                          Band band = Band::observation,
                                          const Options& options = {}) const;
  /// N × K: the same as predict_std for a term's effect.
  [[nodiscard]] Matrix effect_std(Index term, const Data& x, const Options& options = {}) const;
  /// That restrictions·coef = values, for q × M restrictions and q values, or none for zeros.
  /// Redundant ones do not count. Throws if there are more than the clusters can support.
  [[nodiscard]] FTest test(const View& restrictions, const std::vector<double>& values = {},
                           const Options& options = {}) const;
};

struct TermTest {
  Index term = 0;  ///< Among Fit::terms.
  FTest test;
};

/// Each is N × K, and NaN for a row that is dropped or has weight 0.
struct Diagnostics {
  Matrix leverage;
  Matrix studentized;  ///< The residual over its standard deviation, as estimated without the row.
  Matrix cooks_distance;
};

/// Likelihood, AIC and BIC follow statsmodels' WLS. Tests and intervals use Student's t.
struct GRAMFIT_API LeastSquaresFit : GaussianFit {
  double count = 0;  ///< Rows of positive weight.
  double df_resid = 0;
  std::vector<double> noise_var_ml;  ///< RSS/N, where `noise_var` is RSS/df_resid.
  std::vector<double> r2;            ///< Uncentred if the model cannot express a constant.
  std::vector<double> log_likelihood;
  std::vector<double> aic;
  std::vector<double> bic;
  std::vector<double> within_r2;  ///< Of what the absorbed effects leave. Empty if there are none.
  // These two are not part of the interface.
  std::vector<double>
      constant;  // M, or empty: the features that make a constant, with no intercept.
  double absorbed_df = 0;

  /// The degrees of freedom of t and F: `df_resid`, or one less than the fewest clusters.
  [[nodiscard]] double df_tests() const;
  [[nodiscard]] std::vector<double> adjusted_r2() const;
  /// M variance inflation factors: infinite for a dependent column, and uncentred with no
  /// intercept.
  [[nodiscard]] std::vector<double> vif(const Options& options = {}) const;
  /// That every coefficient is 0, but for a constant. This and the next are NaN where `test`
  /// throws.
  [[nodiscard]] FTest overall_test(const Options& options = {}) const;
  /// That a term can be left out, for each one that no product contains.
  [[nodiscard]] std::vector<TermTest> anova(const Options& options = {}) const;
  /// For the rows that were fitted. Reads the options `weights`, `inference.absorb`, and for their
  /// gaps `inference.clusters`. Throws if those cannot be the fit's.
  [[nodiscard]] Diagnostics diagnostics(const Data& x, const Data& y,
                                        const Options& options = {}) const;
};

namespace detail {

/// GlmFit::linear_predictor, for any fit that has a response.
GRAMFIT_API Matrix linear_predictor(const Fit& fit, const Data& x, const Options& options);

/// A fit of the same basis that predicts with these raw coefficients.
GRAMFIT_API Fit with_coefficients(const Fit& fit, Matrix coef, std::vector<double> intercept);

/// Fit::effect and GaussianFit::effect_std. Unless `over` is null, the effect is taken from its
/// mean over those rows.
GRAMFIT_API Matrix effect_about(const Fit& fit, Index term, const Data& x, const Data* over,
                                const Options& options);
GRAMFIT_API Matrix effect_std_about(const GaussianFit& fit, Index term, const Data& x,
                                    const Data* over, const Options& options);
/// The terms that one of Fit::terms is a sum or product of.
GRAMFIT_API std::vector<Leaf> leaves_of(const Fit& fit, Index term);
/// N × 1: where each value of a column of x is among these levels, or NaN.
GRAMFIT_API Matrix positions_among(const Data& x, Index column, std::vector<Level> levels);

/// The half-width of a target's band, in standard deviations.
GRAMFIT_API double band_factor(const GaussianFit& fit, double level, Index target);

/// 1 × K
GRAMFIT_API Interval intercept_conf_int(const GaussianFit& fit, double level,
                                        const Options& options);

}  // namespace detail

struct Draws {
  Matrix coefs;       ///< n × (M·K): each row is one `coef`.
  Matrix intercepts;  ///< n × K
};

struct GRAMFIT_API Posterior : GaussianFit {
  std::vector<double> prior_var;
  std::vector<double> lam;  ///< noise_var / prior_var
  std::vector<double> log_evidence;

  [[nodiscard]] Draws sample(Index n, std::uint64_t seed, const Options& options = {}) const;
};

/// The posterior at the λ of each of the J penalties of T terms.
struct GRAMFIT_API AdditiveFit : GaussianFit {
  Matrix lams;              ///< J × K. Infinity is an ordinary value.
  Matrix variances;         ///< J × K: noise_var / λ.
  std::vector<double> edf;  ///< Effective degrees of freedom, counting the intercept.
  Matrix term_edf;          ///< T × K
  std::vector<double> log_evidence;
  double count = 0;       ///< Rows of positive weight.
  bool converged = true;  ///< The search for λ reached a maximum for every target.
  /// Terms whose variances the data cannot tell apart. See also Report::dependent.
  std::vector<Index> confounded;
  std::vector<double> r2;
  std::vector<double> aic;  ///< That of least squares, with `edf` for the number of parameters.
  /// Not part of the interface. T × (3·K): see Shrunk in mixed/additive_fit.hpp.
  Matrix term_shrinkage;

  /// That a term can be left out, for one target. A smooth is tested as a whole, its line included,
  /// and a random effect for a variance of 0. Those two tests are approximate.
  [[nodiscard]] std::vector<TermTest> anova(Index target = 0, const Options& options = {}) const;
  [[nodiscard]] Draws sample(Index n, std::uint64_t seed, const Options& options = {}) const;
};

}  // namespace gramfit
