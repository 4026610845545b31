// The normal equations as an active-set method reads them: chosen columns of the Gram matrix, and
// the gradient of ½‖t − Φx‖² at a point. All is centred if there is an intercept, and is in the
// units of the sums. The coordinates must be the raw ones, to which bounds and the lasso refer.
#pragma once

#include "algebra/planes.hpp"
#include "equations/normal_equations.hpp"
#include "equations/residual.hpp"
#include "gram/chosen_products.hpp"

namespace gramfit::detail {

/// A point at which the gradient is known for every feature.
struct ExpansionPoint {
  VecDd point;
  VecDd gradient;  // Φᵀr, which points downhill.
  Dd rss;
  Dd mean_response;           // The prediction at the mean of φ, in the data's units.
  double gradient_noise = 0;  // Over each feature's `GramColumns::spread`.
  double residual_noise = 0;  // The norm of the error in r.
  double rss_noise = 0;
};

class GramColumns {
 public:
  /// With the whole Gram matrix, or if `partial` with none of it yet. The equations must outlive
  /// this object.
  /// A partial one may be given the norms of its columns.
  GramColumns(NormalEquations& given, bool partial, std::optional<ColumnNorms> norms = {});
  /// Whether a whole Gram matrix would cost more than the columns of it that are likely needed.
  static bool prefers_columns(const Design& rows);

  [[nodiscard]] Index m() const { return problem.m(); }
  [[nodiscard]] const Design* rows() const { return problem.rows; }
  [[nodiscard]] bool partial() const { return partial_; }
  [[nodiscard]] bool extended() const { return entries.extended(); }
  [[nodiscard]] Dd entry(Index i, Index j) const { return entries.get(place[i], place[j]); }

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

  const Problem& problem;
  Runtime& runtime;
  FirstMoments moments;
  VecD norm;           // M + K
  VecD spread;         // M + K: what the errors of each column's products are in proportion to.
  VecD penalty_scale;  // M: what the penalty multiplies each coefficient by.
  double noise = 0;
  bool has_constant = false;  // Some feature has one value, not 0, in every row.
  int passes = 0;             // That have measured a gradient.

  Indices known;  // The features whose products with each other are in `entries`, in its order.
  Indices place;  // M: where each is among those, or −1.
  Planes entries{0, 0, false};

 private:
  template <class T>
  void adopt(const Sums<T>& sums);
  /// From the features' centred norms and their means, in the data's units.
  void set_penalty_scale(const VecD& norms, const VecDd& mean);
  void describe_columns(const VecD& centred_norms);

  NormalEquations& equations_;
  bool partial_;
  MatDd xy_;
  VecDd yy_;
};

}  // namespace gramfit::detail
