// Questions for the processor and the operating system. No other code of the library asks them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace gramfit::detail {

enum class InstructionSet : unsigned char { baseline, avx2, avx512 };

/// The best that this processor and system can run.
InstructionSet best_instruction_set();
/// That, or a lower one named in GRAMFIT_ISA. Throws for an unknown name.
InstructionSet chosen_instruction_set();

/// The processors that this thread may run on, or the container's CPU quota, rounded up, if lower.
int usable_processors();

/// The processors that a thread may run on, in the system's own terms. All 0 if that is unknown.
using Affinity = std::array<std::uint64_t, 16>;
Affinity current_affinity();
void set_affinity(const Affinity& affinity);

/// Starts a thread that leaves the process's signals to the program's own threads.
std::thread start_without_signals(std::function<void()> run);

/// Has `before` called ahead of every fork, and `after` in both processes.
void on_fork(void (*before)(), void (*after)());

/// Sees to it that no thread outlives the library's code, which a program can unload: either `stop`
/// is called first, or the code stays loaded.
void on_unload(void (*stop)());

/// Bytes that this process can still allocate and touch; infinity if that is unknown.
double available_memory();

/// Writes a draft beside the file, and gives it the file's name once it is whole and on disk. The
/// path is in UTF-8. Throws std::system_error.
void replace_file(const std::string& path, std::string_view bytes);

/// Asks for large pages under memory that has not been touched yet.
void prefer_large_pages(void* data, std::size_t bytes);

}  // namespace gramfit::detail
