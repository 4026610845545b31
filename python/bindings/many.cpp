// Rolling and grouped fits. Their arrays may be large, so Python gets views of them.
#include "progress.hpp"

namespace gramfit::python {
namespace {

// The view keeps the fits alive.
void matrix_field(py::class_<ManyFits>& type, const char* name, Matrix ManyFits::* member) {
  type.def_property_readonly(name, [member](const py::object& self) {
    const Matrix& values = self.cast<const ManyFits&>().*member;
    return py::array_t<double>({values.rows(), values.cols()}, values.data(), self);
  });
}

void bind_results(py::module_& module) {
  py::class_<ManyFits> many(module, "ManyFits");
  many.def_readonly("n_dependent", &ManyFits::n_dependent)
      .def_readonly("predictor", &ManyFits::predictor)
      .def_readonly("report", &ManyFits::report)
      .def("feature_names", [](const ManyFits& self) { return self.feature_names(); });
  matrix_field(many, "coef", &ManyFits::coef);
  matrix_field(many, "intercept", &ManyFits::intercept);
  matrix_field(many, "count", &ManyFits::count);
  matrix_field(many, "rss", &ManyFits::rss);
  matrix_field(many, "r2", &ManyFits::r2);
  matrix_field(many, "standard_error", &ManyFits::standard_error);
  matrix_field(many, "intercept_standard_error", &ManyFits::intercept_standard_error);

  py::class_<RollingFits, ManyFits>(module, "RollingFits")
      .def("predict", [](const RollingFits& self, py::handle x, Index lag, int threads) {
        return interruptible(
            [&, data = to_data(x)](const Options& options) {
              return self.predict(data, lag, options);
            },
            threads);
      });

  py::class_<GroupedFits, ManyFits>(module, "GroupedFits")
      .def_readonly("keys", &GroupedFits::keys)
      .def("first_rows", [](const GroupedFits& self) { return from_value({self.first_rows}); })
      .def("predict", [](const GroupedFits& self, py::handle x, py::handle by, int threads) {
        return interruptible(
            [&, data = to_data(x), keys = to_data(by)](const Options& options) {
              return self.predict(data, keys, options);
            },
            threads);
      });
}

}  // namespace

void bind_many(py::module_& module) {
  bind_results(module);
  module.def("rolling", [](py::handle x, py::handle y, py::handle window, double lam, bool errors,
                           py::handle options) {
    Window shape;
    read_into(window, "rows", shape.rows);
    read_into(window, "duration", shape.duration);
    read_into(window, "calendar", shape.calendar);
    read_into(window, "time", shape.time);
    read_into(window, "by", shape.by);
    read_into(window, "min_rows", shape.min_rows);
    read_into(window, "halflife", shape.halflife);
    return estimate(x, y, options, [&](auto& settings, auto& a, auto& b) {
      return rolling(a, b, shape, {lam, errors}, settings);
    });
  });
  module.def("grouped", [](py::handle x, py::handle y, py::handle by, double lam, bool errors,
                           py::handle options) {
    return estimate(x, y, options, [&, keys = to_data(by)](auto& settings, auto& a, auto& b) {
      return grouped(a, b, keys, {lam, errors}, settings);
    });
  });
}

}  // namespace gramfit::python
