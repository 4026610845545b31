// The rows of a least-squares fit in coordinates where its features, and its intercept, are
// orthonormal. Their squares there add up to the leverages, and with the residuals they make the
// scores of every robust covariance, however ill-conditioned the features are.
#pragma once

#include "results/predict.hpp"

namespace gramfit::detail {

class WhitenedRows {
 public:
  struct Scratch {
    BlockMultiplier::Scratch whitened;
    BlockMultiplier::Scratch fitted;
  };
  /// Both are times the roots of the weights, and last until the block or the scratch is used
  /// again.
  struct Values {
    Columns whitened;
    Columns residuals;  // In `unit`.
  };

  /// The design has the fit's features and its targets, and must outlive this object.
  WhitenedRows(const LeastSquaresFit& fit, const Design& design, Runtime& runtime);

  [[nodiscard]] Index width() const { return functions.cols(); }
  Values operator()(Rows rows, Block& block, Scratch& scratch) const;
  /// With at most one absorbed factor.
  [[nodiscard]] VecD leverages(Rows rows, const Block& block, const Values& values) const;

  MatDd functions;  // Laid out as in RowFunctions. The intercept's is the last.
  VecD unit;        // K powers of two near the noise's deviation.
  bool extended;

 private:
  const Design& design_;
  Standardisation standard_;
  double constant_square_;
  std::optional<BlockMultiplier> whiten_;
  std::optional<BlockMultiplier> predict_;
};

/// Above this a leverage counts as 1: the row alone decides a coefficient, and has no residual.
constexpr double kUnitLeverage = 1 - 1e-10;

/// M × r, with (ΦᵀΦ)⁺ = root·rootᵀ.
MatD classical_root(const LeastSquaresFit& fit, Runtime& runtime);

}  // namespace gramfit::detail
