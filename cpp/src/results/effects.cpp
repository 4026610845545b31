// The terms of a fit, one at a time.
#include "gram/accumulate.hpp"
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
  TermRows(const Fit& fit, const Features& all, Index term, const Data& x, const Data* over)
      : part(part_of(fit, all, term)),
        design(Source(x, "X"), all.only(part)),
        centre(VecD::Zero(design.m())) {
    if (over != nullptr) {
      Runtime runtime = runtime_for(fit, {});
      const Design given(Source(*over, "X"), all.only(part));
      const auto sums = accumulate<double>(given, given.all(), runtime);
      centre = sums.mean.head(design.m()).template cast<double>();
    } else if (!fit.predictor.effect_centre.empty()) {
      centre = map(fit.predictor.effect_centre).segment(part.span.first, design.m());
    }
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

std::vector<Leaf> leaves_of(const Fit& fit, Index term) {
  std::vector<Leaf> found;
  for (const BoundTerm& whole :
       TermRows::part_of(fit, Features(fit.predictor.layout), term).terms) {
    for (const BoundTerm* leaf : whole.leaves())
      found.push_back({basis_of(leaf->term), leaf->inputs, leaf->term->learns() == Learns::levels});
  }
  return found;
}

Matrix positions_among(const Data& x, Index column, std::vector<Level> levels) {
  const Source source(x, "X");
  if (column < 0 || column >= source.cols())
    refuse("X has ", source.cols(), " columns and lacks column ", column,
           "; pass all that were fitted");
  const Levels known(std::move(levels));
  const LevelReader reader(source, column, {&known, false});
  Matrix out(source.rows(), 1);
  for (Index first = 0; first < out.rows(); first += blocking::kRows) {
    const Rows rows = Rows{0, out.rows()}.slice(first, blocking::kRows);
    reader.load(rows, {out.data() + first, nullptr, 0, rows.count, 1});
  }
  return out;
}

Matrix effect_about(const Fit& fit, Index term, const Data& x, const Data* over,
                    const Options& options) {
  Runtime runtime = runtime_for(fit, options);
  const TermRows rows(fit, Features(fit.predictor.layout), term, x, over);
  const Design& design = rows.design;
  // Raw columns cancel in a fit that needed more than they could give in double.
  const bool extended = fit.predictor.predictions.high.size() > 0;
  // A coefficient is NaN where separation left it open, which matters only to rows that need it.
  const MatD coef = map(fit.coef).middleRows(rows.part.span.first, design.m());
  std::vector<bool> open(design.m());
  for (Index j = 0; j < design.m(); ++j) open[j] = coef.row(j).hasNaN();
  const bool has_open = coef.hasNaN();
  const BlockMultiplier multiplier = rows.times(coef.array().isNaN().select(0.0, coef), extended);
  Matrix out(design.all().count, fit.coef.cols());
  RowCheck check(fit.predictor.drops_missing, design);
  Pass pass(design, design.all(), multiplier.cycles_per_row(), runtime);
  std::vector<BlockMultiplier::Scratch> scratch(pass.threads());
  pass.run([&](const Visit& at) {
    design.pack(at.rows, {}, extended, at.block);
    auto own = map(out).middleRows(at.rows.first, at.rows.count);
    own = values_of(multiplier(at.block, scratch[at.worker])).topRows(at.rows.count);
    check(at, own.data(), out.cols(), [&](Index i) { return own.row(i).allFinite(); });
    for (Index i = 0; i < at.rows.count && has_open; ++i) {
      if (touches(design, at.block, i, open)) own.row(i).setConstant(kNaN);
    }
  });
  check.finish();
  return out;
}

Matrix effect_std_about(const GaussianFit& fit, Index term, const Data& x, const Data* over,
                        const Options& options) {
  Runtime runtime = runtime_for(fit, options);
  const TermRows rows(fit, Features(fit.predictor.layout), term, x, over);
  const Design& design = rows.design;
  const Span span = rows.part.span;
  const CovarianceRoot factor(fit, runtime);
  const OwnVariance own_variance(fit, design, span.first, fit.predictor.effect_centre);
  std::vector<bool> open(span.count);
  for (const Index j : fit.report.dependent) {
    if (j >= span.first && j < span.first + span.count) open[j - span.first] = true;
  }
  Matrix out(design.all().count, fit.coef.cols());
  RowCheck check(fit.predictor.drops_missing, design);
  for (Index t = 0; t < fit.coef.cols(); ++t) {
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
                    : fit.covariance->unknown && touches(design, at.block, i, unknown)
                        ? kNaN
                        : safe_norm(along.row(i));
      }
      if (t + 1 < fit.coef.cols()) return;
      MatD widened = own;
      own_variance.add(at.block, widened);
      for (Index piece = 0; piece < std::ssize(rows.part.terms); ++piece) {
        if (!rows.part.terms[piece].allows_unseen()) continue;
        add_unseen_variance(fit, rows.part.wholes[piece],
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
  const auto centre = map(predictor.effect_centre);
  for (Index t = 0; t < coef.cols() && centre.size() > 0; ++t)
    result[t] += centre.dot(VecD((centre.array() != 0).select(map(coef).col(t), 0.0)));
  return result;
}

Matrix Fit::effect(Index term, const Data& x, const Options& options) const {
  return effect_about(*this, term, x, nullptr, options);
}

Matrix GaussianFit::effect_std(Index term, const Data& x, const Options& options) const {
  return effect_std_about(*this, term, x, nullptr, options);
}

}  // namespace gramfit
