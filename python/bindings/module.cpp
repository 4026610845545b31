#include <gramfit/refusals.hpp>

#include "bindings.hpp"

// threadpoolctl recognises a library by its symbols, and calls them through ctypes.
extern "C" PYBIND11_EXPORT int gramfit_default_threads() {
  return gramfit::detail::default_threads();
}
extern "C" PYBIND11_EXPORT void gramfit_cap_default_threads(int most) {
  gramfit::detail::cap_default_threads(most);
}

PYBIND11_MODULE(_core, module) {
  namespace gp = gramfit::python;
  namespace py = pybind11;
  module.doc() = "The compiled part of gramfit. Private: use the gramfit package.";

  // Too large a problem is both a bad argument and a lack of memory, so either handler catches it.
  py::register_exception<gramfit::TooLarge>(
      module, "TooLarge",
      py::make_tuple(py::handle(PyExc_MemoryError), py::handle(PyExc_ValueError)));

  gp::bind_arrow(module);
  gp::bind_bases(module);
  gp::bind_fits(module);
  gp::bind_many(module);
  gp::bind_estimators(module);
  gp::bind_moments(module);
  module.attr("version") = GRAMFIT_VERSION;
  module.attr("library") = GRAMFIT_LIBRARY;
  module.def("check_settings", [](py::handle settings) { gp::to_options(settings); });
  module.def("refusals", [] {
    py::list rows;
    for (const auto& row : gramfit::detail::refusals())
      rows.append(py::make_tuple(row.first, row.second, row.reason));
    return rows;
  });
  module.def("config", [] {
    const gramfit::Config config = gramfit::config();
    return py::dict(py::arg("version") = config.version, py::arg("compiler") = config.compiler,
                    py::arg("eigen") = config.eigen, py::arg("isa") = config.isa,
                    py::arg("supported_isas") = config.supported_isas,
                    py::arg("threads") = config.threads);
  });
}
