// The squared error ½‖t − Φx‖² of some rows, as an active-set method reads it: columns of the Gram
// matrix, and the gradient at a point. All is centred if there is an intercept, and is in the units
// of the sums.
#pragma once

#include "algebra/planes.hpp"
#include "equations/problem.hpp"
#include "equations/residual.hpp"

namespace gramfit::detail {

/// Bounds and the lasso refer to the raw coefficients, so these are the solver's.
struct ConstrainedProblem {
  Problem problem;
  VecD lower;  // M each, in the data's units.
  VecD upper;
  /// Terms that would have worked about an origin. Their raw columns are nearly parallel but exact,
  /// so the rounding of the inputs is no reason to call them dependent.
  std::vector<Span> exact;
};

/// A point at which the gradient is known for every feature.
struct ExpansionPoint {
  VecDd point;
  VecDd gradient;  // Φᵀr, which points downhill.
  Dd rss;
  Dd mean_response;           // The prediction at the mean of φ, in the data's units.
  double gradient_noise = 0;  // Over each feature's `Loss::spread`.
  double residual_noise = 0;  // The norm of the error in r.
  double rss_noise = 0;
};

class Loss {
 public:
  /// With the whole Gram matrix, from centred sums. `rows` are theirs, or null. The rows, the
  /// problem and the runtime must outlive this object.
  template <class T>
  Loss(const ConstrainedProblem& given, const Design* rows, Sums<T> sums, Runtime& threads);
  /// With none of it yet.
  Loss(const ConstrainedProblem& given, const Design& rows, Runtime& threads);
  /// Whichever suits the rows.
  static Loss of(const ConstrainedProblem& given, const Design& rows, Runtime& threads);
  /// Whether a whole Gram matrix would cost more than the columns of it that are likely needed.
  static bool prefers_columns(const Design& rows);

  [[nodiscard]] Index m() const { return posed.problem.m(); }
  [[nodiscard]] const Design* rows() const { return rows_; }
  [[nodiscard]] bool partial() const { return partial_; }
  [[nodiscard]] bool extended() const { return gram.extended(); }
  [[nodiscard]] bool may_revisit() const {
    return rows_ != nullptr && posed.problem.precision != Precision::standard;
  }
  [[nodiscard]] Dd entry(Index i, Index j) const { return gram.get(place[i], place[j]); }

  /// Computes the products of more features.
  void include(const Indices& features);
  /// Takes the products again in double-double. The units may change.
  void extend();

  /// From the sums, at 0.
  [[nodiscard]] ExpansionPoint expansion_at_zero(Index target) const;
  /// From a pass over the rows, which is in double-double if `exact`.
  [[nodiscard]] ExpansionPoint measure(Index target, const VecDd& x, bool exact);
  /// The residuals of each column of x on other rows, such as those held out.
  [[nodiscard]] Residual residual_on(const Design& other, Index target, const MatDd& x,
                                     bool exact) const;

  const ConstrainedProblem& posed;
  Runtime& runtime;
  FirstMoments moments;
  VecD norm;    // M + K
  VecD spread;  // M + K: what the errors of each column's products are in proportion to.
  double noise = 0;
  bool has_constant = false;  // Some feature has one value, not 0, in every row.
  int passes = 0;             // That have measured a gradient.

  Indices known;  // The features whose products with each other are in `gram`, in its order.
  Indices place;  // M: where each is among those, or −1.
  Planes gram{0, 0, false};

 private:
  template <class T>
  void adopt(Sums<T> sums);
  void describe_columns(const VecD& centred_norms);

  const Design* rows_;
  bool partial_ = false;
  MatDd xy_;
  VecDd yy_;
};

}  // namespace gramfit::detail
