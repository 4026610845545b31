// From the linear predictor of a generalized linear model to its means.
#pragma once

#include "design/observations.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

/// An escape is scaled so that it is below this on the rows that it does not separate.
constexpr double kLeastEscape = 1e-6;

/// Adds Options::offset to N × K predictions, if the fit reads it.
void add_offset(const Predictor& predictor, const Options& options, Index k,
                std::span<double> values);

/// Adds the option `offset` to the values of these rows, and writes NaN where only separated rows
/// could tell. `factors` is null if the values leave out the absorbed effects.
void complete_link(const Fit& fit, const Data& x, const std::vector<Data>* factors,
                   const Options& options, std::span<double> values);
/// In place.
void to_means(const Fit& fit, std::span<double> values);
/// The targets of rows whose gaps, if the fit drops such rows, have the weight 0 here.
Observations observations_for(const Fit& fit, const Data& y, const VecD& weights,
                              const Options& options, Runtime& runtime);

}  // namespace gramfit::detail
