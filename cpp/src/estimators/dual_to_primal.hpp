// From the fit of a reduced wide problem to the fit of the caller's.
#pragma once

#include <gramfit/fits.hpp>

#include "solvers/dual/reduction.hpp"

namespace gramfit::detail {

struct DualToPrimal {
  const DualReduction& reduction;
  const Layout& layout;
  const MatD& prior_mean;
  const Options& options;

  void operator()(RidgeFit& fit) const;
  void operator()(RidgeCVFit& fit) const;
  void operator()(LeastSquaresFit& fit) const;
  void operator()(Posterior& fit) const;
};

}  // namespace gramfit::detail
