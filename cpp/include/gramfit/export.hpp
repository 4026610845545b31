// Symbol visibility and the index type.
#pragma once

#include <cstdint>

// Only a shared build exports anything, so a static one never leaks out of the program it is in.
#ifdef GRAMFIT_SHARED
#define GRAMFIT_API __attribute__((visibility("default")))
#else
#define GRAMFIT_API
#endif

namespace gramfit {

using Index = std::int64_t;

}  // namespace gramfit
