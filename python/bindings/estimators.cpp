#include "progress.hpp"

namespace gramfit::python {
namespace {

py::tuple moons(Index n, double radius, double width, double distance,
                std::optional<std::uint64_t> seed, bool shuffle) {
  py::array_t<double> x({n, Index{2}});
  py::array_t<double> t(n);
  const std::span points(x.mutable_data(), x.size());
  const std::span labels(t.mutable_data(), t.size());
  released([&] {
    halfmoon_into(points, labels, {radius, width, distance, seed, shuffle, on_signal()});
  });
  return py::make_tuple(x, t);
}

}  // namespace

void bind_estimators(py::module_& module) {
  bind_pass_end(module);
  module.def("least_squares", [](py::handle x, py::handle y, py::handle options) {
    return estimate(x, y, options,
                    [](auto& settings, auto&... data) { return least_squares(data..., settings); });
  });
  module.def("ridge",
             [](py::handle x, py::handle y, const std::vector<double>& lam, py::handle options) {
               return estimate(x, y, options, [&](auto& settings, auto&... data) {
                 return ridge(data..., lam, settings);
               });
             });
  module.def("ridge_cv", [](py::handle x, py::handle y, py::handle search, py::handle options) {
    return estimate(x, y, options, [how = to_search(search)](auto& settings, auto&... data) {
      return detail::ridge_cv_deferring_path(data..., how, settings);
    });
  });
  module.def("lasso", [](py::handle x, py::handle y, const std::vector<double>& lam,
                         double l1_ratio, py::handle options) {
    return estimate(x, y, options, [&](auto& settings, auto&... data) {
      return lasso(data..., lam, l1_ratio, settings);
    });
  });
  module.def("lasso_cv", [](py::handle x, py::handle y, py::handle search, double l1_ratio,
                            py::handle options) {
    return estimate(x, y, options, [&, how = to_search(search)](auto& settings, auto&... data) {
      return lasso_cv(data..., how, l1_ratio, settings);
    });
  });
  module.def("held_out_residuals",
             [](py::handle x, py::handle y, const std::vector<double>& lams, py::handle options) {
               return estimate(x, y, options, [&](auto& settings, auto& inputs, auto& targets) {
                 return detail::held_out_residuals(inputs, targets, lams, settings);
               });
             });
  module.def("bayes", [](py::handle x, py::handle y, py::handle prior, py::handle options) {
    return estimate(x, y, options, [belief = to_prior(prior)](auto& settings, auto&... data) {
      return bayes(data..., belief, settings);
    });
  });
  module.def("additive", [](py::handle x, py::handle y, const Lams& lams, py::handle options) {
    return estimate(x, y, options, [&](auto& settings, auto&... data) {
      return additive(data..., lams, settings);
    });
  });
  module.def("iv", [](py::handle x, py::handle y, const Basis& endogenous, const Basis& instruments,
                      py::handle options) {
    return estimate(x, y, options, [&](auto& settings, auto&... data) {
      return iv(data..., endogenous, instruments, settings);
    });
  });
  module.def("glm", [](py::handle x, py::handle y, const std::string& family, double power,
                       double lam, double l1_ratio, const Lams& lams, py::handle options) {
    return estimate(x, y, options, [&](auto& settings, auto&... data) {
      return glm(data..., {detail::family_named(family).value(), power}, {lam, l1_ratio, lams},
                 settings);
    });
  });
  module.def("outline", [](py::handle x, py::handle y, py::handle search, py::handle options) {
    return estimate(x, y, options, [how = to_search(search)](auto& settings, auto&... data) {
      return detail::outline(data..., how, settings);
    });
  });
  module.def("gram", [](py::handle x, py::handle options) {
    const Watched watched(options);
    return released([&, inputs = to_data(x)] { return gram(inputs, watched.options); });
  });
  module.def("difference_penalty", &difference_penalty);
  module.def("halfmoon", &moons);
  module.def("decision_line",
             [](const Fit& fit, const py::array_t<double, py::array::c_style>& x1) {
               const std::vector<double> x2 = decision_line(fit, std::span(x1.data(), x1.size()));
               return py::array_t<double>(std::ssize(x2), x2.data());
             });
}

}  // namespace gramfit::python
