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

template <class T>
T field(py::handle value, const char* name) {
  return value.attr(name).cast<T>();
}

template <class Convert>
auto unless_none(py::handle value, const char* name, Convert convert) {
  const py::object found = value.attr(name);
  return found.is_none() ? std::nullopt : std::optional(convert(found));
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
  std::vector<std::vector<View>> columns;
  for (const py::handle column : table[1]) {
    std::vector<View>& chunks = columns.emplace_back();
    for (const py::handle chunk : column) chunks.push_back(to_view(chunk));
  }
  Data data(std::move(columns), table[0].cast<std::vector<std::string>>());
  for (const auto [column, known] : table[2].cast<py::dict>()) {
    data.dictionaries[column.cast<Index>()] = {field<std::vector<Level>>(known, "levels"),
                                               field<bool>(known, "ordered")};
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

Options to_options(py::handle value) {
  Options options{.cancel = on_signal()};
  if (value.is_none()) return options;
  if (const py::object basis = value.attr("basis"); !basis.is_none())
    options.basis = basis.cast<Basis>();
  options.intercept = field<std::optional<bool>>(value, "intercept");
  options.weights = unless_none(value, "weights", to_data);
  options.precision = field<Precision>(value, "precision");
  options.threads = field<int>(value, "threads");
  options.penalty = unless_none(value, "penalty", to_view);
  options.missing = field<bool>(value, "drop") ? Missing::drop : Missing::raise;
  std::tie(options.bounds.lower, options.bounds.upper) =
      field<std::pair<std::vector<double>, std::vector<double>>>(value, "bounds");
  if (const py::object given = value.attr("inference"); !given.is_none()) {
    Inference& inference = options.inference;
    inference.errors = detail::errors_named(field<std::string>(given, "errors")).value();
    inference.lags = field<Index>(given, "lags");
    for (const py::handle each : given.attr("clusters"))
      inference.clusters.push_back(to_data(each));
    for (const py::handle each : given.attr("absorb")) inference.absorb.push_back(to_data(each));
  }
  return options;
}

Search to_search(py::handle value) {
  std::vector<Split> splits;
  for (const auto& [train, test] :
       field<std::vector<std::pair<py::object, py::object>>>(value, "splits"))
    splits.push_back({to_view(train), to_view(test)});
  return {.lams = field<std::vector<double>>(value, "lams"),
          .method = field<Validation>(value, "method"),
          .folds = field<Index>(value, "folds"),
          .groups = unless_none(value, "groups", to_data),
          .per_target = field<bool>(value, "per_target"),
          .by_r2 = field<bool>(value, "by_r2"),
          .splits = std::move(splits),
          .relative = field<bool>(value, "relative")};
}

Prior to_prior(py::handle value) {
  return {.noise_var = field<std::vector<double>>(value, "noise_var"),
          .prior_var = field<std::vector<double>>(value, "prior_var"),
          .mean = unless_none(value, "mean", to_view),
          .weights_repeat_rows = field<bool>(value, "weights_repeat_rows")};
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
