// The operating system's side of platform.hpp, for Linux, macOS and their relatives.
#ifndef _WIN32

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <memory>
#include <random>
#include <system_error>
#include <thread>

#include "runtime/cgroup.hpp"
#include "runtime/platform.hpp"

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#endif

namespace gramfit::detail {

#ifdef __linux__
namespace {

// Reading the quota takes as long as a small fit, so it is read at most once a second. There is no
// lock, which a fork could leave held.
double recent_quota() {
  static std::atomic<double> quota = 0;
  static std::atomic<std::time_t> read_at = 0;
  if (const std::time_t now = std::time(nullptr); now != read_at) {
    quota = ControlGroups().processors();
    read_at = now;
  }
  return quota;
}

}  // namespace
#endif

Affinity current_affinity() {
  Affinity affinity{};
#ifdef __linux__
  sched_getaffinity(0, sizeof affinity, reinterpret_cast<cpu_set_t*>(affinity.data()));
#endif
  return affinity;
}

void set_affinity([[maybe_unused]] const Affinity& affinity) {
#ifdef __linux__
  sched_setaffinity(0, sizeof affinity, reinterpret_cast<const cpu_set_t*>(affinity.data()));
#endif
}

int usable_processors() {
#ifdef __linux__
  int allowed = 0;
  for (const std::uint64_t word : current_affinity()) allowed += std::popcount(word);
  if (allowed > 0) return static_cast<int>(std::min<double>(allowed, std::ceil(recent_quota())));
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

std::thread start_without_signals(std::function<void()> run) {
  return std::thread([run = std::move(run)] {
    sigset_t blocked;
    sigfillset(&blocked);
    // These come from the thread's own instructions, or are for profiling it.
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    run();
  });
}

void on_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

void on_unload(void (*stop)()) { std::atexit(stop); }

double available_memory() {
#ifdef __linux__
  constexpr double kUnknown = std::numeric_limits<double>::infinity();
  double bytes = 1024 * read_number("/proc/meminfo", "MemAvailable:", kUnknown);
  bytes = std::min(bytes, ControlGroups().free_memory());
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const double mapped = 1024 * read_number("/proc/self/status", "VmSize:", 0);
    bytes = std::min(bytes, static_cast<double>(limit.rlim_cur) - mapped);
  }
  return bytes;
#else
  // macOS keeps few pages free, and compresses others on demand, so all of its memory counts.
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
#endif
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  const std::string target = real ? real.get() : path;
  const std::string folder = target.substr(0, target.rfind('/') + 1);
  const std::string draft = folder + "." + std::to_string(std::random_device()()) + ".tmp";
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) throw std::system_error(errno, std::generic_category(), path);
  struct stat old{};
  bool fine = stat(target.c_str(), &old) != 0 || fchmod(file, old.st_mode & 07777) == 0;
  while (fine && !bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), std::min<std::size_t>(bytes.size(), 1 << 30));
    fine = written >= 0 || errno == EINTR;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  fine = fine && fsync(file) == 0 && rename(draft.c_str(), target.c_str()) == 0;
  const int error = errno;
  close(file);
  if (!fine) {
    unlink(draft.c_str());
    throw std::system_error(error, std::generic_category(), path);
  }
  // The new name survives a power cut only once the folder is on disk too.
  if (const int entries = open((folder + ".").c_str(), O_RDONLY | O_CLOEXEC); entries >= 0) {
    fsync(entries);
    close(entries);
  }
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

#endif
