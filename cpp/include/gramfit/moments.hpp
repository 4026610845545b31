// All that a fit needs to know of its data, in a size that does not grow with the rows.
//
// Shapes: chunks are n × D with n × K targets. The first one fixes D and K.
// A category gains levels as they arrive, so M may grow. Other terms may leave nothing to the data.
// Ownership: Moments is a value; copies are independent, and no chunk is kept. A moved-from value
// may only be assigned to or destroyed.
// Exceptions: as in estimators.hpp. A call that throws, or returns a failure, changes nothing.
// Threads: not synchronised. Const methods may run together; give each writer its own and add them.
#pragma once

#include <cstdint>
#include <functional>
#include <gramfit/fits.hpp>
#include <gramfit/options.hpp>
#include <memory>
#include <span>
#include <vector>

namespace gramfit {

enum class Status : std::uint8_t {
  ok,
  inaccurate,    ///< The answer was written, but may have fewer than 11 digits.
  singular,      ///< The rows so far do not determine the answer.
  wrong_size,    ///< A span has the wrong length.
  out_of_range,  ///< Not finite, negative where it may not be, or beyond about 1e±50.
  unprepared,    ///< The sizes are not known yet, or there is a basis; or the fit cannot do that.
  unseen_level,  ///< A row has a level that was not fitted.
};

class GRAMFIT_API Moments {
 public:
  /// Moments cannot revisit their data, so Precision::automatic judges each chunk as it comes, and
  /// sums it in double-double if it needs that.
  explicit Moments(Basis basis = {}, Precision precision = Precision::automatic);
  /// With the sizes given beforehand, which readies add_row and solve. A control loop works in
  /// double unless it asks for more.
  Moments(Index features, Index targets, Precision precision = Precision::standard);
  Moments(const Moments& other);
  Moments(Moments&& other) noexcept;
  Moments& operator=(const Moments& other);
  Moments& operator=(Moments&& other) noexcept;
  ~Moments();

  /// Adds a chunk, which may be empty. Reads the options `weights`, `missing`, `threads`, `cancel`
  /// and `progress`.
  void update(const Data& x, const Data& y, const Options& options = {});
  /// Scales the weight and count of every row so far. 0 < factor ≤ 1. It allocates only to throw.
  /// Rows that have decayed by factors d stand for (Σd)²/Σd² rows in the statistics of a fit.
  void decay(double factor);
  /// Throws if the two differ in shape or basis. The sum is extended if each part with rows is.
  Moments& operator+=(const Moments& other);
  friend Moments operator+(Moments left, const Moments& right) {
    left += right;
    return left;
  }

  // For control loops: these two never allocate, lock, throw or start a thread.

  /// Adds one row of M features and K targets.
  Status add_row(std::span<const double> x, std::span<const double> y,
                 double weight = 1.0) noexcept;
  /// Ridge in double, into M·K row-major coefficients and K intercepts. An empty `intercept` fits
  /// none. It is not const because it works in storage that this object holds.
  Status solve(double lam, std::span<double> coef, std::span<double> intercept = {}) noexcept;

  // These read the options `intercept`, `penalty`, `bounds`, `threads` and `cancel`.

  [[nodiscard]] LeastSquaresFit least_squares(const Options& options = {}) const;
  [[nodiscard]] RidgeFit ridge(double lam = 1.0, const Options& options = {}) const;
  [[nodiscard]] RidgeFit ridge(std::span<const double> lam, const Options& options = {}) const;
  [[nodiscard]] LassoFit lasso(double lam = 1.0, double l1_ratio = 1.0,
                               const Options& options = {}) const;
  [[nodiscard]] LassoFit lasso(std::span<const double> lam, double l1_ratio = 1.0,
                               const Options& options = {}) const;
  [[nodiscard]] Posterior bayes(const Prior& prior = {}, const Options& options = {}) const;
  [[nodiscard]] AdditiveFit additive(const Lams& lams = {}, const Options& options = {}) const;
  /// Always by generalized cross-validation, which needs no rows.
  [[nodiscard]] RidgeCVFit ridge_cv(const Search& search = {}, const Options& options = {}) const;

  [[nodiscard]] const Basis& basis() const noexcept;  ///< As it was given.
  [[nodiscard]] Precision precision() const noexcept;
  [[nodiscard]] double count() const noexcept;     ///< Rows of positive weight, less what decayed.
  [[nodiscard]] Index n_dropped() const noexcept;  ///< Rows that Missing::drop left out.
  [[nodiscard]] double total_weight() const noexcept;
  [[nodiscard]] std::vector<double> x_mean() const;  ///< M
  [[nodiscard]] std::vector<double> y_mean() const;  ///< K
  [[nodiscard]] Matrix xx() const;                   ///< M × M, centred.
  [[nodiscard]] Matrix xy() const;                   ///< M × K, centred.
  [[nodiscard]] std::vector<double> yy() const;      ///< K, centred.

  // The rest is not part of the interface.

  /// The slow half of update. It changes nothing, and once the sizes are known, other threads may
  /// change this object meanwhile. The function that it returns adds the chunk.
  [[nodiscard]] std::function<void()> stage(const Data& x, const Data& y, const Options& options);
  [[nodiscard]] RidgeCVFit ridge_cv_deferring_path(const Search& search,
                                                   const Options& options) const;
  [[nodiscard]] Fit outline() const;  // As detail::outline.
  [[nodiscard]] const detail::Layout& layout() const noexcept;
  [[nodiscard]] detail::Value state() const;
  static Moments from_state(const detail::Value& state);

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace gramfit
