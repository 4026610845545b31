// The combinations of choices that are refused. Nothing here is part of the interface.
#pragma once

#include <gramfit/export.hpp>
#include <string>
#include <vector>

namespace gramfit::detail {

/// Any of the first choices is refused beside any of the second.
struct RefusalText {
  std::vector<std::string> first;
  std::vector<std::string> second;
  std::string reason;
};

GRAMFIT_API std::vector<RefusalText> refusals();

}  // namespace gramfit::detail
