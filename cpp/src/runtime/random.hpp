// Random numbers that are the same on every platform.
#pragma once

#include <cstdint>

namespace gramfit::detail {

/// One to one, and each bit of the result depends on all of those given.
inline std::uint64_t mixed_bits(std::uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

/// SplitMix64 (Steele, Lea and Flood, 2014), indexed so that any draw can be made on any thread.
class RandomStream {
 public:
  /// Streams of one seed are independent, and so are neighbouring seeds.
  explicit RandomStream(std::uint64_t seed, std::uint64_t stream = 0) : key_(draw(seed, stream)) {}

  /// Draw number `index`, uniform on [0, 1): its upper 53 bits.
  [[nodiscard]] double uniform(std::uint64_t index) const {
    return static_cast<double>(static_cast<std::int64_t>(draw(key_, index) >> 11)) * 0x1p-53;
  }

 private:
  static std::uint64_t draw(std::uint64_t key, std::uint64_t index) {
    return mixed_bits(key + (index + 1) * 0x9E3779B97F4A7C15);
  }

  std::uint64_t key_;
};

}  // namespace gramfit::detail
