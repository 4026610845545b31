// A sample of a column's distinct values: those with the least hashes. So it does not depend on the
// order of the rows, or on how often a value repeats.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/random.hpp"

namespace gramfit::detail {

class DistinctSample {
 public:
  void add(double value) {
    // Adding 0 makes one value of the two zeros. A hash is odd, so that 0 marks an empty slot.
    const std::uint64_t hash = mixed_bits(std::bit_cast<std::uint64_t>(value + 0.0)) | 1U;
    if (hash > greatest_ || !is_new(hash)) return;
    kept_.emplace_back(hash, value);
    if (2 * kept_.size() < slots_.size()) return;
    if (kept_.size() > kMost) {
      kept_ = least();
      greatest_ = kept_.back().first;
    }
    slots_.assign(4 * kept_.size(), 0);
    for (const Hashed& each : kept_) is_new(each.first);
  }

  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all;
    for (const Hashed& each : least()) all.push_back(each.second);
    return all;
  }

 private:
  using Hashed = std::pair<std::uint64_t, double>;
  static constexpr std::size_t kMost = 8192;

  bool is_new(std::uint64_t hash) {
    for (std::size_t place = hash / 2;; ++place) {
      std::uint64_t& slot = slots_[place & (slots_.size() - 1)];
      if (slot == hash) return false;
      if (slot != 0) continue;
      slot = hash;
      return true;
    }
  }

  [[nodiscard]] std::vector<Hashed> least() const {
    std::vector<Hashed> all = kept_;
    if (all.size() <= kMost) return all;
    std::ranges::nth_element(all, all.begin() + kMost - 1);
    all.resize(kMost);
    return all;
  }

  std::vector<Hashed> kept_;
  std::vector<std::uint64_t> slots_ = std::vector<std::uint64_t>(64);  // A power of two.
  std::uint64_t greatest_ = ~std::uint64_t{0};
};

}  // namespace gramfit::detail
