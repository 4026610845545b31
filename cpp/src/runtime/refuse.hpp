// How bad input is turned away.
#pragma once

#include <gramfit/export.hpp>
#include <string>
#include <type_traits>
#include <vector>

namespace gramfit::detail {

/// The shortest text that reads back as the same number.
std::string text(double value);
inline std::string text(const std::string& words) { return words; }
template <class T>
  requires std::is_integral_v<T>
std::string text(T value) {
  return std::to_string(value);
}

template <class... Parts>
std::string join(const Parts&... parts) {
  std::string message;
  ((message += text(parts)), ...);
  return message;
}

/// The first few names, in quotes, and how many more there are.
std::string listing(const std::vector<std::string>& names);

[[noreturn]] void throw_invalid(const std::string& message);

/// Throws std::invalid_argument. The message names the argument, the value and the cure.
template <class... Parts>
[[noreturn]] __attribute__((cold)) void refuse(const Parts&... parts) {
  throw_invalid(join(parts...));
}

/// Whether this many doubles can be had.
bool fits_in_memory(double doubles);
[[noreturn]] void throw_too_large(double doubles, const std::string& what);

/// Throws TooLarge unless this many doubles can be had. The parts say what they are for.
template <class... Parts>
void require_memory(double doubles, const Parts&... parts) {
  if (!fits_in_memory(doubles)) throw_too_large(doubles, join(parts...));
}

/// a·b where it may exceed any integer.
inline double cells(Index a, Index b) { return static_cast<double>(a) * static_cast<double>(b); }

}  // namespace gramfit::detail
