// The choice of instruction set.
#include <Eigen/Core>
#include <algorithm>
#include <cstdlib>
#include <gramfit/config.hpp>
#include <string>

#include "runtime/platform.hpp"
#include "runtime/refuse.hpp"
#include "runtime/runtime.hpp"

namespace gramfit {
namespace detail {
namespace {

const Kernels& choose_kernels() {
  const std::vector<const Kernels*> supported = supported_kernels();
  const char* setting = std::getenv("GRAMFIT_ISA");
  const std::string name = setting != nullptr ? setting : "";
  std::size_t level = 2;
  if (name == "baseline" || name == "sse2" || name == "neon") {
    level = 0;
  } else if (name == "avx2") {
    level = 1;
  } else if (!name.empty() && name != "avx512") {
    refuse("GRAMFIT_ISA is '", name, "'; set it to baseline, avx2 or avx512, or unset it");
  }
  return *supported[std::min(level, supported.size() - 1)];
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

}  // namespace detail

Config config() {
  Config result;
  result.version = GRAMFIT_VERSION;
  result.compiler = GRAMFIT_COMPILER;
#ifdef EIGEN_VERSION_STRING
  result.eigen = EIGEN_VERSION_STRING;
#else
  result.eigen =
      detail::join(EIGEN_WORLD_VERSION, ".", EIGEN_MAJOR_VERSION, ".", EIGEN_MINOR_VERSION);
#endif
  result.isa = detail::kernels().name;
  for (const detail::Kernels* table : detail::supported_kernels()) {
    result.supported_isas.emplace_back(table->name);
  }
  result.threads = detail::default_threads();
  return result;
}

}  // namespace gramfit
