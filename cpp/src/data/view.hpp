// Checking a view, and converting its elements.
#pragma once

#include <gramfit/data.hpp>

#include "data/source.hpp"

namespace gramfit::detail {

Index size_of(Type type);

/// Throws for a null pointer, a negative size or an extent that overflows.
void check(const View& view, const char* role);

/// Any type, byte order and choice of rows, one element at a time. With `paired`, the view's
/// doubles are each followed by a low part.
void convert(const View& view, bool paired, Rows rows, Index row_offset, const double* shift,
             const Columns& out);

}  // namespace gramfit::detail
