// How well a fit predicts some rows.
#include "results/response.hpp"

namespace gramfit {

using namespace detail;

namespace {

// Calls visit(row, values) for each row, which must be finite unless the fit drops such rows.
template <class Visitor>
void for_each_row(const Fit& fit, const Source& source, Runtime& runtime, Visitor visit) {
  MatD block(blocking::kRows, source.cols());
  for (Index first = 0; first < source.rows(); first += blocking::kRows) {
    runtime.poll();
    const Rows rows = Rows{0, source.rows()}.slice(first, blocking::kRows);
    source.load(rows, 0, nullptr, {block.data(), nullptr, block.rows(), rows.count, block.cols()});
    for (Index i = 0; i < rows.count; ++i) {
      if (!block.row(i).allFinite() && !(fit.predictor.drops_missing && block.row(i).hasNaN()))
        source.require_finite(rows[i]);
      visit(rows[i], block.row(i));
    }
  }
}

// Replaces the means by what the targets, as the family codes them, have beyond those.
void subtract_from_observed(const Fit& fit, const Data& y, const Options& options, Matrix& means,
                            Runtime& runtime) {
  VecD present = VecD::Ones(means.rows());
  if (fit.predictor.drops_missing) {
    for_each_row(fit, Source(y, "y"), runtime, [&](Index row, const auto& values) {
      if (values.hasNaN() || std::isnan(means(row))) present[row] = 0;
    });
  }
  const Observations observations = observations_for(fit, y, present, options, runtime);
  Observed seen{};
  for (Index first = 0; first < means.rows(); first += blocking::kRows) {
    const Rows rows = Rows{0, means.rows()}.slice(first, blocking::kRows);
    observations.load(rows, seen);
    for (Index i = 0; i < rows.count; ++i)
      means(rows[i]) = seen.weights[i] != 0 ? seen.y[i] - means(rows[i]) : kNaN;
  }
}

double deviance_explained(const Fit& fit, const Data& x, const Data& y, const VecD& weights,
                          const Options& options, Runtime& runtime) {
  const Observations observations = observations_for(fit, y, weights, options, runtime);
  const Matrix links = linear_predictor(fit, x, options);
  double deviance = 0;
  Observed seen{};
  Observed::Values link{};
  for (Index first = 0; first < links.rows(); first += blocking::kRows) {
    const Rows rows = Rows{0, links.rows()}.slice(first, blocking::kRows);
    observations.load(rows, seen);
    seen.offset.fill(0);  // The links have it already.
    std::copy_n(links.data() + first, rows.count, link.begin());
    deviance += kernels().families.deviances(seen.at(link.data()), link.data());
  }
  const double total = observations.null_fit(true, runtime).deviance;
  return total > 0 ? 1 - deviance / total : kNaN;
}

}  // namespace

Matrix Fit::residuals(const Data& x, const Data& y, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const Source targets(y, "y");
  require_same_rows(Source(x, "X"), predictor.response ? targets.as_codes() : targets, {});
  if (targets.cols() != coef.cols())
    refuse("y has ", targets.cols(), " targets and the fit has ", coef.cols(), "; pass the same");
  Matrix out = predict_with_effects(x, options.inference.absorb, options);
  if (predictor.response) {
    subtract_from_observed(*this, y, options, out, runtime);
    return out;
  }
  for_each_row(*this, targets, runtime, [&](Index row, const auto& values) {
    map(out).row(row) = values - map(out).row(row);
  });
  return out;
}

std::vector<double> Fit::score(const Data& x, const Data& y, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  Matrix left = residuals(x, y, options);
  VecD weights = VecD::Ones(left.rows());
  if (options.weights) {
    const Source given(*options.weights, "weights");
    require_same_rows(Source(x, "X"), {}, given);
    for_each_row(*this, given, runtime, [&](Index row, const auto& values) {
      if (values[0] < 0)
        refuse("weights has ", values[0], " at row ", row, "; a weight must not be negative");
      weights[row] = std::isnan(values[0]) ? 0.0 : values[0];
    });
  }
  for (Index row = 0; row < left.rows(); ++row) {
    if (predictor.drops_missing && map(left).row(row).hasNaN()) weights[row] = 0;
    if (weights[row] == 0) map(left).row(row).setZero();
  }
  if (weights.isZero(0)) refuse("no row is left to score; give some without gaps, and with weight");
  if (predictor.response) return {deviance_explained(*this, x, y, weights, options, runtime)};
  const VecD shares = weights / weights.sum();
  const Source targets(y, "y");
  std::vector<double> result;
  VecD values(left.rows());
  Index heaviest = 0;
  shares.maxCoeff(&heaviest);
  for (Index t = 0; t < left.cols(); ++t) {
    const double shift = targets.at(heaviest, t).hi;
    targets.load({0, left.rows()}, t, &shift, {values.data(), nullptr, 0, left.rows(), 1});
    values = (shares.array() > 0).select(values, 0.0);
    values.array() -= shares.dot(values);
    const double total = safe_norm(shares.cwiseSqrt().cwiseProduct(values));
    const double rest = safe_norm(shares.cwiseSqrt().cwiseProduct(map(left).col(t)));
    result.push_back(total > 0 ? 1 - std::pow(rest / total, 2) : kNaN);
  }
  return result;
}

}  // namespace gramfit
