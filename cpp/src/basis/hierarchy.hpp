// Products beside their margins. `area * city` spans `area`, and the data cannot say which of the
// two holds the common slope. So that each margin keeps its meaning, a product gives up what it
// repeats: its coefficients sum to 0 over the levels of a category, and a spline in it is centred
// over the rows.
#pragma once

#include <functional>

#include "basis/features.hpp"

namespace gramfit::detail {

/// The constraints normalsᵀ·w = 0, which moving along null vectors can meet.
struct Constraints {
  MatDd directions;  // M × z: those vectors, with normalsᵀ·directions = I.
  MatDd normals;

  /// Moves each column of the coefficients, and returns how far along each direction.
  MatDd impose(MatDd& coef, bool extended, Runtime& runtime) const;
};

class Hierarchy {
 public:
  /// The mean over the rows of each column of a spline, or nothing if the rows are gone.
  using SplineMeans = std::function<VecD(const BoundTerm& spline)>;

  /// The features must outlive this object. `mean` is theirs, and serves where `means` gives
  /// nothing. With neither, splines are treated as categories are.
  explicit Hierarchy(const Features& features, SplineMeans means = {}, VecD mean = {});

  /// Whether some product has a factor that sums to 1.
  [[nodiscard]] static bool matters(const Features& features);

  /// For these null vectors. Products of more factors give way first, and before all of them the
  /// `absent` columns. Among terms of one order, the answer is that of least norm.
  [[nodiscard]] Constraints constraints(MatDd null, Runtime& runtime,
                                        const Indices& absent = {}) const;
  /// The terms' penalties. Where a margin is penalised, no null vector settles what it shares with
  /// a product, so the product's coordinates along it are removed.
  [[nodiscard]] Smoothing smoothing(Runtime& runtime) const;

 private:
  /// For each column of a term, the column of each leaf that it is the product of.
  using Cells = std::vector<std::vector<std::pair<const BoundTerm*, Index>>>;

  static Cells cells_of(const BoundTerm& bound);
  [[nodiscard]] const VecD& normal_of(const BoundTerm& product, const BoundTerm* leaf) const;
  [[nodiscard]] bool has_penalised_margin(const std::vector<const BoundTerm*>& leaves,
                                          const BoundTerm* left_out) const;

  const Features& features_;
  SplineMeans means_;
  VecD mean_;
  mutable std::map<const BoundTerm*, VecD> normals_;
};

}  // namespace gramfit::detail
