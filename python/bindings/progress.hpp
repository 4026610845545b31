// What `progress=` means for one call.
#pragma once

#include "row_source.hpp"

namespace gramfit::python {

/// Reads the options from Python and, while it lives, shows the progress that they ask for. Make
/// and destroy it with the GIL held.
class Watched {
 public:
  explicit Watched(py::handle given);
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched();

  Options options;

 private:
  void report(double fraction);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  py::object function_;  // The caller's; or the bar's, once there is one.
  bool shows_bar_ = false;
};

/// Converts the arguments that all estimators share, then calls estimator(options, x, y) without
/// the GIL. If it takes a RowSource in place of those two, x may be the function for one.
template <class Estimator>
auto estimate(py::handle x, py::handle y, py::handle options, Estimator estimator) {
  const Watched watched(options);
  if constexpr (std::is_invocable_v<Estimator, const Options&, RowSource&>) {
    if (PyCallable_Check(x.ptr()) != 0) {
      const std::unique_ptr<RowSource> rows = row_source(x);
      return released([&] { return estimator(watched.options, *rows); });
    }
  }
  return released([&, inputs = to_data(x), targets = to_data(y)] {
    return estimator(watched.options, inputs, targets);
  });
}

}  // namespace gramfit::python
