#include "results/predict.hpp"

#include <array>

#include "algebra/multiply.hpp"
#include "data/keys.hpp"
#include "design/model_frame.hpp"
#include "design/pass.hpp"
#include "results/response.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// x·0 is zero unless x is not finite, and sums of zeros vectorise.
bool all_finite(const double* values, Index count) {
  return (Eigen::Map<const VecD>(values, count) * 0.0).sum() == 0;
}

}  // namespace

const Covariance& require_covariance(const GaussianFit& fit) {
  if (fit.covariance) return *fit.covariance;
  refuse(
      fit.predictor.response
          ? "the fit has no standard errors, tests or bands, since it has bounds or a penalty on "
            "absolute values, or was found by iteration; fit without those, or bootstrap the rows"
          : "a fit with bounds has no standard errors, tests or bands, since a coefficient that "
            "can "
            "rest on a bound has no normal distribution; fit without bounds, or bootstrap the "
            "rows");
}

Design design_for(const Fit& fit, const Data& x) {
  Design design(Source(x, "X"), Features(fit.predictor.layout));
  if (fit.coef.rows() != design.m() || std::ssize(fit.predictor.centre) != design.m() ||
      std::ssize(fit.predictor.mean_response) != fit.coef.cols() || fit.coef.cols() == 0) {
    refuse("the fit has ", fit.coef.rows(), " x ", fit.coef.cols(), " coefficients for ",
           design.m(), " features; use a fit as an estimator returned it");
  }
  return design;
}

Standardisation about_centre(const Fit& fit, const Design& design) {
  return {design.shift_near(map(fit.predictor.centre)), {}};
}

BlockMultiplier multiplier_of(const Fit& fit, const Design& design, const MatDd& values,
                              bool extended) {
  return multiplier_of(VecD(map(fit.predictor.centre)), design, values, extended);
}

BlockMultiplier multiplier_of(const VecD& centre, const Design& design, const MatDd& values,
                              bool extended) {
  VecDd offset = values.bottomRows(1).transpose();
  for (const auto& [span, exact] : design.unshifted()) {
    for (Index c = 0; c < values.cols(); ++c) {
      for (Index j = span.first; j < span.first + span.count; ++j)
        offset[c] -= values(j, c) * centre[j];
    }
  }
  return {design, values.topRows(design.m()), offset, extended};
}

MatDd values_of(const Fit& fit, const RowFunctions& functions, Index count) {
  const auto suits = [&](const Matrix& part) {
    return part.rows() == fit.coef.rows() + 1 && part.cols() == count;
  };
  if (!suits(functions.high) || (functions.low.size() > 0 && !suits(functions.low))) {
    refuse("the fit's inner state does not suit its ", fit.coef.rows(),
           " coefficients; use a fit as an estimator returned it");
  }
  return from_parts(map(functions.high), map(functions.low));
}

void add_unseen_variance(const GaussianFit& fit, Index term, const VecD& squares,
                         MatD& deviations) {
  const Matrix& prior = fit.covariance->unseen_deviation;
  const bool proper = term < prior.rows() && prior.cols() == deviations.cols();
  for (Index i = 0; i < squares.size(); ++i) {
    for (Index t = 0; t < deviations.cols() && squares[i] > 0; ++t) {
      deviations(i, t) = std::hypot(deviations(i, t),
                                    std::sqrt(squares[i]) * (proper ? prior(term, t) : kInfinity));
    }
  }
}

OwnVariance::OwnVariance(const GaussianFit& fit, const Design& design, Index first,
                         const std::vector<double>& centre)
    : own_(fit.covariance->levels.value_or(LevelVariance()).deviation),
      design_(design),
      first_(first),
      centre_(VecD::Zero(design.m())),
      at_centre_(own_.cols()) {
  if (!centre.empty()) centre_ = map(centre).segment(first, design.m());
  for (Index t = 0; t < own_.cols(); ++t)
    at_centre_[t] = map(own_).col(t).segment(first, design.m()).cwiseProduct(centre_).squaredNorm();
}

