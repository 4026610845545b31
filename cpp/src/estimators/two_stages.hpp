// The fits that make up two-stage least squares. Each is least squares of some combinations of one
// design's columns on others, so all come from its sums.
//
// Let ê be the first stage of the endogenous features e, and β their coefficients. The second stage
// is the fit of y − (e − ê)·β on the controls and ê: it has the same coefficients as that of y, and
// its residuals are the true ones. So its noise, covariance and tests are those of least squares.
#pragma once

#include "equations/solution.hpp"
#include "inference/jackknife.hpp"

namespace gramfit::detail {

/// The design's terms are the controls, the endogenous ones and the instruments, in that order.
struct Roles {
  Index controls;
  Index endogenous;
};

struct EmbeddedFit {
  LeastSquaresFit fit;
  Embedding embedding;
  VecD spreads;  // The targets' centred norms, after any effects are absorbed.
};

class TwoStages {
 public:
  /// The sample must outlive this object.
  TwoStages(Sample& sample, Roles roles);

  /// The features of each role.
  [[nodiscard]] Span endogenous() const { return endogenous_; }
  /// Among the features of a first stage.
  [[nodiscard]] Span instruments() const {
    return {endogenous_.first, whole_.count() - endogenous_.first - endogenous_.count};
  }

  [[nodiscard]] EmbeddedFit first_stage(Index j) const;
  [[nodiscard]] EmbeddedFit second_stage() const;
  /// For one endogenous feature: the three fits of a ReducedForm.
  [[nodiscard]] EmbeddedFit reduced_form(Index target, double coef, double scale) const;
  /// The norm of the part of a second stage's residuals that the instruments explain.
  [[nodiscard]] double explained(const LeastSquaresFit& second, Index target) const;

 private:
  /// Column c is constants[c] + [Φ T]·weights[:, c]. Each has at most one target in it.
  struct Combinations {
    MatDd weights;
    VecDd constants;
  };
  /// The features of some terms, of which the last may be replaced, and some targets.
  struct Regression {
    Indices terms;
    Indices own;  // Their features.
    Index replaced = 0;
    Combinations columns;  // Those that replace features, and then the targets.
  };

  [[nodiscard]] Regression regression(Index left_out_first, Index left_out_end) const;
  [[nodiscard]] Combinations picked(const Indices& columns) const;
  [[nodiscard]] Sums<Dd> sums_of(const Regression& regression) const;
  [[nodiscard]] Absorption absorbed_of(const Regression& regression) const;
  [[nodiscard]] Solution solved(const Regression& regression, Wanted wanted) const;
  [[nodiscard]] MatDd as_functions(const Combinations& columns) const;
  /// `observed` are the targets of the result, where those differ from the regression's.
  [[nodiscard]] EmbeddedFit embedded(const Regression& regression,
                                     const Combinations& observed) const;

  Sample& sample_;
  Runtime& runtime_;
  Features whole_;
  Sums<Dd> sums_;
  MatDd gram_;  // Of [Φ T], in their units, without the products of two targets.
  VecD norms_;  // Of those columns, in the data's units.
  Span endogenous_{};
  Regression first_;   // Without targets.
  Regression second_;  // With ê, and without targets.
  Combinations projected_targets_;
};

}  // namespace gramfit::detail
