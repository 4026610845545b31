#include "tuning/held_out_forms.hpp"

#include "algebra/multiply.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// A filter lies in the span if no more than this part of it is left, which is about its rounding.
constexpr double kWithinFormSpan = 16 * kUnitRoundoff;

}  // namespace

HeldOutForms::HeldOutForms(const Spectrum& training, const Sums<double>& sums, Runtime& runtime)
    : squares_(sums.yy), shapes_(training.rank(), 0) {
  const Index k = sums.k();
  const MatD directions = sums.unit.head(sums.m()).asDiagonal() * training.directions;
  gram_ = product(directions.transpose(), product(sums.full_xx(), directions, runtime), runtime);
  norms_ = gram_.diagonal().cwiseMax(0.0).cwiseSqrt();
  const VecD inverse = (norms_.array() > 0).select(norms_.cwiseInverse(), 0.0);
  gram_ = inverse.asDiagonal() * gram_ * inverse.asDiagonal();
  loadings_ =
      training.loadings * training.target_units().cwiseQuotient(sums.unit.tail(k)).asDiagonal();
  gains_ = 2 * inverse.asDiagonal() *
           product(directions.transpose(), sums.xy, runtime).cwiseProduct(loadings_);
}

void HeldOutForms::add_shape(const VecD& shape, Runtime& runtime) {
  const Index s = shapes_.cols();
  require_memory(cells(s + 2 * shape.size(), loadings_.cols()), "the held-out errors of ",
                 loadings_.cols(), " targets");
  shapes_.conservativeResize(Eigen::NoChange, s + 1);
  shapes_.col(s) = shape;
  MatD image = product(gram_, MatD(shape.asDiagonal() * loadings_), runtime);
  image.array() *= loadings_.array();
  MatD& form = forms_.emplace_back(s + 2, loadings_.cols());
  form.row(0) = -product(shape.transpose(), gains_, runtime);
  form.bottomRows(s + 1) = product(shapes_.transpose(), image, runtime);
  form.middleRows(1, s) *= 2;
}

MatD HeldOutForms::errors(const MatD& filter, Runtime& runtime) {
  const MatD scaled = norms_.asDiagonal() * filter;
  const auto project = [&](MatD& values) {
    multiply<double>(values, Update::subtract, shapes_,
                     product(shapes_.transpose(), values, runtime), runtime);
  };
  // Gram-Schmidt on what the filters have outside the span, the largest part first.
  MatD rest = scaled;
  for (auto column : rest.colwise()) {
    if (const double norm = safe_norm(column); norm > 0) column /= norm;
  }
  for (int round = 0; round < 2 && shapes_.size() > 0; ++round) project(rest);
  while (shapes_.cols() < shapes_.rows()) {
    Eigen::Index largest = 0;
    if (!(rest.colwise().norm().maxCoeff(&largest) > kWithinFormSpan)) break;
    MatD shape = rest.col(largest).normalized();
    if (shapes_.size() > 0) project(shape);
    add_shape(shape.col(0).normalized(), runtime);
    const auto added = shapes_.rightCols(1);
    multiply<double>(rest, Update::subtract, added, product(added.transpose(), rest, runtime),
                     runtime);
  }
  const MatD mixing = product(scaled.transpose(), shapes_, runtime);
  MatD result = squares_.transpose().replicate(filter.cols(), 1);
  for (Index s = 0; s < shapes_.cols(); ++s) {
    MatD factors(filter.cols(), s + 2);
    factors << mixing.col(s), mixing.col(s).asDiagonal() * mixing.leftCols(s + 1);
    multiply<double>(result, Update::add, factors, forms_[s], runtime);
  }
  return result.cwiseMax(0.0);
}

}  // namespace gramfit::detail
