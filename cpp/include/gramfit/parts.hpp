// The parts of a fit that its methods work from: a predictor, and perhaps a covariance. Nothing
// here is part of the interface. Shapes are as in fits.hpp.
#pragma once

#include <gramfit/basis.hpp>
#include <gramfit/matrix.hpp>
#include <gramfit/options.hpp>
#include <optional>
#include <vector>

namespace gramfit::detail {

/// Affine functions of a row, where the raw coefficients would not do: those of terms that work
/// about an origin, or those that need more digits than a double has. Column c stands for
/// (ψ − centre)ᵀ·(its first M entries) + its last entry, with ψ the features about their origin.
struct RowFunctions {
  Matrix high;  // (M + 1) × n, or empty.
  Matrix low;   // The same, or empty.
};

/// What a generalized linear model makes of its linear predictor.
struct Response {
  Family family;
  bool has_offset = false;
  std::vector<Level> classes;  // The failure and the success of a binomial. Empty for shares.
};

/// Predictions are mean_response + (φ − centre)ᵀw, which does not cancel for features far from 0.
struct Predictor {
  Layout layout;
  bool has_intercept = false;
  bool drops_missing = false;
  int threads = 0;
  std::vector<double> centre;         // M: the features' rounded mean, or zeros with no intercept.
  std::vector<double> mean_response;  // K
  RowFunctions predictions;  // Takes the place of `coef` and `mean_response` if it is not empty.
  std::vector<double> effect_centre;  // M, or empty for zeros: effects are measured from there.
  std::optional<Response> response;
  /// A linear fit of a formula that had an offset. Python adds that itself, and leaves this unset.
  bool adds_offset = false;
};

/// Directions that the data leave open. A row with a part along one has an infinite band.
struct NullDirections {
  RowFunctions along;
  std::vector<double> tolerance;  // z: the largest such part that counts as none.
  std::vector<Index> count;       // K: how many of the z directions are open for each target.
};

/// For more features than rows, where the root is that of a smaller problem. Outside the span of
/// the rows the prior's variance remains.
struct RowSpan {
  Matrix map;                           // M × c: from that problem's coefficients to the features'.
  Index spanned = 0;                    // The first columns of the map, which span the rows.
  std::vector<double> prior_scale;      // M: 1/√Pⱼⱼ, or 0 for a free coefficient.
  std::vector<double> prior_deviation;  // K, or empty for least squares.
  std::vector<Index> flat;              // K: 1 if the target has no prior there.
};

/// For a random effect that was eliminated, each of whose levels also varies on its own.
struct LevelVariance {
  Matrix deviation;  // M × K, and 0 for the other features.
};

/// For robust errors, whose root also holds the uncertainty of the mean response. This is what is
/// kept of the classical covariance of least squares.
struct Bread {
  Matrix root;
  RowFunctions whitening;
};

/// What robust errors cannot estimate, since the residuals do not show it.
struct UnknownErrors {
  Matrix marks;  // (M + 1) × K: 1 for such a coefficient, and in the last row such an intercept.
  RowFunctions along;  // Whitened directions. A row with a part along one has no band.
};

/// Target k has the covariance root·diag(deviation[:, k])²·rootᵀ, and what the optional parts add.
struct Covariance {
  Matrix root;         // M × r; or r columns for each target in turn. With a RowSpan it has c rows.
  Matrix deviation;    // r × K
  Index whitened = 0;  // The first columns of the root, which have Φ·root orthonormal.
  std::vector<double> mean_offset;  // M: the features' mean less the predictor's centre.
  double total_weight = 0;
  double total_weight_low = 0;
  bool intercept_defined = true;
  // These two may be empty, and then follow from the root and the centre.
  RowFunctions along_root;
  std::vector<double> intercept_along_root;  // r
  /// Terms × K: the prior's deviation for the effect of an unseen level. Empty for infinity.
  Matrix unseen_deviation;

  std::optional<NullDirections> null;
  std::optional<RowSpan> span;
  std::optional<LevelVariance> levels;
  std::optional<Bread> bread;
  std::optional<UnknownErrors> unknown;
};

}  // namespace gramfit::detail
