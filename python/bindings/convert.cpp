#include <array>
#include <bit>
#include <chrono>

#include "bindings.hpp"

namespace gramfit::python {
namespace {

Type type_of(const py::dtype& dtype) {
  const auto size = dtype.itemsize();
  const auto by_size = [&](Type one, Type two, Type four, Type eight) {
    if (size <= 2) return size == 1 ? one : two;
    return size == 4 ? four : eight;
  };
  switch (dtype.kind()) {
    case 'f':
      return size > 8 ? Type::long_double
                      : by_size(Type::float16, Type::float16, Type::float32, Type::float64);
    case 'i': return by_size(Type::int8, Type::int16, Type::int32, Type::int64);
    case 'u': return by_size(Type::uint8, Type::uint16, Type::uint32, Type::uint64);
    case 'b': return Type::boolean;
    default: throw py::type_error("expected an array of real numbers");
  }
}

// One of the choices, which are listed in the order of their enumerators.
template <class Enum, std::size_t Count>
Enum choice(py::handle given, const char* name, const std::array<const char*, Count>& names) {
  std::string listed;
  for (std::size_t i = 0; i < Count; ++i) {
    if (py::isinstance<py::str>(given) && given.equal(py::str(names[i])))
      return static_cast<Enum>(i);
    listed += (i == 0 ? "'" : i + 1 < Count ? ", '" : " or '") + std::string(names[i]) + "'";
  }
  throw py::value_error(name + (" is " + py::repr(given).cast<std::string>()) + "; choose " +
                        listed);
}

}  // namespace

// Short calls never take the GIL back, for which they could wait longer than they run.
std::function<bool()> on_signal() {
  return [start = std::chrono::steady_clock::now()] {
    if (std::chrono::steady_clock::now() - start < std::chrono::milliseconds(5)) return false;
    const WithGil locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return false;
  };
}

View to_view(py::handle array) {
  if (py::isinstance<py::tuple>(array)) {
    const auto parts = py::reinterpret_borrow<py::tuple>(array);
    View values = to_view(parts[0]);
    values.validity = static_cast<const std::uint8_t*>(to_view(parts[1]).data);
    values.first_bit = parts[2].cast<Index>();
    return values;
  }
  if (!py::isinstance<py::array>(array)) throw py::type_error("expected a NumPy array");
  const auto values = py::reinterpret_borrow<py::array>(array);
  if (values.ndim() != 1 && values.ndim() != 2)
    throw py::value_error("expected a 1-D or 2-D array");
  const py::dtype dtype = values.dtype();
  const bool flat = values.ndim() == 1;
  return {values.data(),
          values.shape(0),
          flat ? 1 : values.shape(1),
          values.strides(0),
          flat ? dtype.itemsize() : values.strides(1),
          type_of(dtype),
          dtype.byteorder() == (std::endian::native == std::endian::little ? '>' : '<')};
}

Data to_data(py::handle value) {
  if (py::isinstance<py::list>(value)) {
    const auto parts = py::reinterpret_borrow<py::list>(value);
    return Sparse{parts[0].cast<Index>(), parts[1].cast<Index>(), to_view(parts[2]),
                  to_view(parts[3]), to_view(parts[4])};
  }
  if (!py::isinstance<py::tuple>(value)) return to_view(value);
  const auto table = py::reinterpret_borrow<py::tuple>(value);
  Data data;
  data.names = table[0].cast<std::vector<std::string>>();
  if (py::isinstance<py::list>(table[1])) {
    for (const py::handle column : table[1]) {
      std::vector<View>& chunks = data.columns.emplace_back();
      for (const py::handle chunk : column) chunks.push_back(to_view(chunk));
    }
  } else {
    data.matrix = to_view(table[1]);
  }
  for (const auto [column, known] : table[2].cast<py::dict>()) {
    data.dictionaries[column.cast<Index>()] = {known.attr("levels").cast<std::vector<Level>>(),
                                               known.attr("ordered").cast<bool>()};
  }
  return data;
}

Index rows_of(const Data& data) {
  if (data.sparse) return data.sparse->rows;
  if (data.columns.empty()) return data.matrix.rows;
  Index rows = 0;
  for (const View& chunk : data.columns[0]) rows += chunk.rows;
  return rows;
}

py::handle entry(py::handle settings, const char* name) {
  const py::handle found = PyDict_GetItemString(settings.ptr(), name);
  return found.is_none() ? py::handle() : found;
}

Precision to_precision(py::handle name) {
  return choice<Precision>(name, "precision", kPrecisionNames);
}

Options to_options(py::handle settings) {
  Options options{.cancel = on_signal()};
  if (py::len(settings) == 0) return options;
  Inference& inference = options.inference;
  read_into(settings, "basis", options.basis);
  read_into(settings, "intercept", options.intercept);
  read_into(settings, "weights", options.weights);
  read_into(settings, "offset", options.offset);
  read_into(settings, "standardize", options.standardize);
  read_into(settings, "threads", options.threads);
  read_into(settings, "penalty", options.penalty);
  read_into(settings, "lags", inference.lags);
  read_into(settings, "time", inference.time);
  read_into(settings, "by", inference.by);
  if (const py::handle given = PyDict_GetItemString(settings.ptr(), "precision"))
    options.precision = to_precision(given);
  if (const py::handle given = PyDict_GetItemString(settings.ptr(), "missing"))
    options.missing = choice<Missing>(given, "missing", std::array{"raise", "drop"});
  if (const py::handle given = entry(settings, "bounds"))
    std::tie(options.bounds.lower, options.bounds.upper) =
        given.cast<std::pair<std::vector<double>, std::vector<double>>>();
  if (const py::handle given = entry(settings, "errors")) {
    inference.errors = detail::errors_named(given.cast<std::string>()).value();
    for (const py::handle each : entry(settings, "clusters"))
      inference.clusters.push_back(to_data(each));
    for (const py::handle each : entry(settings, "absorb"))
      inference.absorb.push_back(to_data(each));
    for (const py::handle pair : entry(settings, "slopes"))
      inference.slopes.push_back({to_data(pair[py::int_(0)]), to_data(pair[py::int_(1)])});
  }
  if (const py::handle given = entry(settings, "progress");
      given && !given.is(py::bool_(false)) && PyCallable_Check(given.ptr()) == 0) {
    throw py::type_error("progress is " + py::repr(given).cast<std::string>() +
                         "; give None, False or a function of one number");
  }
  return options;
}

Search to_search(py::handle settings) {
  Search search;
  search.method = choice<Validation>(entry(settings, "method"), "cv",
                                     std::array{"loo", "gcv", "folds", "groups", "splits"});
  read_into(settings, "lams", search.lams);
  read_into(settings, "folds", search.folds);
  read_into(settings, "groups", search.groups);
  read_into(settings, "per_target", search.per_target);
  read_into(settings, "by_r2", search.by_r2);
  read_into(settings, "relative", search.relative);
  for (const py::handle pair : entry(settings, "splits"))
    search.splits.push_back({to_view(pair[py::int_(0)]), to_view(pair[py::int_(1)])});
  return search;
}

Prior to_prior(py::handle settings) {
  Prior prior;
  read_into(settings, "noise_var", prior.noise_var);
  read_into(settings, "prior_var", prior.prior_var);
  read_into(settings, "mean", prior.mean);
  read_into(settings, "weights_repeat_rows", prior.weights_repeat_rows);
  return prior;
}

py::array to_array(Matrix matrix) {
  auto owned = std::make_unique<Matrix>(std::move(matrix));
  const Matrix& values = *owned;
  const py::capsule owner(owned.get(), [](void* pointer) { delete static_cast<Matrix*>(pointer); });
  std::ignore = owned.release();
  return py::array_t<double>({values.rows(), values.cols()}, values.data(), owner);
}

Matrix to_matrix(py::handle array) {
  const auto values = py::array_t<double, py::array::c_style | py::array::forcecast>::ensure(array);
  if (!values || values.ndim() != 2) throw py::value_error("expected a 2-D array of real numbers");
  Matrix matrix(values.shape(0), values.shape(1));
  std::copy_n(values.data(), matrix.size(), matrix.data());
  return matrix;
}

}  // namespace gramfit::python
