#include "progress.hpp"

namespace gramfit::python {
namespace {

constexpr std::chrono::seconds kWaitForBar(2);

}  // namespace

Watched::Watched(py::handle given) : options(to_options(given)) {
  const py::handle asked = entry(given, "progress");
  if (asked.is(py::bool_(false))) return;
  function_ = py::reinterpret_borrow<py::object>(asked);
  shows_bar_ = !function_;
  options.progress = [this](double fraction) { report(fraction); };
}

Watched::~Watched() {
  if (!shows_bar_ || !function_) return;
  Py_XDECREF(PyObject_CallMethod(function_.ptr(), "close", nullptr));
  PyErr_Clear();
}

// A short call never takes the GIL back, nor imports anything, for a bar that it will not show.
void Watched::report(double fraction) {
  if (!function_ && std::chrono::steady_clock::now() - start_ < kWaitForBar) return;
  const WithGil locked;
  if (!function_)
    function_ = call(py::module_::import("gramfit._progress").attr("Bar"), py::float_(fraction));
  call(function_, py::float_(fraction));
}

}  // namespace gramfit::python
