// Exceptions. Bad input of every other kind throws std::invalid_argument.
#pragma once

#include <gramfit/export.hpp>
#include <stdexcept>

namespace gramfit {

/// The working memory of a problem cannot be had. Thrown before it is allocated, with its size.
class GRAMFIT_API TooLarge : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// `Options::cancel` returned true.
class GRAMFIT_API Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("the computation was cancelled") {}
};

}  // namespace gramfit
