// The memory of a column with empty cells, which NumPy would copy in order to write NaN into it.
// polars and pyarrow both lend it through Arrow's C stream interface, whose structs these are.
#include "bindings.hpp"

namespace gramfit::python {
namespace {

struct ArrowArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, void*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

void release(void* pointer) {
  const std::unique_ptr<ArrowArray> array(static_cast<ArrowArray*>(pointer));
  if (array->release != nullptr) array->release(array.get());
}

// The column must hold numbers of this dtype. Each chunk is as to_view() takes it.
py::list lend_chunks(py::handle column, const py::dtype& dtype) {
  const py::capsule exported = column.attr("__arrow_c_stream__")(py::none());
  auto* stream = exported.get_pointer<ArrowArrayStream>();
  py::list chunks;
  while (true) {
    const py::capsule owner(new ArrowArray{}, release);
    auto& chunk = *owner.get_pointer<ArrowArray>();
    if (stream->get_next(stream, &chunk) != 0) throw py::value_error("a column could not be read");
    if (chunk.release == nullptr) return chunks;
    if (chunk.length == 0) continue;
    const py::array values(
        dtype, py::array::ShapeContainer{chunk.length},
        static_cast<const char*>(chunk.buffers[1]) + chunk.offset * dtype.itemsize(), owner);
    if (chunk.buffers[0] == nullptr) {
      chunks.append(values);
      continue;
    }
    const py::array_t<std::uint8_t> bits((chunk.offset + chunk.length + 7) / 8,
                                         static_cast<const std::uint8_t*>(chunk.buffers[0]), owner);
    chunks.append(py::make_tuple(values, bits, chunk.offset));
  }
}

}  // namespace

void bind_arrow(py::module_& module) { module.def("lend_chunks", &lend_chunks); }

}  // namespace gramfit::python
