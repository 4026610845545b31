// Python's batches as a RowSource.
#pragma once

#include "bindings.hpp"

namespace gramfit::python {

/// Make and destroy it with the GIL held.
class PythonRows : public RowSource {
 public:
  /// `scan(None)` gives the function that reads one scan. Called with None, that gives the next
  /// batch's X, y, settings and folds, or None at the end.
  explicit PythonRows(py::handle scan) : scan_(py::reinterpret_borrow<py::object>(scan)) {}

  Reader scan() override;

 private:
  py::object scan_;
};

}  // namespace gramfit::python
