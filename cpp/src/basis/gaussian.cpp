// Gaussian bumps of one width around given centres.
#include <algorithm>

#include "algebra/panel_matrix.hpp"
#include "basis/term.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {
namespace detail {
namespace {

// From this many inputs and centres, a matrix product is faster than differences.
constexpr Index kFewestForProduct = 12;

class GaussianTerm : public Term {
 public:
  GaussianTerm(const View& centers, double width)
      : centers_(read_points(centers, "centers")), inputs_(centers.cols), width_(width) {
    if (inputs_ >= kFewestForProduct && std::ssize(centers_) >= kFewestForProduct * inputs_)
      pack_centers();
  }

  [[nodiscard]] std::string kind() const override { return "gaussian"; }
  [[nodiscard]] Record arguments() const override {
    const auto rows = map(centers_).reshaped(inputs_, std::ssize(centers_) / inputs_).transpose();
    return {{"centers", {to_matrix(rows)}}, {"width", {width_}}};
  }

  void require_inputs(Index count) const override {
    if (count == inputs_) return;
    refuse("the Gaussian centers have ", inputs_, " coordinates but the basis is given ", count,
           " columns; make them agree, or place it with .on(columns)");
  }

  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override {
    return std::ssize(centers_) / inputs_;
  }

  void evaluate(const TermInputs& x, const Columns& out) const override {
    const double* squares = middle_.size() > 0 ? multiply(x, out) : nullptr;
    for (Index j = 0; j < out.cols; ++j) {
      const Bump bump{&centers_[j * inputs_], inputs_, width_, squares,
                      squares != nullptr ? center_squares_[j] : 0.0};
      kernels().bases.gaussian(x.columns.data(), bump, columns(out, j).hi);
    }
    clear_low_parts(out);
  }

  double evaluate_row(const RowInputs& x, Index width, RowEntry* out) const override {
    for (Index j = 0; j < width; ++j) {
      double squares = 0;
      for (Index d = 0; d < inputs_; ++d) {
        const double z = (x.values[d].hi - centers_[j * inputs_ + d] + x.values[d].lo) / width_;
        squares += z * z;
      }
      out[j] = entry_of(j, std::exp(-squares / 2));
    }
    return 0;
  }

  // At z widths from the centre, the slope is φ·z/width. A column's own size tells its typical z.
  [[nodiscard]] VecD sensitivity(const TermSummary& summary) const override {
    VecD result = summary.size;
    const VecD inexact = (summary.magnitude.array() > 0).cast<double>();
    for (Index j = 0; j < result.size() && inexact.any(); ++j) {
      if (result[j] == 0) continue;
      const double z = std::sqrt(std::max(0.0, -2 * std::log(result[j] / summary.root_weight)));
      const double far = Eigen::Map<const VecD>(&centers_[j * inputs_], inputs_)
                             .cwiseProduct(inexact)
                             .cwiseAbs()
                             .maxCoeff();
      result[j] *= 1 + z * (far / width_ + z);
    }
    return result;
  }

 private:
  // With many inputs, ‖x − c‖² is ‖x‖² + ‖c‖² − 2·x·c, and the last term is a matrix product.
  // Points are taken in widths from the middle of the centres, so that an offset does not make it
  // cancel.
  void pack_centers() {
    MatD points = Eigen::Map<const MatD>(centers_.data(), inputs_, std::ssize(centers_) / inputs_);
    middle_ = (points / static_cast<double>(points.cols())).rowwise().sum();
    points = (points.colwise() - middle_) / width_;
    center_squares_ = points.colwise().squaredNorm();
    packed_centers_.emplace(points);
  }

  // Writes each x·c, and returns each ‖x‖².
  const double* multiply(const TermInputs& x, const Columns& out) const {
    const Columns points = lay_out(x.scratch, out, inputs_ + 1, false);
    double* squares = columns(points, inputs_).hi;
    std::fill_n(squares, out.rows, 0.0);
    for (Index d = 0; d < inputs_; ++d)
      kernels().bases.add_offsets(x.columns[d], middle_[d], width_, columns(points, d).hi, squares);
    multiply_columns(columns(points, 0, inputs_), packed_centers_.value().operand(), out,
                     Update::assign);
    return squares;
  }

  std::vector<double> centers_;  // Row by row.
  Index inputs_;
  double width_;
  VecD middle_;
  VecD center_squares_;
  std::optional<PanelMatrix> packed_centers_;
};

}  // namespace
}  // namespace detail

Basis Basis::gaussian(const View& centers, double width) {
  detail::require_positive("width", width);
  return Basis(std::make_shared<detail::GaussianTerm>(centers, width));
}

}  // namespace gramfit
