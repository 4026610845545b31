// From rows to Sums.
#pragma once

#include <optional>

#include "design/design.hpp"
#include "gram/sums.hpp"

namespace gramfit::detail {

enum class About : unsigned char { mean, origin };

/// Ordinary data takes one pass. Another follows if the magnitudes are extreme or a sample of rows
/// misled about the mean. Throws for a bad weight or a value that is not finite. If every weight is
/// zero, so are the sums.
template <class T>
Sums<T> accumulate(const Design& design, Rows rows, Runtime& runtime, About about = About::mean);

/// A point of [Φ T] near its mean, from a few rows.
VecD provisional_mean(const Design& design, Rows rows);

/// Sums with the products in float32: twice as fast, and good to about seven digits. Gives
/// nothing where the data is not ordinary.
std::optional<Sums<double>> accumulate_single(const Design& design, Runtime& runtime);

}  // namespace gramfit::detail
