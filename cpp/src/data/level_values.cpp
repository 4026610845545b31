#include "data/level_values.hpp"

#include <algorithm>
#include <chrono>

#include "algebra/dense.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

constexpr double kSecondsPerDay = 86400;
// Fewer digits than these fit a 64-bit integer, or a double if there is a fraction.
constexpr std::size_t kDigitsOfLongInteger = 20;
constexpr std::size_t kDigitsOfLongDecimal = 16;

// Takes pieces off the front of a text. Once one is not there, `fits` is false for good.
struct TextCursor {
  bool skip(std::string_view piece) {
    if (!rest.starts_with(piece)) return false;
    rest.remove_prefix(piece.size());
    return true;
  }
  void expect(std::string_view piece) { fits = skip(piece) && fits; }

  std::string_view digits() {
    const auto end = std::ranges::find_if(rest, [](char c) { return c < '0' || c > '9'; });
    const std::string_view run = rest.substr(0, end - rest.begin());
    rest.remove_prefix(run.size());
    return run;
  }
  /// The value of the first `width` digits, as if zeros followed.
  static double leading(std::string_view run, std::size_t width) {
    double value = 0;
    for (std::size_t i = 0; i < width; ++i)
      value = 10 * value + (i < run.size() ? run[i] - '0' : 0);
    return value;
  }
  double number(std::size_t fewest, std::size_t most) {
    const std::string_view run = digits();
    fits = fits && run.size() >= fewest && run.size() <= most;
    return fits ? leading(run, run.size()) : 0;
  }
  /// Hours, minutes and seconds, as seconds and nanoseconds.
  std::pair<double, double> clock() {
    double seconds = number(1, 2);
    for (int part = 0; part < 2; ++part) {
      expect(":");
      seconds = 60 * seconds + number(2, 2);
    }
    const std::string_view fraction = skip(".") ? digits() : "";
    fits = fits && fraction.size() <= 9;
    return {seconds, leading(fraction, 9)};
  }
  [[nodiscard]] bool finished() const { return fits && rest.empty(); }

  std::string_view rest;
  bool fits = true;
};

// As in 89470000000000000001. The leading digits place it among the doubles.
bool read_long_number(TextCursor text, LevelValue& value) {
  const bool negative = text.skip("-");
  const std::string_view whole = text.digits();
  const std::string_view fraction = text.skip(".") ? text.digits() : "";
  const std::size_t fewest =
      fraction.empty() ? kDigitsOfLongInteger - (negative ? 1 : 0) : kDigitsOfLongDecimal;
  if (!text.finished() || whole.empty() || whole.size() + fraction.size() < fewest ||
      (whole.size() > 1 && whole[0] == '0'))
    return false;
  constexpr std::size_t kExact = 15;
  const double size =
      whole.size() > kExact
          ? TextCursor::leading(whole, kExact) * std::pow(10.0, whole.size() - kExact)
          : TextCursor::leading(whole, whole.size()) + TextCursor::leading(fraction, kExact) / 1e15;
  value.hi = negative ? -size : size;
  return true;
}

// As in 2024-01-01 00:00:00+09:00.
bool read_instant(TextCursor text, LevelValue& value) {
  const std::chrono::year year(static_cast<int>(text.number(4, 4)));
  text.expect("-");
  if (!text.fits) return false;
  const std::chrono::month month(static_cast<unsigned>(text.number(2, 2)));
  text.expect("-");
  const std::chrono::year_month_day date = year / month / static_cast<int>(text.number(2, 2));
  if (!text.skip("T")) text.expect(" ");
  const auto [seconds, nanoseconds] = text.clock();
  double offset = 0;
  if (!text.skip("Z")) {
    const double sign = text.skip("-") ? -1 : 1;
    if (sign > 0) text.expect("+");
    offset = 3600 * text.number(2, 2);
    text.expect(":");
    offset += 60 * text.number(2, 2);
    offset = sign * (offset + (text.skip(":") ? text.number(2, 2) : 0));
  }
  if (!text.finished() || !date.ok()) return false;
  const auto days = static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  value.hi = days * kSecondsPerDay + seconds - offset;
  value.lo = nanoseconds;
  return true;
}

