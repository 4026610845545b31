// The terms of a fit, one at a time.
#include "results/covariance.hpp"
#include "results/predict.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

void require_features(const Fit& fit, Index count) {
  const std::vector<double>& centre = fit.predictor.effect_centre;
  if (fit.coef.rows() != count || (!centre.empty() && std::ssize(centre) != count) ||
      std::ssize(fit.intercept) != fit.coef.cols())
    refuse("the fit's coefficients do not suit its basis; use a fit as an estimator returned it");
}

// One term's raw columns at new rows.
struct TermRows {
  TermRows(const Fit& fit, const Features& all, Index term, const Data& x)
      : part(part_of(fit, all, term)),
        design(Source(x, "X"), all.only(part)),
        centre(VecD::Zero(design.m())) {
    if (!fit.predictor.effect_centre.empty())
      centre = map(fit.predictor.effect_centre).segment(part.span.first, design.m());
  }

  static Features::Part part_of(const Fit& fit, const Features& all, Index term) {
    const std::vector<Features::Part> parts = all.parts();
    require_features(fit, all.count());
    if (term < 0 || term >= std::ssize(parts))
      refuse("term is ", term, "; choose from 0 to ", std::ssize(parts) - 1);
    return parts[term];
  }

  /// The map from a block to (φ − centre)ᵀ·values.
  [[nodiscard]] BlockMultiplier times(const MatD& values, bool extended) const {
    return {design, values.cast<Dd>(),
            (-(centre.asDiagonal() * values).colwise().sum()).transpose().cast<Dd>(), extended};
  }

  Features::Part part;
  Design design;
  VecD centre;
};

// Whether a row has a part in one of the columns that the data leave open.
bool touches(const Design& design, const Block& block, Index i, const std::vector<bool>& open) {
  bool found = false;
  for_each_value(design, block, i,
                 [&](Index j, Dd value) { found = found || (open[j] && value.hi != 0); });
  return found;
}

}  // namespace
}  // namespace detail

using namespace detail;

std::vector<Summand> Fit::terms(std::vector<std::string> input_names) const {
  const Features features(predictor.layout);
  const Names names = features.input_names(std::move(input_names));
  std::vector<Summand> result;
  std::map<std::string, int> uses;
  for (const Features::Part& part : features.parts()) {
    const std::string label = part.label(names);
    const int number = ++uses[label];
    result.push_back({number > 1 ? join(label, " #", number) : label, part.span.first,
                      part.span.count, part.inputs(), part.penalties.first, part.penalties.count,
                      part.terms.size() == 1 && part.terms[0].term->is_smooth()});
  }
  return result;
}

std::vector<double> Fit::baseline() const {
  require_features(*this, coef.rows());
  std::vector<double> result = intercept;
  for (Index t = 0; t < coef.cols() && !predictor.effect_centre.empty(); ++t)
    result[t] += map(predictor.effect_centre).dot(map(coef).col(t));
  return result;
}

Matrix Fit::effect(Index term, const Data& x, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const TermRows rows(*this, Features(predictor.layout), term, x);
  const Design& design = rows.design;
  // Raw columns cancel in a fit that needed more than they could give in double.
  const bool extended = predictor.predictions.high.size() > 0;
  const BlockMultiplier multiplier =
      rows.times(map(coef).middleRows(rows.part.span.first, design.m()), extended);
  Matrix out(design.all().count, coef.cols());
  RowCheck check(predictor.drops_missing, design);
  Pass pass(design, design.all(), multiplier.cycles_per_row(), runtime);
  std::vector<BlockMultiplier::Scratch> scratch(pass.threads());
  pass.run([&](const Visit& at) {
    design.pack(at.rows, {}, extended, at.block);
    auto own = map(out).middleRows(at.rows.first, at.rows.count);
    own = values_of(multiplier(at.block, scratch[at.worker])).topRows(at.rows.count);
    check(at, own.data(), out.cols(), [&](Index i) { return own.row(i).allFinite(); });
  });
  check.finish();
  return out;
}

Matrix GaussianFit::effect_std(Index term, const Data& x, const Options& options) const {
  Runtime runtime = runtime_for(*this, options);
  const TermRows rows(*this, Features(predictor.layout), term, x);
  const Design& design = rows.design;
  const Span span = rows.part.span;
  const CovarianceRoot factor(*this, runtime);
  const OwnVariance own_variance(*this, design, span.first, predictor.effect_centre);
  std::vector<bool> open(span.count);
  for (const Index j : report.dependent) {
    if (j >= span.first && j < span.first + span.count) open[j - span.first] = true;
  }
  Matrix out(design.all().count, coef.cols());
  RowCheck check(predictor.drops_missing, design);
  for (Index t = 0; t < coef.cols(); ++t) {
    std::vector<bool> unknown(span.count);
    for (Index j = 0; j < span.count; ++j) unknown[j] = factor.unknown(span.first + j, t);
    const BlockMultiplier multiplier = rows.times(factor.rows(span.first, span.count, t), false);
    Pass pass(design, design.all(), multiplier.cycles_per_row(), runtime);
    std::vector<BlockMultiplier::Scratch> scratch(pass.threads());
    pass.run([&](const Visit& at) {
      design.pack(at.rows, {}, false, at.block);
      const auto along = values_of(multiplier(at.block, scratch[at.worker]));
      auto own = map(out).middleRows(at.rows.first, at.rows.count);
      for (Index i = 0; i < at.rows.count; ++i) {
        own(i, t) = touches(design, at.block, i, open) ? kInfinity
                    : covariance->unknown && touches(design, at.block, i, unknown)
                        ? kNaN
                        : safe_norm(along.row(i));
      }
      if (t + 1 < coef.cols()) return;
      MatD widened = own;
      own_variance.add(at.block, widened);
      for (Index piece = 0; piece < std::ssize(rows.part.terms); ++piece) {
        if (!rows.part.terms[piece].allows_unseen()) continue;
        add_unseen_variance(*this, rows.part.wholes[piece],
                            design.unseen_squares(piece, at.rows, at.block), widened);
      }
      own = widened;
      check(at, own.data(), out.cols(),
            [&](Index i) { return is_finite_row(design, at.block, i); });
    });
  }
  check.finish();
  return out;
}

}  // namespace gramfit
