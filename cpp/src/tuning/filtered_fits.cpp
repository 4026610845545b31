#include "tuning/filtered_fits.hpp"

namespace gramfit::detail {

FilteredFits::FilteredFits(const MatD& loadings, const MatD& filter, double tolerance)
    : many_(loadings.cols() >= kPad) {
  if (!many_) {
    for (Index k = 0; k < loadings.cols(); ++k)
      weights_.emplace_back(loadings.col(k).asDiagonal() * filter);
    return;
  }
  weights_.emplace_back(loadings);
  // Gram-Schmidt on the filter's columns, the longest first. Mixing pays if it saves a quarter.
  const Index count = filter.cols();
  const Index most = std::min(3 * count / 4, filter.rows() / 4);
  MatD rest = filter;
  MatD mixing(most, count);
  shapes_.resize(filter.rows(), most);
  for (Index rank = 0; rank < most; ++rank) {
    Eigen::Index longest = 0;
    rest.colwise().squaredNorm().maxCoeff(&longest);
    shapes_.col(rank) = rest.col(longest).normalized();
    for (Index l = 0; l < count; ++l) {
      mixing(rank, l) = shapes_.col(rank).dot(rest.col(l));
      rest.col(l) -= mixing(rank, l) * shapes_.col(rank);
    }
    if (rest.cwiseAbs().maxCoeff() < tolerance) {
      shapes_.conservativeResize(Eigen::NoChange, rank + 1);
      mixing_.emplace(mixing.topRows(rank + 1));
      return;
    }
  }
  shapes_ = filter;
}

Columns FilteredFits::operator()(const Columns& u, Index target, Scratch& scratch) const {
  if (!many_) return weights_[target].times(u, scratch.fitted);
  // The targets of one panel take one product: column s·lanes + t is shape s of its target t.
  const Index lanes = kernels().lanes;
  const Index r = shapes_.rows();
  const Columns all = lay_out(scratch.shapes, u, lanes * shapes_.cols(), false);
  if (target % lanes == 0) {
    const Operand<double> loadings = weights_[0].operand();
    const Strided panel{
        reinterpret_cast<const char*>(loadings.data + target / lanes * loadings.stride),
        r,
        lanes,
        8 * lanes,
        8,
        false};
    double* weights = scratch.weights.reserve(loadings.stride * shapes_.cols());
    for (Index s = 0; s < shapes_.cols(); ++s)
      kernels().pack.to_panels(panel, nullptr, shapes_.data() + s * r,
                               {weights, loadings.stride, s * lanes});
    multiply_columns(columns(u, 0, r), {weights, lanes, loadings.stride}, all, Update::assign);
  }
  const Columns own{all.hi + target % lanes * all.stride, nullptr, lanes * all.stride, all.rows,
                    shapes_.cols()};
  return mixing_ ? mixing_->times(own, scratch.fitted) : own;
}

}  // namespace gramfit::detail
