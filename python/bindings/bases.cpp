#include "bindings.hpp"

namespace gramfit::python {
namespace {

Basis custom(py::function function, std::string name) {
  // The last copy of a basis may go while the GIL is released.
  const std::shared_ptr<py::function> held(new py::function(std::move(function)),
                                           [](py::function* last) {
                                             const py::gil_scoped_acquire acquire;
                                             delete last;
                                           });
  const auto call = [held](const Matrix& rows) {
    const py::gil_scoped_acquire acquire;
    return to_matrix((*held)(to_array(rows)));
  };
  return Basis::custom(call, std::move(name));
}

}  // namespace

void bind_bases(py::module_& module) {
  py::class_<Basis>(module, "Basis")
      .def_static("linear", &Basis::linear)
      .def_static("constant", &Basis::constant)
      .def_static("polynomial", &Basis::polynomial)
      .def_static("gaussian", [](py::handle centers,
                                 double width) { return Basis::gaussian(to_view(centers), width); })
      .def_static("sigmoid", &Basis::sigmoid)
      .def_static("fourier", &Basis::fourier)
      .def_static("bspline", &Basis::bspline)
      .def_static("custom", &custom)
      .def("on", &Basis::on)
      .def("join", &Basis::operator+)
      .def("same", &Basis::operator==)
      .def("evaluate", [](const Basis& basis, py::handle x) {
        return released([&, data = to_data(x), options = to_options(py::none())] {
          return basis(data, options.cancel);
        });
      });
}

}  // namespace gramfit::python
