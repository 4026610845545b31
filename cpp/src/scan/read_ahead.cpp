#include "scan/read_ahead.hpp"

#include "data/source.hpp"

namespace gramfit {

RowSource::~RowSource() = default;

namespace detail {

SpreadRows::~SpreadRows() = default;

Batch* ReadAhead::next(Runtime& runtime) {
  for (;;) {
    batch_.reset();
    runtime.poll();
    if (coming_.valid()) {
      while (coming_.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
        runtime.poll();
      batch_ = coming_.get();
    } else {
      batch_ = reader_();
    }
    if (!batch_) return nullptr;
    if (runtime.threads_asked() != 1) coming_ = std::async(std::launch::async, std::ref(reader_));
    if (rows_in(batch_->x) > 0) return &*batch_;
  }
}

}  // namespace detail
}  // namespace gramfit
