// The names of the kinds of error, and of the families.
#include <algorithm>
#include <array>
#include <gramfit/options.hpp>

namespace gramfit {
namespace {

constexpr std::array kErrorNames{"classical", "HC0",       "HC1",        "HC2",
                                 "HC3",       "clustered", "Newey-West", "Driscoll-Kraay",
                                 "jackknife", "usual"};
constexpr std::array kFamilyNames{"binomial", "poisson", "gamma", "tweedie"};

template <class Enum, class Names>
std::optional<Enum> enumerator_named(const Names& names, const std::string& name) {
  const auto place = std::ranges::find(names, name) - names.begin();
  if (place == std::ssize(names)) return std::nullopt;
  return static_cast<Enum>(place);
}

}  // namespace

std::string name_of(Errors errors) { return kErrorNames.at(static_cast<std::size_t>(errors)); }

std::optional<Errors> detail::errors_named(const std::string& name) {
  return enumerator_named<Errors>(kErrorNames, name);
}

std::string name_of(Family::Kind kind) { return kFamilyNames.at(static_cast<std::size_t>(kind)); }

std::optional<Family::Kind> detail::family_named(const std::string& name) {
  return enumerator_named<Family::Kind>(kFamilyNames, name);
}

}  // namespace gramfit
