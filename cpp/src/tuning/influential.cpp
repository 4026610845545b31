#include "tuning/influential.hpp"

#include "algebra/multiply.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

constexpr double kMostRelativeNoise = 1e-9;
constexpr double kLeastResolved = 1e-5;  // No 1 − leverage above this is taken for noise.

// √w·[the solver's centred columns, the centred targets, 1] of one row, in the sums' units.
VecDd centred_row(const Design& design, const RowCoordinates& coordinates, Index row) {
  Block block;
  design.pack({row, 1}, coordinates.standard(), true, block);
  const auto first = [](const Columns& column) { return Dd(*column.hi, *column.lo); };
  const Dd root = first(block.root_weights());
  VecDd features = VecDd::Zero(design.m());
  for_each_value(design, block, 0, [&](Index j, Dd value) { features[j] = value; });
  VecDd z(design.m() + design.k() + 1);
  z.head(design.m()) = coordinates.products(features, VecDd::Constant(1, root));
  for (Index t = 0; t < design.k(); ++t)
    z[design.m() + t] = first(block.target(t)) - root * coordinates.target_offset(t);
  z[z.size() - 1] = root;
  return z;
}

}  // namespace

InfluentialRow hold_out(const Problem& problem, const Spectrum& spectrum,
                        const RowCoordinates& coordinates, const Spectrum::Filter& filter,
                        Index row, double least_slack, Runtime& runtime) {
  const Index m = spectrum.m();
  const Index k = problem.targets;
  const VecDd z = centred_row(*problem.rows, coordinates, row);
  // The row in the spectrum's directions, with 1 − leverage and the residuals at λ = 0.
  VecD u;
  Dd slack = problem.intercept ? 1.0 - z[m + k] * z[m + k] / spectrum.moments.weight : 1.0;
  VecD residuals;
  double noise = 0;
  if (const auto& extended = spectrum.extended) {
    const MatDd white = product(extended->root.transpose(), z.head(m), runtime);
    u = product(extended->rotation.transpose(), MatD(white.cast<double>()), runtime);
    for (Index i = 0; i < white.size(); ++i) slack -= white(i) * white(i);
    residuals =
        (z.segment(m, k) - product(extended->loadings.transpose(), white, runtime)).cast<double>();
    // An error E in the sums moves this row's leverage by aᵀEa, where a = (ΦᵀΦ)⁺·φ.
    const VecD a = product(extended->root, white, runtime).cast<double>();
    noise = 8 * spectrum.moments.error * (1 + a.cwiseProduct(extended->norms).squaredNorm());
  } else {
    u = product(spectrum.directions.transpose(),
                VecD(z.head(m).cast<double>().cwiseProduct(spectrum.moments.unit.head(m))),
                runtime);
    slack -= u.squaredNorm();
    if (slack.hi < least_slack && spectrum.residual_df != 0) throw NeedsExtended();
    residuals = z.segment(m, k).cast<double>() - product(spectrum.loadings.transpose(), u, runtime);
  }
  // Least squares fits such a row whatever its target.
  if (spectrum.residual_df == 0 || slack.hi <= std::min(kLeastResolved, noise)) {
    slack = 0.0;
    residuals.setZero();
  }
  const VecD denominators =
      product(filter.complement.transpose(), VecD(u.cwiseAbs2()), runtime).array() + slack.hi;
  const bool doubtful = spectrum.residual_df != 0 && spectrum.moments.error < kUnitRoundoff &&
                        noise > kMostRelativeNoise * denominators.minCoeff();
  if (slack.hi == 0 && !(u.tail(u.size() - spectrum.free).squaredNorm() > 1e-24))
    return {{}, doubtful};
  MatD numerators =
      product(filter.complement.transpose(), MatD(u.asDiagonal() * spectrum.loadings), runtime);
  numerators.rowwise() += residuals.transpose();
  return {numerators.array().colwise() / denominators.array(), doubtful};
}

Refit::Refit(const Problem& problem, const Spectrum& all, Index row, Runtime& runtime) {
  const Design& design = *problem.rows;
  Sums<Dd> others = accumulate<Dd>(design, {0, row}, runtime);
  others.add(accumulate<Dd>(design, design.all().slice(row + 1, design.all().count), runtime));
  determined_ = others.count > 0;
  if (!determined_) return;
  problem.prepare(others);
  training_ = decompose(problem, others, runtime);
  training_.extended.reset();
  determined_ = training_.free >= all.free;
  Sums<Dd> own = accumulate<Dd>(design, {row, 1}, runtime);
  problem.convert(own);
  const VecDd centred = own.mean - others.mean;
  row_ = product(training_.precise_directions().transpose(), centred.head(design.m()), runtime)
             .cast<double>();
  targets_ = centred.tail(design.k()).cast<double>();
  factors_ = std::sqrt(own.weight.hi) * all.target_units().cwiseInverse();
}

MatD Refit::residuals(const std::vector<double>& lams) const {
  if (!determined_) return {};
  const MatD factor = training_.filter(lams).factor;
  MatD result(factor.cols(), targets_.size());
  for (Index t = 0; t < result.cols(); ++t) {
    const VecD parts =
        row_.cwiseProduct(training_.loadings.col(t)) * training_.moments.unit[training_.m() + t];
    for (Index l = 0; l < result.rows(); ++l)
      result(l, t) = (targets_[t] - parts.dot(factor.col(l))) * factors_[t];
  }
  return result;
}

}  // namespace gramfit::detail
