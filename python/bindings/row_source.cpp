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

template <class Base>
class PythonRows : public Base {
 public:
  explicit PythonRows(py::handle scan) : scan_(py::reinterpret_borrow<py::object>(scan)) {}

  RowSource::Reader scan() override {
    const WithGil locked;
    return [next = shared_object(call(scan_, py::none()))]() -> std::optional<Batch> {
      const WithGil reading;
      const py::object batch = call(*next, py::none());
      if (batch.is_none()) return std::nullopt;
      return to_batch(batch);
    };
  }

 private:
  py::object scan_;
};

}  // namespace

std::unique_ptr<RowSource> row_source(py::handle scan) {
  if (!py::hasattr(scan, "outline")) return std::make_unique<PythonRows<RowSource>>(scan);
  auto rows = std::make_unique<PythonRows<detail::SpreadRows>>(scan);
  rows->outline = to_batch(scan.attr("outline"));
  rows->log = std::get<detail::List>(to_value(scan.attr("log")).data);
  if (const py::object gathered = scan.attr("gathered"); !gathered.is_none())
    rows->gathered = std::get<detail::List>(to_value(gathered).data);
  rows->number = scan.attr("number").cast<Index>();
  rows->parts = scan.attr("parts").cast<Index>();
  rows->first_row = scan.attr("first_row").cast<Index>();
  return rows;
}

void bind_pass_end(py::module_& module) {
  static const py::handle kPassEnd = py::exception<detail::PassEnd>(module, "PassEnd");
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(std::move(thrown));
    } catch (detail::PassEnd& end) {
      py::set_error(kPassEnd, py::make_tuple(from_value(std::move(end.gathered))));
    }
  });
}

}  // namespace gramfit::python
