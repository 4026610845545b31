#pragma once

#include <algorithm>
#include <chrono>

// The best time in seconds, over a second of tries.
template <class Call>
double best_time(Call call) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::seconds(1);
  double best = 1e9;
  for (auto start = Clock::now(); start < end; start = Clock::now()) {
    call();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}
