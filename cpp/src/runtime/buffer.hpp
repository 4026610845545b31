// Scratch memory for the kernels.
#pragma once

#include <cstddef>
#include <gramfit/export.hpp>
#include <memory>

#include "runtime/platform.hpp"

namespace gramfit::detail {

constexpr Index kCacheLine = 64;

constexpr Index divide_up(Index n, Index by) { return (n + by - 1) / by; }
constexpr Index round_up(Index n, Index multiple) { return divide_up(n, multiple) * multiple; }

/// Uninitialised values that start on a cache line.
template <class T>
class Buffer {
 public:
  /// Room for `count` values. Growing loses the old ones.
  T* reserve(Index count) {
    if (count > capacity_) {
      std::size_t bytes = count * sizeof(T) + kCacheLine;
      storage_ = std::make_unique_for_overwrite<T[]>(bytes / sizeof(T));
      void* start = storage_.get();
      prefer_large_pages(start, bytes);
      data_ = static_cast<T*>(std::align(kCacheLine, count * sizeof(T), start, bytes));
      capacity_ = count;
    }
    return data_;
  }
  [[nodiscard]] T* data() const { return data_; }

 private:
  std::unique_ptr<T[]> storage_;
  T* data_ = nullptr;
  Index capacity_ = 0;
};

}  // namespace gramfit::detail
