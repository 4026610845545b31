// What goes into an estimator beside the data, and the report that comes out.
//
// N is the number of rows, M of features and K of targets. All of these are plain values; the
// views in them follow the rules of data.hpp. Later releases add members only at the end.
#pragma once

#include <cstdint>
#include <functional>
#include <gramfit/basis.hpp>
#include <gramfit/data.hpp>
#include <optional>
#include <string>
#include <vector>

namespace gramfit {

enum class Precision : std::uint8_t {
  automatic,  ///< Spend what the problem needs to keep 11 digits.
  standard,   ///< One pass in double, whatever digits that leaves. "double" in Python.
  extended,   ///< Double-double from the start.
};

enum class Missing : std::uint8_t {
  raise,
  drop,  ///< Leave out each row with a NaN or an empty cell in a column that the fit reads.
};

/// How the covariance of least squares is estimated. The conventions are those of R's sandwich and
/// fixest.
enum class Errors : std::uint8_t {
  classical,
  hc0,
  hc1,
  hc2,
  hc3,
  clustered,
  newey_west,
  driscoll_kraay,
  jackknife,  ///< Of clusters.
  usual,      ///< HC1 for a Poisson fit with no `lam` or bounds, and otherwise classical.
};

/// "classical", "HC0" to "HC3", "clustered", "Newey-West", "Driscoll-Kraay" or "jackknife".
GRAMFIT_API std::string name_of(Errors errors);

namespace detail {
GRAMFIT_API std::optional<Errors> errors_named(const std::string& name);
constexpr bool is_robust(Errors errors) {
  return errors != Errors::classical && errors != Errors::usual;
}
}  // namespace detail

/// The distribution of a target, with the link from its mean to the linear predictor: the logit for
/// the binomial, and otherwise the logarithm.
struct Family {
  enum class Kind : std::uint8_t { binomial, poisson, gamma, tweedie };

  static constexpr Family binomial() { return {Kind::binomial, 1}; }
  static constexpr Family poisson() { return {Kind::poisson, 1}; }
  static constexpr Family gamma() { return {Kind::gamma, 2}; }
  /// The variance is in proportion to this power of the mean, from 1 to 2.
  static constexpr Family tweedie(double power) { return {Kind::tweedie, power}; }

  /// Whether the variance has a factor that is estimated.
  [[nodiscard]] constexpr bool has_dispersion() const { return kind >= Kind::gamma; }

  Kind kind = Kind::binomial;
  double power = 1;
};

/// "binomial", "poisson", "gamma" or "tweedie".
GRAMFIT_API std::string name_of(Family::Kind kind);

namespace detail {
GRAMFIT_API std::optional<Family::Kind> family_named(const std::string& name);
}

// The braces keep -Wmissing-field-initializers quiet at designated initializers.
// NOLINTBEGIN(readability-redundant-member-init)

/// A slope for each level of a key, on each column of some inputs, such as a trend for each firm.
/// The levels have intercepts only if the same key is absorbed too.
struct Slopes {
  Data key;
  Data inputs;
};

/// For an estimator on rows. Each key has N rows, which hold numbers or have a Dictionary. The
/// levels of a key of several columns are their combinations.
struct Inference {
  Errors errors = Errors::usual;
  std::vector<Data> clusters{};  ///< One to three for Errors::clustered, and one for the jackknife.
  Index lags = 0;                ///< For Errors::newey_west and Errors::driscoll_kraay.
  /// Categories whose effects are fitted, but get no place among the coefficients.
  std::vector<Data> absorb{};
  /// For those two, and needed by the second. Lags then count the distinct times, and not the rows.
  std::optional<Data> time{};
  std::optional<Data> by{};      ///< For Newey-West: each row's series. Lags stay within one.
  std::vector<Slopes> slopes{};  ///< These are absorbed too.
};

/// Limits on the coefficients. Each side has one value for all of them, M values, or none. An
/// infinity is no limit, and equal limits fix a coefficient. The intercept has no limits.
struct Bounds {
  std::vector<double> lower{};
  std::vector<double> upper{};

