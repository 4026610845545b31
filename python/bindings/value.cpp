// Stored values as Python's dicts, lists, arrays and plain values, and back.
#include "bindings.hpp"

namespace gramfit::python {
namespace {

using detail::List;
using detail::Record;
using detail::Value;

// The function of a custom basis.
class PythonFunction {
 public:
  // The last copy of a basis may go while the GIL is released.
  PythonFunction(py::handle function, py::handle name)
      : held_(
            new py::tuple(py::make_tuple(function, py::module_::import("gramfit._input.arrays")
                                                       .attr("checked_features")(function, name))),
            [](py::tuple* last) {
              const WithGil locked;
              delete last;
            }) {}

  Matrix operator()(const Matrix& rows) const {
    const WithGil locked;
    return to_matrix(call((*held_)[1], to_array(rows)));
  }

  [[nodiscard]] py::object given() const { return (*held_)[0]; }

 private:
  std::shared_ptr<py::tuple> held_;
};

template <class T>
Value from_flat_array(py::handle array) {
  const auto values = py::array_t<T, py::array::c_style | py::array::forcecast>::ensure(array);
  return {std::vector<T>(values.data(), values.data() + values.size())};
}

}  // namespace

Value to_value(py::handle given) {
  if (given.is_none()) return {};
  if (py::isinstance<py::dict>(given)) {
    Record record;
    for (const auto [key, item] : py::reinterpret_borrow<py::dict>(given)) {
      record.push_back({key.cast<std::string>(), PyCallable_Check(item.ptr()) != 0
                                                     ? Value{PythonFunction(item, given["name"])}
                                                     : to_value(item)});
    }
    return {std::move(record)};
  }
  if (py::isinstance<py::list>(given) || py::isinstance<py::tuple>(given)) {
    List list;
    for (const py::handle item : given) list.push_back(to_value(item));
    return {std::move(list)};
  }
  if (!py::isinstance<py::array>(given))
    return std::visit([](auto plain) { return Value{std::move(plain)}; }, given.cast<Level>());
  const auto array = py::reinterpret_borrow<py::array>(given);
  if (array.ndim() != 1) return {to_matrix(array)};
  return array.dtype().kind() == 'i' ? from_flat_array<Index>(array)
                                     : from_flat_array<double>(array);
}

py::object from_value(Value value) {
  return std::visit(
      []<class T>(T& data) -> py::object {
        if constexpr (std::is_same_v<T, Record>) {
          py::dict record;
          for (auto& [name, item] : data) record[py::str(name)] = from_value(std::move(item));
          return record;
        } else if constexpr (std::is_same_v<T, List>) {
          py::list list;
          for (Value& item : data) list.append(from_value(std::move(item)));
          return list;
        } else if constexpr (std::is_same_v<T, Basis::Function>) {
          return data.template target<PythonFunction>()->given();
        } else if constexpr (requires { data.capacity(); } && !std::is_same_v<T, std::string>) {
          return py::array_t<typename T::value_type>(std::ssize(data), data.data());
        } else {
          return py::cast(std::move(data));
        }
      },
      value.data);
}

}  // namespace gramfit::python
