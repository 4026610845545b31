// The posterior of a model whose terms bring their own penalties.
#pragma once

#include "equations/sample.hpp"

namespace gramfit::detail {

/// The columns of AdditiveFit::term_shrinkage for one target. Along each penalised direction of a
/// term, the fit keeps a share f of what least squares would give.
enum Shrunk : std::uint8_t {
  kSumOfShares,      // Σ f
  kSumOfSquares,     // Σ f²
  kPenaltyInNoises,  // wᵀSw/σ²
  kShrunkColumns,
};

/// What robust errors need of a penalised fit.
struct Shrinkage {
  std::vector<MatD> of_target;  // rootᵀ·S·root
  VecD total_norm;              // K: of the centred targets.
};

/// `shrinkage` gets rootᵀ·S·root for each target, where S is the whole penalty and the root that of
/// the fit's covariance. It is null unless that is needed, which rules out eliminating a term.
///
/// With a known `noise_var`, the sample is the working model of a likelihood, and the evidence
/// comes without the log-likelihood at the mode. Its one target z may be followed by z − t and t,
/// where t is half the variance of a row's fitted value times the derivative of its log weight by
/// that. The misfit of z − t less that of t is then the misfit of z, plus the first-order change of
/// the determinant as the weights follow the fit. So at a fixed point the λs maximise Laplace's
/// approximation.
AdditiveFit fit_mixed(Sample& sample, const Lams& lams, Shrinkage* shrinkage,
                      std::optional<double> noise_var = {});

}  // namespace gramfit::detail
