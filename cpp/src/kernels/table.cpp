// The descriptor of one instruction set.
#include "kernels/simd.hpp"

namespace gramfit::detail::GRAMFIT_ISA {

extern const Kernels kKernels;
constinit const Kernels kKernels{GRAMFIT_ISA_NAME, kLanes, kPack,  kProducts, kVectors,
                                 kBases,           kBands, kSmall, kLevels,   kFamilies};

}  // namespace gramfit::detail::GRAMFIT_ISA
