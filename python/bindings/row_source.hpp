// Python's batches as a RowSource.
#pragma once

#include "bindings.hpp"

namespace gramfit::python {

/// `scan(None)` gives the function that reads one scan. Called with None, that gives the next
/// batch's X, y, settings and folds, or None at the end. If `scan` has an `outline`, which is such
/// a batch, it also has the other members of SpreadRows. Make and destroy the result with the GIL
/// held.
std::unique_ptr<RowSource> row_source(py::handle scan);

/// Has a PassEnd raise Python's own, whose argument is what was gathered.
void bind_pass_end(py::module_& module);

}  // namespace gramfit::python