// As in "7 days, 0:00:00" or "1:30:00", and as pandas writes them to a file.
bool read_duration(TextCursor text, LevelValue& value) {
  TextCursor days = text;
  const double sign = days.skip("-") ? -1 : 1;
  double whole = sign * days.number(1, 10) * kSecondsPerDay;
  days.expect(" day");
  if (days.fits) {
    for (const std::string_view piece : {"s", ",", " ", "+"}) days.skip(piece);
    text = days;
  } else {
    whole = 0;
  }
  const auto [seconds, nanoseconds] = days.finished() ? std::pair(0.0, 0.0) : text.clock();
  if (!text.finished()) return false;
  value.hi = whole + seconds;
  value.lo = nanoseconds;
  return true;
}

Dd number_in(const Level& level) {
  return std::visit(
      []<class T>(const T& held) -> Dd {
        if constexpr (std::is_same_v<T, std::string>) {
          return 0;
        } else if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
          const T low = held & 0xFFFFFFFF;
          return Dd::normalised(static_cast<double>(held - low), static_cast<double>(low));
        } else {
          return static_cast<double>(held);
        }
      },
      level);
}

}  // namespace

LevelValue::LevelValue(const Level& level) {
  if (!is_text(level)) {
    const Dd number = number_in(level);
    hi = number.hi + 0.0;  // −0 becomes 0.
    lo = number.lo + 0.0;
    return;
  }
  *this = of_text(std::get<std::string>(level));
}

LevelValue LevelValue::of_text(std::string_view words) {
  LevelValue value(false);
  value.words = words;
  value.kind = Kind::text;
  if (words.empty() || words[0] > '9') return value;
  if (read_long_number({words}, value)) {
    value.kind = Kind::number;
  } else if (read_instant({words}, value)) {
    value.kind = Kind::instant;
    value.words = {};
  } else if (read_duration({words}, value)) {
    value.kind = Kind::duration;
  }
  return value;
}

bool LevelValue::operator<(const LevelValue& other) const {
  if (std::tie(kind, hi, lo) != std::tie(other.kind, other.hi, other.lo))
    return std::tie(kind, hi, lo) < std::tie(other.kind, other.hi, other.lo);
  return kind == Kind::number && std::signbit(hi) ? other.words < words : words < other.words;
}

std::string level_text(const Level& level) {
  if (const auto* flag = std::get_if<bool>(&level)) return *flag ? "True" : "False";
  return std::visit([](const auto& held) { return text(held); }, level);
}

std::string level_quoted(const Level& level) {
  return is_text(level) ? join("'", level_text(level), "'") : level_text(level);
}

std::string level_key(const Level& level) {
  const LevelValue value(level);
  if (value.kind == LevelValue::Kind::instant) return join("@", value.hi, "+", value.lo);
  return is_text(level) ? level_quoted(level) : join(value.hi, "+", value.lo);
}

std::vector<std::int32_t> ranks_of(const Dictionary& dictionary) {
  std::vector<std::pair<LevelValue, std::int32_t>> sorted;
  sorted.reserve(dictionary.levels.size());
  for (const Level& level : dictionary.levels) sorted.emplace_back(level, sorted.size());
  const auto before = [](const auto& a, const auto& b) {
    return a.first < b.first || (!(b.first < a.first) && a.second < b.second);
  };
  if (!std::ranges::is_sorted(sorted, before)) std::ranges::sort(sorted, before);
  std::vector<std::int32_t> ranks(sorted.size());
  for (std::int32_t i = 0; i < std::ssize(sorted); ++i) {
    const auto& [value, code] = sorted[i];
    const bool repeats = i > 0 && value == sorted[i - 1].first;
    ranks[code] = repeats ? ranks[sorted[i - 1].second] : dictionary.ordered ? code : i;
  }
  return ranks;
}

void require_one_kind(const std::vector<Level>& before, const std::vector<Level>& now,
                      const std::string& column) {
  const auto is_number = [](const Level& level) {
    return LevelValue(level).kind == LevelValue::Kind::number;
  };
  const auto clash = [&](const std::vector<Level>& numbers, const std::vector<Level>& texts) {
    return !std::ranges::all_of(numbers, is_text) && std::ranges::all_of(numbers, is_number) &&
           std::ranges::all_of(texts, is_text) && !std::ranges::all_of(texts, is_number);
  };
  if (!clash(before, now) && !clash(now, before)) return;
  const auto kind = [&](const std::vector<Level>& levels) {
    return join(std::ranges::all_of(levels, is_number) ? "numbers" : "text", ", such as ",
                level_quoted(levels.back()));
  };
  refuse(column, " had ", kind(before), ", and now has ", kind(now),
         "; read it with the same dtype every time");
}

}  // namespace gramfit::detail