// Only a banded term is ever eliminated, and a row has one value in it.
void OwnVariance::add(const Block& block, MatD& deviations) const {
  for (Index t = 0; t < own_.cols(); ++t) {
    for (Index i = 0; i < deviations.rows(); ++i) {
      double variance = at_centre_[t];
      for (Index b = 0; b < design_.band_count(); ++b) {
        const BandedRows& band = block.bands[b];
        const Index j = design_.band(b).span.first + band.first[i];
        const double own = own_(first_ + j, t);
        const double value = own * band.hi[i * band.stride];
        variance += value * (value - 2 * own * centre_[j]);
      }
      deviations(i, t) = std::hypot(deviations(i, t), std::sqrt(std::max(variance, 0.0)));
    }
  }
}

RowCheck::RowCheck(bool drops_missing, const Design& design) : design_(design) {
  // A term with no column has no NaN by which to show an unseen level.
  for (const BoundTerm& bound : design.features().terms()) {
    if (bound.span.count == 0) bound.require_seen(design.x(), design.all());
  }
  if (!drops_missing) return;
  gaps_.watch(design.x(), design.features().columns_read());
}

void RowCheck::operator()(const Visit& at, double* results, Index count,
                          const std::function<bool(Index)>& is_fine) {
  std::array<std::uint8_t, blocking::kRows> present{};
  gaps_.mark(at.rows, present.data(), at.block.term_storage);
  for (Index i = 0; i < at.rows.count; ++i) {
    if (present[i] == 0) {
      std::fill_n(results + i * count, count, kNaN);
    } else if (!is_fine(i)) {
      const std::lock_guard lock(mutex_);
      first_bad_ = std::min(first_bad_.value_or(at.rows[i]), at.rows[i]);
      return;
    }
  }
}

void RowCheck::finish() const {
  if (!first_bad_) return;
  const Rows row{*first_bad_, 1};
  Block block;
  design_.pack_valid(row, false, block);
  refuse("the result for row ", row.first, " of X overflows; rescale X");
}

MatDd prediction_functions(const Fit& fit) {
  if (fit.predictor.predictions.high.size() > 0)
    return values_of(fit, fit.predictor.predictions, fit.coef.cols());
  MatDd values(fit.coef.rows() + 1, fit.coef.cols());
  values << map(fit.coef).cast<Dd>(), map(fit.predictor.mean_response).transpose().cast<Dd>();
  return values;
}

