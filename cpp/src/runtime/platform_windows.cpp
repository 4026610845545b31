// The operating system's side of platform.hpp, for Windows. It is compiled on its own, so that the
// macros of windows.h reach no other code.
#ifdef _WIN32

#include <windows.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <limits>
#include <random>
#include <system_error>
#include <utility>

#include "runtime/platform.hpp"

namespace gramfit::detail {

// A thread's affinity is a mask within one group of up to 64 processors.
Affinity current_affinity() {
  GROUP_AFFINITY own{};
  GetThreadGroupAffinity(GetCurrentThread(), &own);
  return {own.Mask, own.Group};
}

void set_affinity(const Affinity& affinity) {
  GROUP_AFFINITY own{};
  own.Mask = affinity[0];
  own.Group = static_cast<WORD>(affinity[1]);
  SetThreadGroupAffinity(GetCurrentThread(), &own, nullptr);
}

int usable_processors() { return std::max<int>(1, std::popcount(current_affinity()[0])); }

// Windows delivers Ctrl-C on a thread of its own.
std::thread start_without_signals(std::function<void()> run) { return std::thread(std::move(run)); }

void on_fork(void (* /*before*/)(), void (* /*after*/)()) {}

// A library is unloaded under a lock that a thread needs in order to end, so waiting for one there
// would hang. The library stays loaded instead, and its threads end with the process.
void on_unload(void (*stop)()) {
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(stop), &library);
}

// The second figure is what this process may still commit.
double available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (GlobalMemoryStatusEx(&status) == 0) return std::numeric_limits<double>::infinity();
  return static_cast<double>(std::min<DWORDLONG>(status.ullAvailPhys, status.ullAvailPageFile));
}

void replace_file(const std::string& path, std::string_view bytes) {
  const std::filesystem::path target(std::u8string(path.begin(), path.end()));
  const std::filesystem::path draft =
      target.parent_path() / ("." + std::to_string(std::random_device()()) + ".tmp");
  const auto failure = [&] {
    return std::system_error(static_cast<int>(GetLastError()), std::system_category(), path);
  };
  HANDLE file = CreateFileW(draft.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) throw failure();
  bool fine = true;
  for (DWORD written = 0; fine && !bytes.empty(); bytes.remove_prefix(written)) {
    const auto size = static_cast<DWORD>(std::min<std::size_t>(bytes.size(), 1 << 30));
    fine = WriteFile(file, bytes.data(), size, &written, nullptr) != 0;
  }
  fine = fine && FlushFileBuffers(file) != 0;
  fine = CloseHandle(file) != 0 && fine;
  if (fine && MoveFileExW(draft.c_str(), target.c_str(),
                          MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0)
    return;
  const DWORD error = GetLastError();
  DeleteFileW(draft.c_str());
  SetLastError(error);
  throw failure();
}

// Large pages need a privilege here that programs seldom have.
void prefer_large_pages(void* /*data*/, std::size_t /*bytes*/) {}

}  // namespace gramfit::detail

#endif
