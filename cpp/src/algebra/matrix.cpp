#include <gramfit/matrix.hpp>

#include "runtime/refuse.hpp"

namespace gramfit {

Matrix::Matrix(Index rows, Index cols, double value) : rows_(rows), cols_(cols) {
  if (rows < 0 || cols < 0) {
    detail::refuse("a matrix cannot be ", rows, " x ", cols, "; sizes must not be negative");
  }
  detail::require_memory(detail::cells(rows, cols), "a matrix of ", rows, " x ", cols);
  values_.assign(rows * cols, value);
}

}  // namespace gramfit