namespace {

// Unless `low` is null, the predictions are in double-double and it gets their low parts.
void predict_rows(const Fit& fit, const Data& x, std::span<double> out, Matrix* low,
                  const Options& options) {
  Runtime runtime = runtime_for(fit, options);
  const Design design = design_for(fit, x);
  const Predictor& predictor = fit.predictor;
  const Matrix& coef = fit.coef;
  const Index m = coef.rows();
  const Index k = coef.cols();
  require_size(out.size(), design.all().count, k);
  const Standardisation standard = about_centre(fit, design);
  const bool stored = predictor.predictions.high.size() > 0;
  const bool extended = low != nullptr || predictor.predictions.low.size() > 0;
  std::optional<BlockMultiplier> multiplier;
  if (stored || extended || k > 1 || m < kernels().lanes ||
      !design.in_place(design.all(), standard))
    multiplier.emplace(multiplier_of(fit, design, prediction_functions(fit), extended));

  RowCheck check(predictor.drops_missing, design);
  Pass pass(design, design.all(), multiplier ? multiplier->cycles_per_row() : cells(m + 2, 9) / 8,
            runtime);
  std::vector<BlockMultiplier::Scratch> scratch(pass.threads());
  pass.run([&](const Visit& at) {
    double* to = out.data() + at.rows.first * k;
    if (multiplier) {
      design.pack(at.rows, standard, extended, at.block);
      const Columns fitted = (*multiplier)(at.block, scratch[at.worker],
                                           k > 2 ? design.ahead(at.next, at.block) : Ahead());
      for (Index t = 0; t < k && low != nullptr; ++t)
        map(*low).col(t).segment(at.rows.first, at.rows.count) =
            Eigen::Map<VecD>(columns(fitted, t).lo, at.rows.count);
      if (k == 1) {
        std::copy_n(fitted.hi, at.rows.count, to);
      } else {
        kernels().pack.to_columns({reinterpret_cast<const char*>(fitted.hi), k, at.rows.count,
                                   8 * fitted.stride, 8, false},
                                  nullptr, to, k);
      }
    } else {
      kernels().vectors.row_dots(design.in_place(at.rows, standard).value(),
                                 predictor.centre.data(), coef.data(), predictor.mean_response[0],
                                 to);
    }
    if (check.drops() || !all_finite(to, at.rows.count * k))
      check(at, to, k, [&](Index i) { return all_finite(to + i * k, k); });
  });
  check.finish();
}

// Returns each row's level, if the factor's levels are not all linked with the others'.
Indices add_effects(const Fit& fit, const AbsorbedFactor& factor, const Source& keys, Matrix& out,
                    Matrix& low) {
  const Levels levels(factor.levels);
  const bool apart = factor.components.size() > 0;
  Indices found;
  if (factor.effects.rows() != levels.size() || factor.effects.cols() != out.cols() ||
      (apart && (factor.components.rows() != levels.size() ||
                 factor.components.cols() != std::ssize(fit.absorbed))) ||
      (factor.effects_low.size() > 0 && factor.effects_low.size() != factor.effects.size()))
    refuse("the fit's effects do not suit their levels; use a fit as an estimator returned it");
  const KnownKeys known(keys, levels, fit.predictor.drops_missing);
  std::array<Index, blocking::kRows> places{};
  for (Index first = 0; first < out.rows(); first += blocking::kRows) {
    const Rows rows = Rows{0, out.rows()}.slice(first, blocking::kRows);
    // A row that was dropped may have a level that no other has.
    known.find(rows, places.data(), [&](Index i) { return std::isnan(out(first + i, 0)); });
    if (apart) found.insert(found.end(), places.begin(), places.begin() + rows.count);
    for (Index i = 0; i < rows.count; ++i) {
      for (Index t = 0; t < out.cols(); ++t) {
        const Index level = places[i];
        double& value = out(first + i, t);
        if (level < 0 || low.size() == 0 || factor.effects_low.size() == 0) {
          value += level >= 0 ? factor.effects(level, t) : kNaN;
          continue;
        }
        const Dd sum =
            Dd(value, low(first + i, t)) +
            Dd(factor.effects(level, t), factor.effects_low.data()[level * out.cols() + t]);
        value = sum.hi;
        low(first + i, t) = sum.lo;
      }
    }
  }
  return found;
}

// A constant can move between two factors' effects within each set of linked levels. So the data
// say nothing of the sum of two effects from different sets.
void mark_unlinked(const Fit& fit, const std::vector<Indices>& levels, Matrix& out) {
  for (Index f = 0; f < std::ssize(levels); ++f) {
    for (Index g = 0; g < f && !levels[f].empty(); ++g) {
      for (Index i = 0; i < std::ssize(levels[g]); ++i) {
        if (levels[f][i] >= 0 && levels[g][i] >= 0 &&
            fit.absorbed[f].components(levels[f][i], g) !=
                fit.absorbed[g].components(levels[g][i], f))
          map(out).row(i).setConstant(kNaN);
      }
    }
  }
}

}  // namespace

Fit with_coefficients(const Fit& fit, Matrix coef, std::vector<double> intercept) {
  Fit changed;
  changed.predictor = fit.predictor;
  changed.predictor.layout.origin.clear();
  changed.predictor.predictions = {};
  changed.predictor.centre.assign(coef.rows(), 0.0);
  changed.predictor.mean_response = changed.intercept = std::move(intercept);
  changed.coef = std::move(coef);
  return changed;
}

