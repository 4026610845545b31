// Minimises the squared error, plus a quadratic penalty, plus a cost for each coefficient that is
// linear on either side of 0 and infinite beyond its bounds.
//
// This is a primal active-set method, as in Lawson and Hanson's non-negative least squares. The
// free coefficients each stay on one linear piece of their cost, which makes a face on which the
// objective is quadratic. Newton steps descend to the face's minimum, and a coefficient that meets
// the end of its piece is held there. Held coefficients whose slope points downhill are then freed.
// Each face's minimum is lower than the last, so no face comes twice. In case rounding breaks that,
// the faces are remembered, and the method stops when one repeats.
#pragma once

#include "algebra/updated_cholesky.hpp"
#include "equations/gram_columns.hpp"

namespace gramfit::detail {

/// M values each, in the units of the sums.
struct Costs {
  VecD lower;
  VecD upper;
  VecDd below;  // The slopes on either side of 0.
  VecDd above;
  VecDd diagonal;       // Of λP.
  SharedSparse matrix;  // All of λP, unless that is diagonal.
};

class ActiveSet {
 public:
  /// How noise reaches the free coefficients. Feature j is measured by size(j).
  struct Sensitivity {
    double noise = 0;  // In the optimality conditions.
    VecD response;     // Each free coefficient's error for unit noise.
    double inverse_norm = 0;
    double trace = 0;  // Of the inverse.
  };

  /// The Gram columns must outlive this object. `start` may differ from the expansion point only in
  /// features that have a Gram column, and only those ever move.
  ActiveSet(GramColumns& gram, VecDd start, ExpansionPoint expansion);

  /// Keeps what it can of the present face.
  void set_costs(Costs costs);
  void expand_about(ExpansionPoint expansion) { expansion_ = std::move(expansion); }
  void minimise();

  [[nodiscard]] const VecDd& x() const { return x_; }
  [[nodiscard]] const ExpansionPoint& expansion() const { return expansion_; }
  [[nodiscard]] const Indices& free() const { return free_; }
  /// The root of a feature's entry on the diagonal of the Hessian.
  [[nodiscard]] double size(Index j) const { return size_[j]; }

  // The rest describes the point at which minimise() ended.

  /// Minus the derivative of the quadratic part.
  [[nodiscard]] Dd downhill(Index j) const;
  /// How steeply the objective falls as a held coefficient moves, or −∞ if it cannot. For a feature
  /// without a Gram column, the squared error's part is that of the expansion point.
  [[nodiscard]] double violation(Index j) const { return std::max(gain(j, true), gain(j, false)); }
  /// How far the point is from the expansion point, as the errors of the Gram matrix see it.
  [[nodiscard]] double distance() const { return distance_; }
  /// The change from the expansion point in the rss, and the norm of that in the fitted values.
  [[nodiscard]] std::pair<Dd, double> change() const;
  /// The nearer end of the piece of the free coefficient at this position.
  [[nodiscard]] double nearest_end(Index position) const;
  [[nodiscard]] Sensitivity sensitivity();
  /// The held coefficients whose slope is within `noise`, times their size, of letting them move.
  [[nodiscard]] Indices ties(double noise) const;

  struct Rays {
    std::vector<VecD> directions;
    double inverse_norm = 0;  // With the tied coefficients that are independent set free.
  };
  /// Directions in which the optimum can move at no cost, by way of these tied coefficients. The
  /// free ones at the rising positions `resting` count as held at the nearer end of their piece.
  [[nodiscard]] Rays flat_rays(const Indices& tied, const Indices& resting, double noise) const;

 private:
  struct Piece {
    double from;
    double to;
    Dd slope;
  };
  // A dependent feature is barred until the free set loses a member.
  enum class State : unsigned char { held, free, barred };

  [[nodiscard]] Piece piece_of(Index j, bool up) const;
  [[nodiscard]] double gain(Index j, bool up) const;
  [[nodiscard]] double tolerance(Index j) const;
  [[nodiscard]] VecDd hessian_column(Index j, const Indices& rows) const;
  [[nodiscard]] std::uint64_t face() const;
  [[nodiscard]] bool stationary() const;
  [[nodiscard]] Indices violators() const;

  void refactor();
  void update_gradient();
  /// Frees a coefficient, or gives the combination of free features that its own depends on.
  std::optional<VecDd> try_to_free(Index j, const Piece& piece);
  void hold(Index position);
  void release(const Indices& candidates);
  bool exchange(Index j, bool up, const VecDd& combination);
  void descend();

  GramColumns* gram_;
  Costs costs_;
  ExpansionPoint expansion_;
  VecDd x_;
  VecD size_;
  VecDd gradient_;          // The squared error's. Only the known features are kept up to date.
  VecDd penalty_gradient_;  // Empty for a diagonal penalty.
  double distance_ = 0;
  double magnitude_ = 0;       // Of x, by the features' sizes.
  double data_magnitude_ = 0;  // The same, without the penalty.
  std::vector<State> state_;
  Indices free_;
  std::vector<Piece> pieces_;  // Theirs.
  UpdatedCholesky factor_;     // Of the Hessian among them.
  std::optional<Sensitivity> response_;
  std::vector<VecD> rays_;  // Along which the objective falls without end.
};

}  // namespace gramfit::detail
