#include "design/absorbed.hpp"

#include <array>

namespace gramfit::detail {

void Absorbed::subtract(Rows rows, const Indices& own, const double* scale,
                        const Columns& z) const {
  const Columns root = columns(z, z.cols - 1);
  const Index count = std::ssize(own);
  std::array<const double*, blocking::kRows> found{};
  for (std::size_t f = 0; f < effects.size(); ++f) {
    for (Index i = 0; i < rows.count; ++i) {
      // A row with no code has weight 0, so any level will do for it.
      found[i] = &effects[f](std::max(0, factors[f].of_row[rows[i]]), 0);
      __builtin_prefetch(found[i]);
      __builtin_prefetch(found[i] + effects[f].cols() - 1);
    }
    for (Index j = 0; j < count; ++j) {
      const Columns values = columns(z, j);
      const Index column = own[j];
      const double factor = scale != nullptr ? scale[j] : 1.0;
      for (Index i = 0; i < rows.count && values.lo == nullptr; ++i)
        values.hi[i] -= root.hi[i] * (found[i][column] * factor);
      for (Index i = 0; i < rows.count && values.lo != nullptr; ++i) {
        const Dd rest = Dd(values.hi[i], values.lo[i]) -
                        Dd(root.hi[i], root.lo[i]) * (found[i][column] * factor);
        values.hi[i] = rest.hi;
        values.lo[i] = rest.lo;
      }
    }
  }
}

}  // namespace gramfit::detail
