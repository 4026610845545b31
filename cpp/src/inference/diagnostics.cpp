// How far each row of a least-squares fit stands out.
#include "basis/placement.hpp"
#include "data/keys.hpp"
#include "design/model_frame.hpp"
#include "inference/whitened_rows.hpp"

namespace gramfit {

using namespace detail;

Diagnostics LeastSquaresFit::diagnostics(const Data& x, const Data& y,
                                         const Options& options) const {
  require_covariance(*this);
  if (predictor.adds_offset)
    refuse("the fit's formula had an offset; ask for diagnostics in Python");
  Runtime runtime = runtime_for(*this, options);
  const FactorKeys factors =
      absorbed_keys(*this, options.inference.absorb, options.inference.slopes, x, runtime);
  const Options reading{.weights = options.weights,
                        .missing = predictor.drops_missing ? Missing::drop : Missing::raise};
  Watch watch{std::nullopt,
              key_columns(options.inference.clusters, "the clusters", rows_in(x), runtime)};
  std::ranges::copy(factors.all(), std::back_inserter(watch.keys));
  const ModelFrame frame(x, &y, basis(), reading, runtime, watch, &names_of(predictor.layout));
  frame.require_rows();
  Design design = frame.design(design_for(*this, x).features());
  if (design.k() != coef.cols())
    refuse("y has ", design.k(), " targets and the fit has ", coef.cols(),
           "; pass those that were fitted");
  const Factors codes(factors, design.weights(), runtime);
  if (absorbed.size() > 1 || (!factors.empty() && !codes.has_leverages()))
    refuse("diagnostics need leverages, which are not known with ", absorbed.size(),
           " absorbed factors, or slopes of another; absorb one, and put the others in the basis");
  std::optional<Absorbed> effects;
  if (!factors.empty()) design = effects.emplace(design, codes, 1, runtime).rest();

  const WhitenedRows whitened(*this, design, effects ? &*effects : nullptr, 0,
                              has_small_residuals(r2), runtime);
  const Matrix blank(design.all().count, design.k(), kNaN);
  Diagnostics result{blank, blank, blank};
  const double parameters =
      static_cast<double>(report.rank + (predictor.has_intercept ? 1 : 0)) + absorbed_df;
  double present = 0;
  double trace = 0;
  Block plain;
  WhitenedRows::Scratch scratch;
  Pass::in_order(design, design.all(), runtime).run([&](const Visit& at) {
    const Rows rows = at.rows;
    Block& block = at.block;
    design.pack_valid(rows, false, plain);
    const WhitenedRows::Values values = whitened(rows, block, scratch);
    const MatD leverages = whitened.leverages(rows, block, values, scratch);
    for (Index i = 0; i < rows.count; ++i) {
      if (block.root_weights().hi[i] == 0) continue;
      present += 1;
      trace += leverages(i, 0);
      for (Index t = 0; t < design.k(); ++t) {
        const double h = result.leverage(rows[i], t) = leverages(i, 0);
        const double rest = leverages(i, 1);
        if (rest == 0) continue;
        const double standard =
            columns(values.residuals, t).hi[i] * whitened.unit[t] / std::sqrt(noise_var[t] * rest);
        result.studentized(rows[i], t) =
            standard * std::sqrt((df_resid - 1) / (df_resid - standard * standard));
        result.cooks_distance(rows[i], t) = standard * standard * h / rest / parameters;
      }
    }
  });
  // The leverages of all the rows that were fitted, at their weights, add up to the parameters.
  if (present >= count &&
      !(std::abs(trace - parameters) <= (1e-6 + report.derived_error) * parameters))
    refuse(
        "these ", present, " rows and their weights are not those of the fit, which has ", count,
        "; pass the same weights, and give rows that were dropped for their cluster a weight of 0");
  return result;
}

}  // namespace gramfit
