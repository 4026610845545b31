// Predictions for rows that each have a fit of their own.
#include <gramfit/many.hpp>

#include "data/keys.hpp"
#include "results/response.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// A fit that lacks a category's dropped level cannot predict for it. Such a row is 0 throughout the
// term.
void mark_dropped_levels(const ManyFits& fits, Index fit, const Design& design, const Block& block,
                         Index i, VecDd& sums) {
  const Index m = design.m();
  const Index first = fit * sums.size() * m;
  for (auto at = std::ranges::lower_bound(fits.references, first);
       at != fits.references.end() && *at >= first && *at < first + sums.size() * m; ++at) {
    for (const BoundTerm& bound : design.features().terms()) {
      const auto within = [&](Index j) {
        return j >= bound.span.first && j < bound.span.first + bound.span.count;
      };
      bool known = !within(*at % m);
      for_each_value(design, block, i,
                     [&](Index j, Dd value) { known = known || (within(j) && value.hi != 0); });
      if (!known) sums[(*at - first) / m] = kNaN;
    }
  }
}

// `own` is the row of a fit's target in the tables of origins.
Dd about_own_origin(const ManyFits& fits, Index own, const Design& raw, Index row) {
  const Design design =
      raw.with_features(raw.features().about(to_vector(map(fits.origins).row(own).transpose())));
  Block block;
  design.pack({row, 1}, {}, true, block);
  Dd sum = Dd::sum(fits.about_origin(own, design.m()), fits.about_origin(own, design.m() + 1));
  for_each_value(design, block, 0,
                 [&](Index j, Dd value) { sum += value * fits.about_origin(own, j); });
  return sum;
}

// find(rows, fits) writes the number of each row's fit, or a negative one if it has none. The sums
// are in double-double, since an intercept cancels against inputs that are far from 0.
Matrix predict_by_row(const ManyFits& fits, const Data& x, const Options& options,
                      const std::function<void(Rows, Index*)>& find) {
  Runtime runtime(options.threads != 0 ? options.threads : fits.predictor.threads, &options.cancel);
  const Design design(Source(x, "X"), Features(fits.predictor.layout));
  const Index k = fits.intercept.cols();
  if (fits.coef.cols() != design.m() * k || fits.coef.rows() != fits.intercept.rows() ||
      (fits.origins.size() > 0 && (fits.origins.rows() != fits.intercept.rows() * k ||
                                   fits.origins.cols() != design.features().input_count() ||
                                   fits.about_origin.rows() != fits.origins.rows() ||
                                   fits.about_origin.cols() != design.m() + 2)) ||
      fits.intercept_low.size() != fits.intercept.size())
    refuse("the fits' coefficients do not suit their basis; use them as they were returned");
  Matrix out(design.all().count, k);
  RowCheck check(fits.predictor.drops_missing, design);
  Pass pass(design, design.all(), 16 * cells(design.row_width(), k), runtime);
  pass.run([&](const Visit& at) {
    design.pack(at.rows, {}, true, at.block);
    std::array<Index, blocking::kRows> own{};
    find(at.rows, own.data());
    VecDd sums(k);
    for (Index i = 0; i < at.rows.count; ++i) {
      const Index fit = own[i];
      sums.setConstant(kNaN);
      if (fit >= 0 && fit < fits.coef.rows()) {
        for (Index t = 0; t < k; ++t)
          sums[t] = Dd::sum(fits.intercept(fit, t), fits.intercept_low(fit, t));
        for_each_value(design, at.block, i, [&](Index j, Dd value) {
          for (Index t = 0; t < k && value.hi != 0; ++t)
            sums[t] += value * fits.coef(fit, j * k + t);
        });
        mark_dropped_levels(fits, fit, design, at.block, i, sums);
        for (Index t = 0; t < k && fits.origins.size() > 0; ++t) {
          if (!std::isnan(sums[t].hi) && !map(fits.origins).row(fit * k + t).isZero(0))
            sums[t] = about_own_origin(fits, fit * k + t, design, at.rows[i]);
        }
      }
      for (Index t = 0; t < k; ++t) out(at.rows.first + i, t) = sums[t].hi;
    }
    check(at, &out(at.rows.first, 0), k,
          [&](Index i) { return is_finite_row(design, at.block, i); });
  });
  check.finish();
  add_offset(fits.predictor, options, k, {out.data(), out.size()});
  return out;
}

// Where so many steps lead from each row, by repeated squaring. −1 is nowhere.
Indices steps_back(Indices step, Index count) {
  Indices reached = first_indices(std::ssize(step));
  const auto follow = [&](Indices from) {
    for (Index& row : from) row = row >= 0 && row < std::ssize(step) ? step[row] : -1;
    return from;
  };
  for (; count > 0; count /= 2) {
    if (count % 2 == 1) reached = follow(std::move(reached));
    if (count > 1) step = follow(step);
  }
  return reached;
}

}  // namespace
}  // namespace detail

using namespace detail;

std::vector<std::string> ManyFits::feature_names(std::vector<std::string> input_names) const {
  return Features(predictor.layout).names(std::move(input_names));
}

Matrix RollingFits::predict(const Data& x, Index lag, const Options& options) const {
  if (lag < 0) refuse("lag is ", lag, "; it must not be negative");
  if (const Index rows = Source(x, "X").rows(); rows != coef.rows())
    refuse("X has ", rows, " rows and ", coef.rows(),
           " were fitted; pass the rows that were fitted, in their order");
  const Indices earlier = steps_back(previous, lag);
  return predict_by_row(*this, x, options, [&](Rows rows, Index* fits) {
    for (Index i = 0; i < rows.count; ++i)
      fits[i] = rows[i] < std::ssize(earlier) ? earlier[rows[i]] : rows[i] - lag;
  });
}

Matrix GroupedFits::predict(const Data& x, const Data& by, const Options& options) const {
  Runtime runtime(options.threads, &options.cancel);
  const Source column = key_column(by, "by", rows_in(x), runtime);
  const Levels levels(keys);
  const KnownKeys known(column, levels, predictor.drops_missing);
  return predict_by_row(*this, x, options, [&](Rows rows, Index* fits) { known.find(rows, fits); });
}

}  // namespace gramfit
