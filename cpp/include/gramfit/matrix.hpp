// The matrix type of results.
#pragma once

#include <cstddef>
#include <gramfit/export.hpp>
#include <vector>

namespace gramfit {

/// A dense row-major matrix that owns its values. Indices are not checked. Like a std::vector, it
/// may be read from several threads at once.
class GRAMFIT_API Matrix {
 public:
  Matrix() = default;
  /// Throws std::invalid_argument for a negative size, and TooLarge if it cannot fit in memory.
  Matrix(Index rows, Index cols, double value = 0.0);

  [[nodiscard]] Index rows() const noexcept { return rows_; }
  [[nodiscard]] Index cols() const noexcept { return cols_; }
  [[nodiscard]] std::size_t size() const noexcept { return values_.size(); }
  [[nodiscard]] double* data() noexcept { return values_.data(); }
  [[nodiscard]] const double* data() const noexcept { return values_.data(); }
  double& operator()(Index row, Index col = 0) noexcept { return data()[row * cols_ + col]; }
  double operator()(Index row, Index col = 0) const noexcept { return data()[row * cols_ + col]; }

  bool operator==(const Matrix&) const = default;

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<double> values_;
};

}  // namespace gramfit
