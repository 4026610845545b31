#include "runtime/refuse.hpp"

#include <algorithm>
#include <cmath>
#include <gramfit/errors.hpp>
#include <iomanip>
#include <sstream>

#include "runtime/platform.hpp"

namespace gramfit::detail {
namespace {

constexpr double kAlwaysFits = 4e6;  // 32 MB: asking the system would cost more than it saves.
constexpr double kNeverFits = 1e15;

std::string size_text(double bytes) {
  if (bytes < 1e9) return text(std::round(bytes / 1e6)) + " MB";
  return text(std::round(bytes / 1e8) / 10) + " GB";
}

}  // namespace

// Levels are named by this, so different numbers must read differently. std::to_chars would do, but
// macOS has it only from version 13.3.
std::string text(double value) {
  if (std::isnan(value)) return "NaN";
  for (int digits = 15;; ++digits) {
    std::stringstream stream;
    stream.imbue(std::locale::classic());
    stream << std::setprecision(digits) << value;
    if (double read = 0; digits == 17 || (stream >> read && read == value)) return stream.str();
  }
}

std::string spelled(Message message) {
  std::string words;
  const auto add = [&]<class T>(T part) {
    if constexpr (std::is_same_v<T, const std::string*>) {
      words += *part;
    } else {
      words += text(part);
    }
  };
  for (const MessagePart& part : message) std::visit(add, part.value);
  return words;
}

std::string listing(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kMostNamed); ++i)
    list += join(i > 0 ? ", '" : "'", names[i], "'");
  return names.size() > kMostNamed ? join(list, " and ", names.size() - kMostNamed, " more") : list;
}

void throw_invalid(Message message) { throw std::invalid_argument(spelled(message)); }

bool fits_in_memory(double doubles) {
  return doubles < kAlwaysFits || (doubles < kNeverFits && 8 * doubles <= available_memory());
}

void throw_too_large(double doubles, Message what) {
  throw TooLarge(join(spelled(what), " needs ", size_text(8 * doubles), " of memory and ",
                      size_text(std::max(0.0, available_memory())),
                      " is available; make the problem smaller"));
}

}  // namespace gramfit::detail
