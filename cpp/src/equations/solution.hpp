// What every solver gives, from which a fit is presented.
#pragma once

#include <gramfit/fits.hpp>

#include "basis/hierarchy.hpp"
#include "equations/dependence.hpp"
#include "gram/tolerances.hpp"

namespace gramfit::detail {

enum class Wanted : std::uint8_t { coefficients, covariance };

/// The coefficients' covariance, as a root in the solver's coordinates.
struct CovarianceFactor {
  MatDd root;
  bool needs_low_parts = false;
  NullSpace null;
  Indices open;  // K: how many of those directions are open for each target. Empty if none is.
  VecD prior_deviation;  // K, or empty for least squares.
  Covariance rest;       // The members that do not depend on the coordinates.
};

/// In the solver's coordinates and the data's own units.
struct Solution {
  Solution() = default;
  /// With room for the coefficients, which start as zeros.
  Solution(const Features& features, Index targets, bool has_intercept);

  Layout layout;
  Coordinates coordinates;
  bool intercept = false;
  FirstMoments moments;
  Matrix coef;                   // M × K
  Matrix coef_low;               // Their low parts, or empty.
  bool in_double = false;        // They are raw, and good to no more than double.
  bool needs_low_parts = false;  // Rounded to double, they would not predict well.
  VecDd mean_response;           // K: the prediction at the mean of φ.
  VecD residual_norm;            // K
  bool intercept_defined = true;
  double least_lam = 0;
  Report report;

  // With Wanted::covariance. A solution within bounds has only the first two.
  VecD total_norm;  // K: the targets' norms, centred if the model can express a constant.
  std::vector<double> constant;  // M, or empty: the features that make one, with no intercept.
  std::optional<CovarianceFactor> covariance;

  /// Those that the raw coefficients have yet to meet, since they are not the solver's.
  std::optional<Constraints> raw_constraints;

  PathRecipe path;  // Of a cross-validation, with so many candidates.
  Index path_length = 0;
  std::optional<SpectralPath> spectral_path;  // The same path, if that is the smaller form.

  [[nodiscard]] MatDd precise_coef() const { return from_parts(map(coef), map(coef_low)); }
  void set_coef(const MatDd& values);
  [[nodiscard]] double residual_df() const {
    return std::max(0.0, moments.residual_df(report.rank + (intercept ? 1 : 0)));
  }
  /// Sets `needs_low_parts` if a target's fitted values are made of terms of this size.
  void note_terms(double size, double spread) {
    if (spread > 0 && kUnitRoundoff * size > kRoundingTolerance * spread) needs_low_parts = true;
  }
  /// Moves the coefficients and their covariance along null vectors, which changes no prediction.
  void impose(Constraints constraints, Runtime& runtime);
  /// For robust errors in double-double.
  void keep_low_parts() {
    needs_low_parts = true;
    if (covariance) covariance->needs_low_parts = true;
  }
  /// Takes another value of the mean, such as that of sums in another precision.
  void recentre(const VecDd& mean);
  /// Adds more features that depend on each other, in rising order.
  void add_dependent(const Indices& columns);
};

/// The degrees of freedom of a band, from the rows less the effective parameters, and the rows less
/// those with flat priors. Where the first is near 0, the band rests on the prior's variance
/// instead, for which there is no lack of rows.
inline double posterior_df(double residual, double unpenalised) {
  return std::max(residual, unpenalised / 2);
}

/// Writes row l of a path, from coefficients in these coordinates and their predictions at `mean`.
void set_path_row(const Coordinates& coordinates, const MatDd& coef, const VecDd& mean_response,
                  const VecDd& mean, Index l, Path& path);
/// The recipe for a path that is known already.
PathRecipe recipe_of(Path path);

}  // namespace gramfit::detail
