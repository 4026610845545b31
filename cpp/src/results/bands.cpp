// The standard deviation of the fitted curve at new rows, from the root of the covariance and about
// the mean of φ.
#include "design/pass.hpp"
#include "results/covariance.hpp"
#include "results/predict.hpp"

namespace gramfit {
namespace detail {
namespace {

// 1/√weight for each new row. It is empty if the band has no use for weights.
VecD noise_shares(const Fit& fit, const Design& design, Band band, const Options& options) {
  if (!options.weights || band == Band::curve) return {};
  const Source weights(*options.weights, "weights");
  if (weights.rows() != design.all().count || weights.cols() != 1)
    refuse("weights has shape (", weights.rows(), ", ", weights.cols(), ") for ",
           design.all().count, " rows; give one for each row");
  weights.require_numbers();
  VecD shares(weights.rows());
  weights.load(design.all(), 0, nullptr, {shares.data(), nullptr, 0, shares.size(), 1});
  for (Index i = 0; i < shares.size(); ++i) {
    if (!(shares[i] >= 0 && shares[i] < kInfinity) &&
        !(std::isnan(shares[i]) && fit.predictor.drops_missing))
      refuse("weights has ", shares[i], " at row ", i, "; each must be finite, and not negative");
  }
  return shares.cwiseSqrt().cwiseInverse();
}

auto top_rows(const Columns& values, Index rows) {
  return Eigen::Map<const MatD, 0, Eigen::OuterStride<>>(values.hi, rows, values.cols,
                                                         Eigen::OuterStride<>(values.stride));
}

// The null space is known only to within its tolerance, which counts for more in a row far from the
// data.
void mark_undetermined(const NullDirections& stored, const Columns& along_null,
                       const VecD& leverage_root, MatD& deviations) {
  for (Index i = 0; i < deviations.rows(); ++i) {
    const double distance = std::max(1.0, leverage_root[i]);
    Index first = 0;
    while (first < along_null.cols &&
           std::abs(columns(along_null, first).hi[i]) <= distance * stored.tolerance[first])
      ++first;
    for (Index t = 0; t < std::ssize(stored.count); ++t) {
      if (first < std::min(stored.count[t], along_null.cols)) deviations(i, t) = kInfinity;
    }
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

Matrix GaussianFit::predict_std(const Data& x, Band band, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const CovarianceRoot factor(*this, runtime);
  if (!absorbed.empty() || !absorbed_slopes.empty()) {
    refuse(
        "bands need the uncertainty of the absorbed effects, which is not kept; put the factor in "
        "the basis as a Categorical, or use a term's effect_std");
  }
  if (predictor.response && band == Band::observation)
    refuse("an observation of a generalized linear model has no normal band; use mean_interval");
  const Design design = factor.wide() ? design_for(*this, x).densified() : design_for(*this, x);
  const Standardisation standard = about_centre(*this, design);
  const bool extended = covariance->along_root.low.size() > 0;
  const BlockMultiplier along_root =
      multiplier_of(*this, design, root_functions(*this, factor), extended);
  std::optional<BlockMultiplier> along_null;
  if (const std::optional<NullDirections>& null = covariance->null) {
    along_null.emplace(multiplier_of(
        *this, design, values_of(*this, null->along, std::ssize(null->tolerance)), extended));
  }

  std::optional<BlockMultiplier> along_unknown;
  if (const auto& unknown = covariance->unknown; unknown && unknown->along.high.size() > 0) {
    along_unknown.emplace(multiplier_of(
        *this, design, values_of(*this, unknown->along, unknown->along.high.cols()), extended));
  }
  const VecD noise_share = noise_shares(*this, design, band, options);

  Matrix out(design.all().count, coef.cols());
  Pass pass(design, design.all(),
            along_root.cycles_per_row() +
                4 * static_cast<double>(factor.root().cols() + (factor.wide() ? design.m() : 0)),
            runtime);
  std::vector<BlockMultiplier::Scratch> scratch(pass.threads());
  Indices open_terms = first_indices(std::ssize(design.features().terms()));
  std::erase_if(open_terms, [&](Index t) { return !design.features().terms()[t].allows_unseen(); });
  const OwnVariance own(*this, design, 0, predictor.centre);
  RowCheck check(predictor.drops_missing, design);
  pass.run([&](const Visit& at) {
    design.pack(at.rows, standard, extended, at.block);
    const auto along = top_rows(along_root(at.block, scratch[at.worker]), at.rows.count);
    MatD spread = factor.norms(along);
    Eigen::Array<bool, Eigen::Dynamic, 1> fine(at.rows.count);
    for (Index i = 0; i < fine.size(); ++i) {
      fine[i] = map(noise_var).allFinite() ? spread.row(i).allFinite() : along.row(i).allFinite();
      if (along.cols() == 0) fine[i] = is_finite_row(design, at.block, i);
    }
    own.add(at.block, spread);
    if (factor.wide()) {
      const auto rows = at.block.values().topLeftCorner(at.rows.count, design.m());
      factor.add_unspanned(rows.rowwise() - map(covariance->mean_offset).transpose(), spread);
    } else if (along_null) {
      const Index r = covariance->whitened;
      const VecD leverage_root =
          (along.leftCols(r) * factor.lengths().head(r).asDiagonal()).rowwise().norm();
      mark_undetermined(*covariance->null, (*along_null)(at.block, scratch[at.worker]),
                        leverage_root, spread);
    }
    for (const Index term : open_terms)
      add_unseen_variance(*this, term, design.unseen_squares(term, at.rows, at.block), spread);
    for (Index t = 0; t < coef.cols(); ++t) {
      const double noise = std::sqrt(noise_var[t]);
      double rest =
          hypotenuse(factor.mean_deviation(t), band == Band::observation ? noise : 0 * noise);
      for (Index i = 0; i < spread.rows(); ++i) {
        if (noise_share.size() > 0)
          rest = hypotenuse(factor.mean_deviation(t), noise * noise_share[at.rows[i]]);
        out(at.rows.first + i, t) =
            spread(i, t) == kInfinity ? kInfinity : hypotenuse(spread(i, t), rest);
      }
    }
    if (along_unknown) {
      const auto parts = top_rows((*along_unknown)(at.block, scratch[at.worker]), at.rows.count);
      for (Index i = 0; i < parts.rows(); ++i) {
        if (parts.row(i).squaredNorm() * covariance->total_weight > kNoPart)
          map(out).row(at.rows[i]).setConstant(kNaN);
      }
    }
    check(at, &out(at.rows.first, 0), out.cols(), [&](Index i) { return fine[i]; });
  });
  check.finish();
  return out;
}

}  // namespace gramfit
