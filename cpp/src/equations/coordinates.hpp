// Three sets of columns span the same model: the raw features that the user sees, the columns of a
// block, which may be taken about an origin, and the solver's.
//
// The last two are the same but in two cases.
//
// Moving the origin adds a constant to each column. An intercept absorbs that, and so does any
// combination of the features that is constant. With neither, the model is the functions of the
// block's columns ψ and of 1 that vanish at x = 0. For the column p that is largest there, the
// solver then takes ψⱼ − ψⱼ(0)·ψₚ/ψₚ(0), and 1 − ψₚ/ψₚ(0) in place of ψₚ.
//
// Far from 0, a penalty on the raw coefficients forces the block's to cancel in them by more digits
// than double-double has. The solver then takes combinations in which the penalty is diagonal, and
// from which the raw coefficients follow without cancellation.
#pragma once

#include <functional>

#include "basis/features.hpp"
#include "gram/sums.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

class Coordinates {
 public:
  /// The identity.
  Coordinates() = default;
  /// `sums` gives those of the block's columns, in the few cases that need them.
  Coordinates(const Features& features, bool intercept,
              const std::function<const Sums<Dd>&()>& sums, Runtime& runtime);

  /// Whether a penalty on the raw coefficients needs `diagonalise`.
  [[nodiscard]] bool far_from_zero() const;
  /// Moves each entry of the map by about its own rounding, to see how much that matters.
  void round_otherwise();
  /// Moves on to coordinates in which the penalty with this root on the raw coefficients is
  /// diagonal, and returns that diagonal. `norms` are those of the present columns.
  VecD diagonalise(const MatDd& root, const VecD& norms, Runtime& runtime);

  /// Whether the solver's coefficients are the raw ones.
  [[nodiscard]] bool raw() const { return to_raw_.empty(); }
  /// Unless raw: w = to_raw·x and x = from_raw·w.
  [[nodiscard]] const SparseDd& to_raw() const { return to_raw_; }
  [[nodiscard]] const SparseDd& from_raw() const { return from_raw_; }
  [[nodiscard]] MatDd to_raw(MatDd x) const {
    return raw() || x.size() == 0 ? std::move(x) : times(to_raw_, x);
  }
  [[nodiscard]] MatDd from_raw(MatDd w) const {
    return raw() || w.size() == 0 ? std::move(w) : times(from_raw_, w);
  }

  /// With an intercept: the solver's columns at the point where the raw features are all 0.
  [[nodiscard]] Dd at_zero(Index j) const { return at_zero_.size() > 0 ? at_zero_[j] : Dd(); }
  /// Where the raw features are 0, the functions that have the coefficients x and these values at
  /// the mean.
  [[nodiscard]] VecDd intercepts(const MatDd& x, VecDd values, const VecDd& mean) const;
  /// The solver's columns from the block's, if they differ.
  [[nodiscard]] const std::optional<AffineMap>& from_block() const { return from_block_; }
  /// The point of the block's columns that goes with a mean of the solver's. Targets stay as they
  /// are.
  [[nodiscard]] VecDd block_point(VecDd mean) const;
  /// A direction of the solver's, and the norms of the columns, in the block's terms. Entries that
  /// are only rounding errors become zeros.
  [[nodiscard]] std::pair<VecD, VecD> block_direction(const VecDd& direction,
                                                      const VecD& norms) const;
  /// log det of the Gram matrix, as raw coefficients, of the axes that a diagonal penalty leaves
  /// free.
  [[nodiscard]] double log_volume_of(const Indices& free, Runtime& runtime) const;

 private:
  void absorb_constant(const AffineMap& raw, const AffineMap& working, const VecDd& ones);
  void vanish_at_zero(const AffineMap& raw, const AffineMap& working, const Sums<Dd>& sums);

  SharedSparse to_raw_;
  SharedSparse from_raw_;
  VecDd at_zero_;
  VecDd raw_at_origin_;
  SharedSparse to_block_point_;
  VecD block_norms_;
  std::optional<double> log_free_volume_;
  std::optional<AffineMap> from_block_;
};

}  // namespace gramfit::detail
