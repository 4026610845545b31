// A Moments is read and changed only while the GIL is held, so threads may share one, and a fork
// finds it whole. A lock of its own could be left held in the child. Long work is done without the
// GIL, on a chunk that is not yet added or on a copy.
#include "progress.hpp"

namespace gramfit::python {
namespace {

void update(Moments& self, py::handle x, py::handle y, py::handle options) {
  const Data inputs = to_data(x);
  const Data targets = to_data(y);
  if (rows_of(inputs) == 1 && (py::len(options) == 0 || !entry(options, "progress")))
    return self.update(inputs, targets, to_options(options));
  const Watched watched(options);
  released([&] { return self.stage(inputs, targets, watched.options); })();
}

}  // namespace

void bind_moments(py::module_& module) {
  py::class_<Moments>(module, "Moments")
      .def(py::init([](const Basis& basis, py::handle precision) {
        return Moments(basis, to_precision(precision));
      }))
      .def("copy", [](const Moments& self) { return self; })
      .def("update", &update)
      .def("decay", &Moments::decay)
      .def("add", [](Moments& self, const Moments& other) { self += other; })
      .def("least_squares",
           [](Moments self, py::handle options) {
             return released(
                 [&, settings = to_options(options)] { return self.least_squares(settings); });
           })
      .def("ridge",
           [](Moments self, const std::vector<double>& lam, py::handle options) {
             return released(
                 [&, settings = to_options(options)] { return self.ridge(lam, settings); });
           })
      .def("lasso",
           [](Moments self, const std::vector<double>& lam, double l1_ratio, py::handle options) {
             return released([&, settings = to_options(options)] {
               return self.lasso(lam, l1_ratio, settings);
             });
           })
      .def("ridge_cv",
           [](Moments self, py::handle search, py::handle options) {
             return released([&, how = to_search(search), settings = to_options(options)] {
               return self.ridge_cv_deferring_path(how, settings);
             });
           })
      .def("bayes",
           [](Moments self, py::handle prior, py::handle options) {
             return released([&, belief = to_prior(prior), settings = to_options(options)] {
               return self.bayes(belief, settings);
             });
           })
      .def("additive",
           [](Moments self, const Lams& lams, py::handle options) {
             return released(
                 [&, settings = to_options(options)] { return self.additive(lams, settings); });
           })
      .def("precision",
           [](const Moments& self) {
             return kPrecisionNames[static_cast<std::size_t>(self.precision())];
           })
      .def("outline", &Moments::outline)
      .def("count", &Moments::count)
      .def("n_dropped", &Moments::n_dropped)
      .def("total_weight", &Moments::total_weight)
      .def("x_mean", &Moments::x_mean)
      .def("y_mean", &Moments::y_mean)
      .def("xx", &Moments::xx)
      .def("xy", &Moments::xy)
      .def("yy", &Moments::yy)
      .def("basis", &Moments::basis, py::return_value_policy::copy)
      .def("columns",
           [](const Moments& self) {
             const detail::Layout& layout = self.layout();
             return std::pair(layout.names ? *layout.names : detail::Names(), layout.inputs);
           })
      .def("state", [](const Moments& self) { return from_value(self.state()); })
      .def_static("from_state",
                  [](py::handle state) { return Moments::from_state(to_value(state)); });
}

}  // namespace gramfit::python
