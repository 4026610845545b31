// The caller's own function of a block of rows.
#include <algorithm>

#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

class CustomTerm : public Term {
 public:
  CustomTerm(Basis::Function function, std::string name, bool thread_safe)
      : function_(std::move(function)), name_(std::move(name)), thread_safe_(thread_safe) {}

  [[nodiscard]] std::string kind() const override { return "custom"; }
  [[nodiscard]] Record arguments() const override {
    return {{"function", {function_}}, {"name", {name_}}};
  }
  [[nodiscard]] std::string function_name() const override { return name_; }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return std::nullopt;
  }
  [[nodiscard]] bool thread_safe() const override { return thread_safe_; }

  [[nodiscard]] Index probe_width(const Source& x) const override {
    constexpr Index kProbeRows = 5;
    for (Index first = 0; first < x.rows(); first += kProbeRows) {
      Matrix inputs(std::min(kProbeRows, x.rows() - first), x.cols());
      for (Index i = 0; i < inputs.rows(); ++i) {
        for (Index j = 0; j < inputs.cols(); ++j) inputs(i, j) = x.at(first + i, j).hi;
      }
      std::vector<bool> finite;
      if (const Index width = run(std::move(inputs), finite).cols()) return width;
    }
    if (x.rows() > 0) x.require_finite(0);
    return function_(Matrix(0, x.cols())).cols();
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    Matrix inputs(x.rows, std::ssize(x.columns));
    for (Index j = 0; j < inputs.cols(); ++j) {
      map(inputs).col(j) = Eigen::Map<const VecD>(x.columns[j].hi, x.rows);
    }
    std::vector<bool> finite;
    const Matrix values = run(std::move(inputs), finite);
    if (values.rows() > 0 && values.cols() != out.cols) {
      refuse("the custom basis '", name_, "' returned shape (", values.rows(), ", ", values.cols(),
             ") where it had ", out.cols, " columns before; their number must not change");
    }
    for (Index j = 0; j < out.cols; ++j) {
      double* column = columns(out, j).hi;
      for (Index i = 0, next = 0; i < x.rows; ++i) column[i] = finite[i] ? values(next++, j) : kNaN;
      std::fill(column + x.rows, column + out.rows, 0.0);
    }
    clear_low_parts(out);
  }

  void blame(Index row, Index column) const override {
    refuse("the custom basis '", name_, "' returned a NaN or an infinity at row ", row, ", column ",
           column, "; make it finite on all of X");
  }

 private:
  // The function never sees a row that is not finite: such a row is absent, or is refused later.
  Matrix run(Matrix inputs, std::vector<bool>& finite) const {
    Index kept = 0;
    finite.resize(inputs.rows());
    for (Index i = 0; i < inputs.rows(); ++i) {
      finite[i] = map(inputs).row(i).allFinite();
      if (finite[i]) map(inputs).row(kept++) = map(inputs).row(i);
    }
    if (kept == 0) return {};
    if (kept < inputs.rows()) inputs = to_matrix(map(inputs).topRows(kept));
    Matrix values = function_(inputs);
    if (values.rows() != kept || values.cols() == 0) {
      refuse("the custom basis '", name_, "' returned shape (", values.rows(), ", ", values.cols(),
             ") for ", kept, " rows; it must return one row of features for each");
    }
    return values;
  }

  Basis::Function function_;
  std::string name_;
  bool thread_safe_;
};

}  // namespace
}  // namespace detail

Basis Basis::custom(Function function, std::string name, bool thread_safe) {
  if (!function)
    detail::refuse("the function of the custom basis '", name, "' is empty; give a callable");
  return Basis(
      std::make_shared<detail::CustomTerm>(std::move(function), std::move(name), thread_safe));
}

}  // namespace gramfit
