// How bad input is turned away.
#pragma once

#include <concepts>
#include <cstdint>
#include <gramfit/export.hpp>
#include <string>
#include <type_traits>
#include <variant>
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

/// Refers to text, or holds a number. A message is a list of these, so that it needs no code of its
/// own. There are hundreds of them.
struct MessagePart {
  MessagePart(const char* words) : value(words) {}
  MessagePart(const std::string& words) : value(&words) {}
  MessagePart(double number) : value(number) {}
  template <std::integral T>
  MessagePart(T number)
      : value(std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>{number}) {}

  std::variant<const char*, const std::string*, double, std::int64_t, std::uint64_t> value;
};
using Message = std::initializer_list<MessagePart>;

std::string spelled(Message message);

template <class... Parts>
__attribute__((always_inline)) inline std::string join(const Parts&... parts) {
  return spelled({parts...});
}

/// The first few names, in quotes, and how many more there are.
std::string listing(const std::vector<std::string>& names);

[[noreturn]] __attribute__((cold)) void throw_invalid(Message message);

/// Throws std::invalid_argument. The message names the argument, the value and the cure.
template <class... Parts>
[[noreturn]] __attribute__((always_inline)) inline void refuse(const Parts&... parts) {
  throw_invalid({parts...});
}

/// Whether this many doubles can be had.
bool fits_in_memory(double doubles);
[[noreturn]] __attribute__((cold)) void throw_too_large(double doubles, Message what);

/// Throws TooLarge unless this many doubles can be had. The parts say what they are for.
template <class... Parts>
__attribute__((always_inline)) inline void require_memory(double doubles, const Parts&... parts) {
  if (!fits_in_memory(doubles)) throw_too_large(doubles, {parts...});
}

/// a·b where it may exceed any integer.
inline double cells(Index a, Index b) { return static_cast<double>(a) * static_cast<double>(b); }

}  // namespace gramfit::detail
