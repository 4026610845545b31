#include "results/response.hpp"

#include <gramfit/glm.hpp>

namespace gramfit {
namespace detail {

void add_offset(const Predictor& predictor, const Options& options, Index k,
                std::span<double> values) {
  if (!predictor.response && !predictor.adds_offset) return;
  if (!options.offset && (predictor.adds_offset || predictor.response->has_offset))
    refuse(
        "the fit had an offset, and none is given; pass each row's, or 0 to predict a rate for one "
        "unit");
  if (!options.offset) return;
  const Index n = std::ssize(values) / k;
  const Source offset = offset_column(*options.offset, n);
  Observed::Values own{};
  for (Index first = 0; first < n; first += blocking::kRows) {
    const Rows rows = Rows{0, n}.slice(first, blocking::kRows);
    offset.load(rows, 0, nullptr, {own.data(), nullptr, 0, rows.count, 1});
    for (Index i = 0; i < rows.count; ++i) {
      if (!std::isfinite(own[i]) && !(predictor.drops_missing && std::isnan(own[i])))
        offset.require_finite(rows[i]);
      for (double& value : values.subspan(rows[i] * k, k)) value += own[i];
    }
  }
}

void complete_link(const Fit& fit, const Data& x, const std::vector<Data>* factors,
                   const Options& options, std::span<double> values) {
  const Index n = std::ssize(values);
  add_offset(fit.predictor, options, 1, values);
  for (const Fit& escape : fit.escapes) {
    if (factors == nullptr && !(escape.absorbed.empty() && escape.absorbed_slopes.empty()))
      continue;
    const Matrix along =
        linear_values(escape, x, factors != nullptr ? *factors : std::vector<Data>(), options);
    for (Index i = 0; i < n; ++i) {
      if (std::abs(along(i)) > kLeastEscape) values[i] = kNaN;
    }
  }
}

void to_means(const Fit& fit, std::span<double> values) {
  const bool logit = fit.predictor.response.value().family.kind == Family::Kind::binomial;
  const std::size_t whole = values.size() / kPad * kPad;
  kernels().families.means(logit, values.data(), static_cast<Index>(whole));
  std::array<double, kPad> rest{};
  std::ranges::copy(values.subspan(whole), rest.begin());
  kernels().families.means(logit, rest.data(), kPad);
  std::copy_n(rest.begin(), values.size() - whole, values.subspan(whole).begin());
}

Observations observations_for(const Fit& fit, const Data& y, const VecD& weights,
                              const Options& options, Runtime& runtime) {
  std::optional<Source> offset;
  if (options.offset) offset = offset_column(*options.offset, weights.size());
  return {fit.predictor.response.value(),
          Observations::Classes::given,
          Source(y, "y"),
          Source(view(weights.data(), weights.size()), "weights"),
          std::move(offset),
          runtime};
}

}  // namespace detail

Matrix GlmFit::linear_predictor(const Data& x, const Options& options) const {
  return detail::linear_predictor(*this, x, options);
}

Matrix detail::linear_predictor(const Fit& fit, const Data& x, const Options& options) {
  Matrix values = linear_values(fit, x, options.inference.absorb, options);
  complete_link(fit, x, &options.inference.absorb, options, {values.data(), values.size()});
  return values;
}

}  // namespace gramfit
