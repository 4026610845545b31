// All code that depends on the platform, apart from the vector types of kernels/simd.hpp.
#include "runtime/platform.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#endif

namespace gramfit::detail {

namespace baseline {
extern const Kernels kKernels;
}
#ifdef __x86_64__
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
#endif

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found{&baseline::kKernels};
#ifdef __x86_64__
  // These built-ins also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
  found.push_back(&avx2::kKernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    found.push_back(&avx512::kKernels);
  }
#endif
  return found;
}

int usable_processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

#ifdef __linux__
namespace {

// The number after `key` in a file of the kernel's, or its first number for an empty key.
double read_number(const char* path, const std::string& key, double otherwise) {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  double value = 0;
  return file >> value ? value : otherwise;
}

}  // namespace
#endif

double available_memory() {
  double bytes = std::numeric_limits<double>::infinity();
#ifdef __linux__
  bytes = 1024 * read_number("/proc/meminfo", "MemAvailable:", bytes);
  bytes = std::min(bytes, read_number("/sys/fs/cgroup/memory.max", "", bytes));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const double mapped = 1024 * read_number("/proc/self/status", "VmSize:", 0);
    bytes = std::min(bytes, static_cast<double>(limit.rlim_cur) - mapped);
  }
#endif
  return bytes;
}

void prefer_large_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kWorthAsking = std::size_t{4} << 20;
  if (bytes < kWorthAsking) return;
  const std::size_t skip = kPage - reinterpret_cast<std::uintptr_t>(data) % kPage;
  madvise(static_cast<char*>(data) + skip, bytes - skip, MADV_HUGEPAGE);
#endif
}

}  // namespace gramfit::detail
