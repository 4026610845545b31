#include "bindings.hpp"

namespace gramfit::python {
namespace {

Basis join(const std::vector<Basis>& parts) {
  Basis sum = parts.at(0);
  for (std::size_t i = 1; i < parts.size(); ++i) sum += parts[i];
  return sum;
}

}  // namespace

void bind_bases(py::module_& module) {
  py::class_<detail::Leaf>(module, "Leaf")
      .def_readonly("term", &detail::Leaf::term)
      .def_readonly("inputs", &detail::Leaf::inputs)
      .def_readonly("category", &detail::Leaf::category);

  module.def("positions", [](py::handle x, Index column, std::vector<Level> levels) {
    return detail::positions_among(to_data(x), column, std::move(levels));
  });

  py::class_<Basis>(module, "Basis")
      .def(py::init([](py::handle description) { return detail::basis_of(to_value(description)); }))
      .def("describe", [](const Basis& self) { return from_value(detail::describe(self)); })
      .def("__reduce__",
           [](const Basis& self) {
             return py::make_tuple(py::type::of<Basis>(),
                                   py::make_tuple(from_value(detail::describe(self))));
           })
      .def("on",
           [](const Basis& self, const std::vector<Column>& columns) { return self.on(columns); })
      .def_static("join", &join)
      .def("times", &Basis::operator*)
      .def("shrunk", &Basis::shrunk)
      .def("equals", &Basis::operator==)
      .def("leaves", &detail::leaves)
      .def("pinned", &detail::pinned)
      .def("counts_columns", &detail::counts_columns)
      .def("has_categories", &detail::has_categories)
      .def("evaluate", [](const Basis& basis, py::handle x) {
        return released([&, data = to_data(x)] { return basis(data, on_signal()); });
      });
}

}  // namespace gramfit::python
