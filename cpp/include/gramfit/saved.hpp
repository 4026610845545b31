// Saved fits, which C++ and Python both write and read. docs/saving.md describes the file.
//
// Ownership: a LoadedFit never changes, and its copies share their memory.
// Exceptions: a file that is truncated, damaged, foreign or newer throws std::invalid_argument, and
// says which. One that cannot be read or written throws std::system_error.
// Threads: any number may use one LoadedFit at once.
#pragma once

#include <concepts>
#include <gramfit/glm.hpp>
#include <gramfit/instruments.hpp>
#include <gramfit/many.hpp>
#include <gramfit/moments.hpp>
#include <string_view>
#include <variant>

namespace gramfit {

/// Each kind comes before those that it derives from.
using AnyFit = std::variant<IvFit, LeastSquaresFit, RidgeCVFit, RidgeFit, LassoCVFit, LassoFit,
                            Posterior, GlmFit, AdditiveFit, RollingFits, GroupedFits>;

/// One value of a row: a number, or the name of a level, which it does not copy.
struct Cell {
  constexpr Cell() = default;
  constexpr Cell(double value) : number(value) {}
  /// Integers keep all 64 bits.
  template <std::integral T>
  constexpr Cell(T value) : number(static_cast<double>(value)) {
    if constexpr (sizeof(T) == 8) {
      const T rest = value & 0xFFFFFFFF;
      low = static_cast<double>(rest) - (number - static_cast<double>(value - rest));
    }
  }
  constexpr Cell(std::string_view level) : name(level) {}
  constexpr Cell(const char* level) : name(level) {}
  Cell(const std::string& level) : name(level) {}

  double number = std::numeric_limits<double>::quiet_NaN();
  double low = 0;
  std::string_view name;
};

/// What a fit needs to know of a row. Dates are days since 1970, and durations are days.
struct Input {
  std::string name;
  std::vector<Level> levels;  ///< Empty for a number.
  /// For a column that a formula derives, its expression with the names of columns in backticks.
  /// The caller computes it.
  std::string derived;
};

// NOLINTBEGIN(readability-redundant-member-init)
struct RowOptions {
  std::optional<Band> band{};  ///< A generalized linear model has only Band::curve.
  Index target = 0;
  double weight = 1;            ///< That of the observation.
  std::span<double> scratch{};  ///< See LoadedFit::scratch_size.
};
// NOLINTEND(readability-redundant-member-init)

/// What Fit::predict_with_effects, predict_std and predict_interval would give. What was not asked
/// for, or cannot be had, is NaN.
struct Prediction {
  /// `out_of_range` is for a gap, a cell of the wrong kind, an overflow or a bad option.
  /// `singular` is for a row whose value the data do not determine. `unprepared` is for a band that
  /// the fit has not, and for rolling fits.
  Status status = Status::unprepared;
  double value = std::numeric_limits<double>::quiet_NaN();
  double deviation = std::numeric_limits<double>::quiet_NaN();
  double lower = std::numeric_limits<double>::quiet_NaN();
  double upper = std::numeric_limits<double>::quiet_NaN();
};

class GRAMFIT_API LoadedFit {
 public:
  /// It may only be assigned to.
  LoadedFit() = default;

  [[nodiscard]] const AnyFit& fit() const noexcept;
  /// The fit as its own type or as one that it derives from, such as Fit. Throws for any other.
  template <class T>
  [[nodiscard]] const T& as() const {
    const auto cast = []<class Own>(const Own& own) -> const T* {
      if constexpr (std::is_base_of_v<T, Own>) return &own;
      return nullptr;
    };
    const T* found = std::visit(cast, fit());
    if (found == nullptr) refuse_kind();
    return *found;
  }

  /// The cells of a row, in order: the columns that the basis reads, the absorbed keys and the
  /// inputs of their slopes or the key of grouped fits, and any offset. None is listed twice.
  [[nodiscard]] const std::vector<Input>& inputs() const noexcept;
  /// The place of one among them. Throws if there is none of that name.
  [[nodiscard]] Index input(std::string_view name) const;

  /// Never allocates, locks or throws. It uses at most 64 kB of the stack.
  [[nodiscard]] Prediction predict_row(std::span<const Cell> row,
                                       const RowOptions& options = {}) const noexcept;
  [[nodiscard]] Prediction predict_row(std::initializer_list<Cell> row,
                                       const RowOptions& options = {}) const noexcept {
    return predict_row(std::span(row.begin(), row.size()), options);
  }
  /// 0, unless a row has thousands of features that are not zero. Each thread must then give so
  /// many doubles of its own as RowOptions::scratch, or the status is `wrong_size`.
  [[nodiscard]] std::size_t scratch_size() const noexcept;

  // The rest is not part of the interface.
  struct Impl;
  explicit LoadedFit(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  [[nodiscard]] const Impl& impl() const noexcept { return *impl_; }

 private:
  [[noreturn]] void refuse_kind() const;

  std::shared_ptr<const Impl> impl_;
};

/// A crash leaves the old file or the new one. The path is in UTF-8. Throws for a custom basis.
GRAMFIT_API void save(AnyFit fit, const std::string& path);
/// This keeps what Python stored, such as the formula.
GRAMFIT_API void save(const LoadedFit& fit, const std::string& path);
/// `level` is that of the bands of predict_row.
GRAMFIT_API LoadedFit load(const std::string& path, double level = 0.95);

/// The same, for the contents of such a file.
GRAMFIT_API std::string to_bytes(AnyFit fit);
GRAMFIT_API LoadedFit from_bytes(std::string_view bytes, double level = 0.95);

}  // namespace gramfit
