// The rows of a fit in coordinates where its penalised Gram matrix, with the intercept, is the
// identity. Their squares there add up to the leverages, and with the residuals they make the
// scores of every robust covariance, however ill-conditioned the features are.
#pragma once

#include "fixed_effects/absorbed.hpp"
#include "inference/embedding.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

class WhitenedRows {
 public:
  struct Scratch {
    BlockMultiplier::Scratch whitened;
    BlockMultiplier::Scratch fitted;
    BlockMultiplier::Scratch turned;
  };
  /// Both are times the roots of the weights, and last until the block or the scratch is used
  /// again.
  struct Values {
    Columns whitened;
    Columns residuals;  // In `unit`.
  };

  /// The design has the fit's features, and its targets from `first` on, which must share a root.
  /// `absorbed` is null unless it is the design's transform. Both must outlive this object. It
  /// works in double-double if the fit needs that, or if it is to be `precise`.
  WhitenedRows(const GaussianFit& fit, const Design& design, const Absorbed* absorbed, Index first,
               bool precise, Runtime& runtime)
      : WhitenedRows(fit, design, absorbed, {first, design.k()}, precise, nullptr, runtime) {}
  /// For these targets of the fit. With an `embedding`, which must outlive this object too, the
  /// design is the whole of that.
  WhitenedRows(const GaussianFit& fit, const Design& design, const Absorbed* absorbed, Span targets,
               bool precise, const Embedding* embedding, Runtime& runtime);

  [[nodiscard]] Index width() const { return functions.cols(); }
  [[nodiscard]] Index first() const { return first_; }
  [[nodiscard]] Index k() const { return unit.size(); }
  Values operator()(Rows rows, Block& block, Scratch& scratch) const;
  /// The same without the whitened rows.
  Columns residuals(Rows rows, Block& block, Scratch& scratch) const;
  /// From now on the whitened rows are times this matrix, before they are rounded to double.
  void turn(const GaussianFit& fit, const MatDd& matrix, Runtime& runtime);
  /// The leverages, and beside them 1 less each. A row that alone decides a coefficient has 1 and
  /// 0. There may be at most one absorbed factor.
  [[nodiscard]] MatD leverages(Rows rows, const Block& block, const Values& values,
                               Scratch& scratch) const;
  /// The error of each of those.
  [[nodiscard]] double leverage_error() const { return leverage_error_; }

  MatDd functions;  // Laid out as in RowFunctions. The intercept's is the last.
  VecD unit;        // K powers of two near the noise's deviation.
  bool extended;

 private:
  [[nodiscard]] BlockMultiplier scoring(const GaussianFit& fit, const MatDd& values,
                                        Runtime& runtime) const;

  Index first_;
  const Embedding* embedding_;
  VecD centre_;
  Indices observed_;  // For each target, that of the design which it holds, or −1.
  const Design& design_;
  const Absorbed* absorbed_;
  Standardisation standard_;
  double leverage_error_;
  std::optional<BlockMultiplier> turned_;
  std::optional<BlockMultiplier> whiten_;
  std::optional<BlockMultiplier> predict_;
};

/// Whether the residuals are so small a part of the targets' variance that double would cost them
/// digits.
inline bool has_small_residuals(const std::vector<double>& r2) {
  return (1 - map(r2).array() < 1e-10).any();
}

/// M × r, with (ΦᵀΦ)⁺ = root·rootᵀ.
MatD classical_root(const GaussianFit& fit, Runtime& runtime);

}  // namespace gramfit::detail
