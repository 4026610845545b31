// The names of the kinds of error.
#include <algorithm>
#include <array>
#include <gramfit/options.hpp>

namespace gramfit {
namespace {

constexpr std::array kErrorNames{"classical", "HC0",       "HC1",        "HC2",
                                 "HC3",       "clustered", "Newey-West", "Driscoll-Kraay",
                                 "jackknife"};

}  // namespace

std::string name_of(Errors errors) { return kErrorNames.at(static_cast<std::size_t>(errors)); }

std::optional<Errors> detail::errors_named(const std::string& name) {
  const auto place = std::ranges::find(kErrorNames, name) - kErrorNames.begin();
  if (place == std::ssize(kErrorNames)) return std::nullopt;
  return static_cast<Errors>(place);
}

}  // namespace gramfit
