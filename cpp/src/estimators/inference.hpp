// Least squares with robust errors or absorbed effects.
#pragma once

#include <gramfit/fits.hpp>

namespace gramfit::detail {

[[nodiscard]] bool is_classical(const Inference& inference);

LeastSquaresFit fit_with_inference(const Data& x, const Data& y, const Options& options);

}  // namespace gramfit::detail
