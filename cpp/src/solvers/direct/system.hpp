// The regularized normal equations, scaled and factored, with how much they amplify errors.
#pragma once

#include <optional>

#include "algebra/ldlt.hpp"
#include "equations/problem.hpp"
#include "equations/scaling.hpp"

namespace gramfit::detail {

class System {
 public:
  /// Factors in double. Gives nothing unless the columns are surely independent, but for what the
  /// terms imply, or for the `confirmed` null vectors if there are any. Those need λ = 0.
  static std::optional<System> rounded(const Problem& problem, const Sums<double>& sums, double lam,
                                       const MatD& confirmed, Runtime& runtime);
  /// Factors in double-double, at any rank.
  static System extended(const Problem& problem, const Sums<Dd>& sums, const Indices& targets,
                         double lam, Runtime& runtime);

  /// A⁺·rhs, where A⁺ picks the solution of least norm.
  [[nodiscard]] MatDd solve(const MatDd& rhs, Runtime& runtime) const;
  /// (A − ΦᵀΦ)·x
  [[nodiscard]] MatDd penalty_gradient(const MatDd& x, Runtime& runtime) const;
  /// The same two in plain double, for vectors that are rows. The factor must be in double.
  void solve_rows(MatD& x, Runtime& runtime) const { ldlt_.value().solve_rows(x, runtime); }
  void add_penalty_gradient(const MatD& x, MatD& sum, Runtime& runtime) const;
  /// ΦᵀΦ·x, for an x that solve() made of `rhs`.
  [[nodiscard]] MatDd gram_times(const MatDd& x, const MatDd& rhs, Runtime& runtime) const;
  /// A⁺ = root·rootᵀ.
  [[nodiscard]] MatDd root(Runtime& runtime) const;

  /// The fraction of an error that a step of refinement leaves.
  [[nodiscard]] double contraction() const { return noise * inverse_norm; }
  /// Whether more than the data joins the columns. Errors in A then do not shrink with their norms.
  [[nodiscard]] bool coupled() const { return !matrix_.empty() || constraints_.cols() > 0; }

  Scaling scaling;
  double noise;  // In each entry of A.
  Index rank;
  MatDd null;         // Directions that the answer had to choose along.
  double null_noise;  // That of the sums or the pass that found them.
  /// A⁺ applied to a few errors of unit variance, one a row. Norms of it estimate those of A⁺.
  MatD response;
  double inverse_norm = 0;  // Frobenius.
  double condition = 1;
  bool refinable = true;
  /// The targets have a part along `null`, which more precise sums might resolve.
  bool unresolved = false;

 private:
  System(Scaling coordinates, double error, const Penalty& penalty, double lam);
  static System direct(const Sums<Dd>& sums, const Penalty& penalty, double lam, Runtime& runtime);
  static System whitened(const Problem& problem, const Sums<Dd>& sums, double lam,
                         Runtime& runtime);
  static std::optional<System> reduced(const Problem& problem, const Sums<Dd>& sums,
                                       Runtime& runtime);
  void constrain(const Problem& problem, const MatD& implied, double lam);
  void probe(double square_norm, Runtime& runtime);

  // λP, as one of these two.
  VecDd diagonal_;
  SharedSparse matrix_;
  // The solution has constraintsᵀ·x = 0, one for each implied null vector. Adding constraints·
  // constraintsᵀ to A therefore changes nothing but that A becomes well-conditioned.
  MatD constraints_;
  MatD constrained_null_;
  std::optional<Ldlt> ldlt_;
  MatDd root_;
  MatDd gram_;
  Index common_nullity_ = 0;  // The first columns of `null`, which the penalty cannot see either.
};

}  // namespace gramfit::detail
