// Predictions for rows that each have a fit of their own.
#include <gramfit/many.hpp>

#include "data/groups.hpp"
#include "results/predict.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// find(rows, fits) writes the number of each row's fit, or a negative one if it has none. The sums
// are in double-double, since an intercept cancels against inputs that are far from 0.
Matrix predict_by_row(const ManyFits& fits, const Data& x, const Options& options,
                      const std::function<void(Rows, Index*)>& find) {
  Runtime runtime(options.threads != 0 ? options.threads : fits.predictor.threads, &options.cancel);
  const Design design(Source(x, "X"), Features(fits.predictor.layout));
  const Index k = fits.intercept.cols();
  if (fits.coef.cols() != design.m() * k || fits.coef.rows() != fits.intercept.rows() ||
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
          for (Index t = 0; t < k; ++t) sums[t] += value * fits.coef(fit, j * k + t);
        });
      }
      for (Index t = 0; t < k; ++t) out(at.rows.first + i, t) = sums[t].hi;
    }
    check(at, &out(at.rows.first, 0), k,
          [&](Index i) { return is_finite_row(design, at.block, i); });
  });
  check.finish();
  return out;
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
  return predict_by_row(*this, x, options, [&](Rows rows, Index* fits) {
    for (Index i = 0; i < rows.count; ++i) {
      Index fit = previous.empty() ? rows[i] - lag : rows[i];
      for (Index step = 0; step < lag && fit >= 0 && fit < std::ssize(previous); ++step)
        fit = previous[fit];
      fits[i] = fit;
    }
  });
}

Matrix GroupedFits::predict(const Data& x, const Data& by, const Options& options) const {
  const Source column = key_column(by, "by", x);
  const Levels levels(keys);
  const KnownKeys known(column, levels, predictor.drops_missing);
  return predict_by_row(*this, x, options, [&](Rows rows, Index* fits) { known.find(rows, fits); });
}

}  // namespace gramfit
