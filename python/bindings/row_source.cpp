#include "row_source.hpp"

namespace gramfit::python {
namespace {

// Any thread may let go of it.
std::shared_ptr<py::object> shared_object(py::object value) {
  return {new py::object(std::move(value)), [](py::object* held) {
            const WithGil locked;
            delete held;
          }};
}

Batch to_batch(const py::tuple& parts) {
  Options options = to_options(parts[2]);
  Inference& keys = options.inference;
  return {.x = to_data(parts[0]),
          .y = to_data(parts[1]),
          .weights = std::move(options.weights),
          .offset = std::move(options.offset),
          .absorb = std::move(keys.absorb),
          .slopes = std::move(keys.slopes),
          .clusters = std::move(keys.clusters),
          .time = std::move(keys.time),
          .groups = parts[3].is_none() ? std::nullopt : std::optional(to_data(parts[3])),
          .owner = shared_object(parts)};
}

}  // namespace

RowSource::Reader PythonRows::scan() {
  const WithGil locked;
  return [next = shared_object(call(scan_, py::none()))]() -> std::optional<Batch> {
    const WithGil reading;
    const py::object parts = call(*next, py::none());
    if (parts.is_none()) return std::nullopt;
    return to_batch(parts);
  };
}

}  // namespace gramfit::python
