// A fold's squared errors under ridge, for many targets and many λ.
//
// With c a target's loadings and f the filter of λ, the error is a quadratic form in f∘c, which
// takes r² steps. But the filters of all λ span only some tens of dimensions. So each target's form
// is taken once in a basis of that span, and a further λ costs next to nothing.
#pragma once

#include "solvers/direct/spectrum.hpp"

namespace gramfit::detail {

class HeldOutForms {
 public:
  /// The sums are those of the rows held out, about the training mean.
  HeldOutForms(const Spectrum& training, const Sums<double>& sums, Runtime& runtime);

  /// L × K, in the sums' units, for a filter of r × L.
  MatD errors(const MatD& filter, Runtime& runtime);

 private:
  void add_shape(const VecD& shape, Runtime& runtime);

  // The directions are scaled to unit norm on these rows, so that every entry of a filter counts.
  VecD norms_;
  MatD gram_;      // r × r
  MatD loadings_;  // r × K
  MatD gains_;     // r × K: twice each loading times its direction's product with the target.
  VecD squares_;   // K
  MatD shapes_;    // r × s, orthonormal.
  // For each shape, (its number + 2) × K: its linear term, and those with the shapes up to itself.
  std::vector<MatD> forms_;
};

}  // namespace gramfit::detail
