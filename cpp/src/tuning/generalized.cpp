// Generalized cross-validation, which needs only the spectrum.
#include "tuning/validation.hpp"

namespace gramfit::detail {
namespace {

// (RSS/Σw) / (1 − df/N)², less the division by Σw.
MatD generalized_errors(const Spectrum& spectrum, const std::vector<double>& lams) {
  const MatD complement = spectrum.filter(lams).complement;
  MatD errors(complement.cols(), spectrum.loadings.cols());
  for (Index l = 0; l < errors.rows(); ++l) {
    const double left =
        (spectrum.residual_df + complement.col(l).sum()) / spectrum.moments.effective_count();
    for (Index k = 0; k < errors.cols(); ++k) {
      const double rss =
          spectrum.rss[k] + spectrum.loadings.col(k).cwiseProduct(complement.col(l)).squaredNorm();
      errors(l, k) = left > 0 ? rss / left / left : kInfinity;
    }
  }
  return errors;
}

}  // namespace

Validator generalized(NormalEquations& equations) {
  return {spectrum_of(equations), generalized_errors};
}

}  // namespace gramfit::detail
