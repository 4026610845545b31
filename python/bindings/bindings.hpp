// Conversions between Python and the library's public types, and one function for each topic.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <gramfit/gramfit.hpp>

#include "gil.hpp"

namespace gramfit::python {

namespace py = pybind11;

// These point into their arguments, which the caller keeps alive.

/// A 1-D or 2-D array of numbers; or a tuple of that, its validity bits and the first of them.
View to_view(py::handle array);
/// That, or (names, columns, dictionaries), where the columns are one array or each a list of
/// 1-D views; or a list of the members of Sparse.
Data to_data(py::handle value);
Index rows_of(const Data& data);

/// The value in a dict of settings. It is null if the key is missing or None.
py::handle entry(py::handle settings, const char* name);
/// Leaves `member` as it is if there is no such entry.
template <class T>
void read_into(py::handle settings, const char* name, T& member) {
  const py::handle given = entry(settings, name);
  if (!given) return;
  if constexpr (std::is_same_v<T, std::optional<Data>>) {
    member = to_data(given);
  } else if constexpr (std::is_same_v<T, std::optional<View>>) {
    member = to_view(given);
  } else {
    member = given.cast<T>();
  }
}
constexpr std::array kPrecisionNames{"auto", "double", "extended"};
Precision to_precision(py::handle name);
/// These three read such dicts. Ctrl-C cancels the options.
Options to_options(py::handle settings);
Search to_search(py::handle settings);
Prior to_prior(py::handle settings);

detail::Value to_value(py::handle given);
py::object from_value(detail::Value value);

/// Polls for Ctrl-C.
std::function<bool()> on_signal();

/// Calls the function without the GIL, with options that hold `threads` and that Ctrl-C cancels.
template <class Function>
auto interruptible(const Function& function, int threads = 0) {
  return released([&] { return function(Options{.threads = threads, .cancel = on_signal()}); });
}

void bind_arrow(py::module_& module);
void bind_bases(py::module_& module);
void bind_estimators(py::module_& module);
void bind_fits(py::module_& module);
void bind_many(py::module_& module);
void bind_moments(py::module_& module);

py::array to_array(Matrix matrix);
Matrix to_matrix(py::handle array);

}  // namespace gramfit::python

template <>
struct pybind11::detail::type_caster<gramfit::Matrix> {
  PYBIND11_TYPE_CASTER(gramfit::Matrix, const_name("numpy.ndarray"));

  bool load(handle source, bool /*convert*/) {
    value = gramfit::python::to_matrix(source);
    return true;
  }
  static handle cast(gramfit::Matrix matrix, return_value_policy /*policy*/, handle /*parent*/) {
    return gramfit::python::to_array(std::move(matrix)).release();
  }
};

template <>
struct pybind11::detail::type_caster<gramfit::Interval> {
  PYBIND11_TYPE_CASTER(gramfit::Interval, const_name("tuple"));

  static handle cast(gramfit::Interval interval, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return make_tuple(std::move(interval.lower), std::move(interval.upper)).release();
  }
};