  [[nodiscard]] bool empty() const noexcept { return lower.empty() && upper.empty(); }
};

struct Options {
  Basis basis{};
  /// An unpenalised intercept. Unset means yes, unless the basis holds Basis::constant().
  std::optional<bool> intercept{};
  /// N × 1, none negative. A row of weight 0 is absent.
  std::optional<Data> weights{};
  Precision precision = Precision::automatic;
  /// The most threads to use. 0 follows the CPU affinity, the container's quota and
  /// OMP_NUM_THREADS. Results do not depend on it, to the last bit.
  int threads = 0;
  /// P in λ·wᵀPw: M × 1 for a diagonal, or M × M and positive semi-definite. Unset means I.
  std::optional<View> penalty{};
  /// Polled on the calling thread a few times a second. Return true to throw Cancelled.
  std::function<bool()> cancel{};
  /// Called on the calling thread, as often, with the fraction done. It rises, and ends at 1.
  std::function<void(double)> progress{};
  /// A fit that drops rows predicts NaN for such rows. An infinity is never missing.
  Missing missing = Missing::raise;
  Inference inference{};
  Bounds bounds{};  ///< For least_squares, ridge, lasso and lasso_cv.
  /// Whether the penalty acts on each coefficient times its feature's weighted standard deviation.
  /// Unset means yes for lasso and lasso_cv, and no for the others.
  std::optional<bool> standardize{};
  /// For glm, and the predictions of its fit. N × 1: a known part of the linear predictor.
  std::optional<Data> offset{};
};

/// w ~ N(mean, prior_var·P⁻¹) and ε ~ N(0, noise_var). Each variance has one value or K; leave it
/// empty to set it by maximising the evidence.
struct Prior {
  std::vector<double> noise_var{};
  std::vector<double> prior_var{};
  std::optional<View> mean{};  ///< M × 1 or M × K; 1 × 1 serves for every coefficient.
  /// A weight of n stands for n copies of its row, instead of one row that is n times as precise.
  bool weights_repeat_rows = false;
};

/// For additive: a λ to fix, or nothing, for each of the J penalties in order. J·K values,
/// row-major, give each target its own. Leave it empty to choose them all.
using Lams = std::vector<std::optional<double>>;

enum class Validation : std::uint8_t { leave_one_out, generalized, folds, groups, splits };

/// The rows to fit and the rows to score, each n × 1 row numbers. A row counts as often as it is
/// listed.
struct Split {
  View train;
  View test;
};

/// How ridge_cv and lasso_cv choose λ.
struct Search {
  /// Empty finds the range from the spectrum and refines the optimum.
  std::vector<double> lams{};
  Validation method = Validation::leave_one_out;
  Index folds = 5;               ///< Contiguous folds, for Validation::folds.
  std::optional<Data> groups{};  ///< Each row's key, for Validation::groups.
  bool per_target = false;
  /// For folds, groups and splits: score by the folds' mean of 1 − R², not by the mean squared
  /// error.
  bool by_r2 = false;
  std::vector<Split> splits{};  ///< For Validation::splits.
  /// For lasso_cv: `lams` are multiples of the least λ at which no coefficient has begun to move.
  bool relative = false;
};

// NOLINTEND(readability-redundant-member-init)

/// What ran, and how far the answer can be trusted. Where Python warns, C++ callers check here.
struct Report {
  Index rank = 0;         ///< Of the centred system that was solved, penalty included.
  double condition = 1;   ///< Estimated for the centred, scaled Φ with the penalty stacked below.
  std::string precision;  ///< Of the Gram matrix: "single", "double" or "extended".
  int refinements = 0;    ///< Passes that corrected the answer against the data.
  std::string isa;
  int threads = 1;
  double error = 0;      ///< Estimated relative error of the coefficients.
  double rss_error = 0;  ///< Estimated relative error of the residual sum of squares.
  /// Features that depend on each other. If there are any, the answer is not unique. It is then the
  /// one of least norm, except for the lasso and where a bound is reached.
  std::vector<Index> dependent;
  /// Estimated relative error of the covariance, the bands, the held-out scores and the evidence.
  double derived_error = 0;
  bool least_norm = true;  ///< Whether it is that one, if features depend on each other.

  /// Whether the coefficients keep the promised 11 digits.
  [[nodiscard]] bool accurate() const noexcept { return error <= 1e-11; }
  /// Whether the residual sum of squares keeps the promised 8.
  [[nodiscard]] bool rss_accurate() const noexcept { return rss_error <= 1e-8; }
  /// Whether all that `derived_error` covers does.
  [[nodiscard]] bool derived_accurate() const noexcept { return derived_error <= 1e-8; }
};

}  // namespace gramfit
