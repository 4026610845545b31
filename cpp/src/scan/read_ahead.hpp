// One scan of a source, in which each batch is read while the one before it is in use.
#pragma once

#include <future>
#include <gramfit/row_source.hpp>

#include "runtime/runtime.hpp"

namespace gramfit::detail {

class ReadAhead {
 public:
  explicit ReadAhead(RowSource& source) : reader_(source.scan()) {}

  /// The next batch that has rows, or null. It lasts until the next call.
  Batch* next(Runtime& runtime);

 private:
  RowSource::Reader reader_;
  std::optional<Batch> batch_;
  std::future<std::optional<Batch>> coming_;  // It is the last, so it is awaited first.
};

}  // namespace gramfit::detail
