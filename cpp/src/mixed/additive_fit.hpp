// The posterior of a model whose terms bring their own penalties.
#pragma once

#include "equations/sample.hpp"

namespace gramfit::detail {

/// `shrinkage` gets rootᵀ·S·root for each target, where S is the whole penalty and the root that of
/// the fit's covariance. It is null unless that is needed, which rules out eliminating a term.
AdditiveFit fit_mixed(Sample& sample, const Lams& lams, std::vector<MatD>* shrinkage);

}  // namespace gramfit::detail