FactorKeys absorbed_keys(const Fit& fit, const std::vector<Data>& factors,
                         const std::vector<Slopes>& slopes, const Data& x, Runtime& runtime) {
  if (slopes.size() != fit.absorbed_slopes.size())
    refuse("the fit absorbed ", fit.absorbed_slopes.size(), " sets of slopes and is given ",
           slopes.size(), "; pass the key and the inputs of each");
  if (factors.size() != fit.absorbed.size())
    refuse("the fit absorbed ", fit.absorbed.size(), " factors and is given ", factors.size(),
           "; pass each row's level of each as absorb");
  return {factors, slopes, rows_in(x), runtime};
}

Matrix linear_values(const Fit& fit, const Data& x, const std::vector<Data>& factors,
                     const Options& options) {
  Runtime runtime = runtime_for(fit, options);
  const FactorKeys keys = absorbed_keys(fit, factors, options.inference.slopes, x, runtime);
  // Effects that took nearly all of a column cancel against its part in the prediction.
  const auto has_low = [](const auto& each) { return each.effects_low.size() > 0; };
  const bool cancels = std::ranges::any_of(fit.absorbed, has_low) ||
                       std::ranges::any_of(fit.absorbed_slopes, has_low);
  Matrix out(rows_in(x), fit.coef.cols());
  Matrix low(cancels ? out.rows() : 0, out.cols());
  predict_rows(fit, x, {out.data(), out.size()}, cancels ? &low : nullptr, options);
  for (std::size_t s = 0; s < fit.absorbed_slopes.size(); ++s)
    add_slopes(fit.absorbed_slopes[s], keys.of_slopes[s], keys.inputs[s],
               fit.predictor.drops_missing, out, low);
  std::vector<Indices> levels(fit.absorbed.size());
  for (std::size_t f = 0; f < fit.absorbed.size(); ++f)
    levels[f] = add_effects(fit, fit.absorbed[f], keys.intercepts[f], out, low);
  mark_unlinked(fit, levels, out);
  return out;
}

}  // namespace detail

using namespace detail;

void Fit::predict_into(const Data& x, std::span<double> out, const Options& options) const {
  predict_rows(*this, x, out, nullptr, options);
  if (!predictor.response) return add_offset(predictor, options, coef.cols(), out);
  complete_link(*this, x, nullptr, options, out);
  to_means(*this, out);
}

Matrix Fit::predict_with_effects(const Data& x, const std::vector<Data>& factors,
                                 const Options& options) const {
  Matrix out = linear_values(*this, x, factors, options);
  if (!predictor.response) {
    add_offset(predictor, options, out.cols(), {out.data(), out.size()});
    return out;
  }
  complete_link(*this, x, &factors, options, {out.data(), out.size()});
  to_means(*this, {out.data(), out.size()});
  return out;
}

Matrix Fit::predict(const Data& x, const Options& options) const {
  Matrix out(rows_in(x), coef.cols());
  predict_into(x, {out.data(), out.size()}, options);
  return out;
}

std::vector<std::string> Fit::feature_names(std::vector<std::string> input_names) const {
  return Features(predictor.layout).names(std::move(input_names));
}

Matrix Basis::operator()(const Data& x, const std::function<bool()>& cancel) const {
  Runtime runtime(1, &cancel);
  const ModelFrame frame(x, nullptr, *this, {}, runtime);
  frame.require_rows();
  const Design design = frame.design(runtime).densified();
  Matrix phi(design.all().count, design.m());
  Pass::in_order(design, design.all(), runtime).run([&](const Visit& at) {
    design.pack_valid(at.rows, false, at.block);
    map(phi).middleRows(at.rows.first, at.rows.count) =
        at.block.values().topLeftCorner(at.rows.count, design.m());
  });
  return phi;
}

}  // namespace gramfit
