// The prediction of one row without its features. A curve is folded with its coefficients into one
// cubic for each cell, and a category into one number for each level.
#pragma once

#include "basis/features.hpp"
#include "one_row/cells.hpp"

namespace gramfit::detail {

class FoldedTerms {
 public:
  /// Nothing unless all terms are lines, categories or splines up to cubics. `values` is one column
  /// as in RowFunctions. The features must outlive the result.
  static std::optional<FoldedTerms> of(const Features& features, const VecD& values,
                                       const std::vector<double>& centre, InputList& inputs);

  /// It is not finite for any row that is out of the ordinary, such as one beyond a curve's knots.
  [[nodiscard]] __attribute__((always_inline)) double value(const Cell* row) const {
    // Three sums, so that the processor works on them side by side. The slowest starts first.
    double curves = constant_;
    for (const Curve& curve : curves_) curves += curve.at(row[curve.cell]);
    double lines = 0;
    const auto along = [row](const Line& line) {
      return (row[line.cell].number - line.centre + row[line.cell].low) * line.slope;
    };
    const Line* line = lines_.data();
    const Line* end = line + lines_.size();
    for (; end - line > 1; line += 2) lines += along(line[0]) + along(line[1]);
    if (line < end) lines += along(*line);
    double effects = 0;
    for (const Category& category : categories_) {
      Index level = 0;
      if (read_level(row[category.cell], *category.levels, level) != Status::ok) return kNaN;
      effects += category.effects[level];
    }
    return curves + lines + effects;
  }

 private:
  struct Line {
    Index cell;
    double centre;
    double slope;
  };
  struct Category {
    Index cell;
    const Levels* levels;
    std::vector<double> effects;
  };
  struct Bucket {
    double next_break;  // Infinite if there is none within it.
    Index piece;
  };
  struct Piece {
    double start;
    double inverse_length;
    std::array<double, 4> cubic;
  };
  struct Curve {
    [[nodiscard]] double at(const Cell& input) const {
      const double x = input.number - origin + input.low;
      if (!(x >= least && x <= greatest)) return kNaN;
      const Bucket& bucket = buckets[static_cast<Index>((x - least) * buckets_per_unit)];
      const Piece& piece = pieces[bucket.piece + (x >= bucket.next_break ? 1 : 0)];
      const double t = (x - piece.start) * piece.inverse_length;
      const std::array<double, 4>& c = piece.cubic;
      return c[0] + t * c[1] + t * t * (c[2] + t * c[3]);
    }

    Index cell;
    double origin;
    double least;
    double greatest;
    double buckets_per_unit;
    std::vector<Bucket> buckets;
    std::vector<Piece> pieces;  // The last is NaN, for the buckets that hold several knots.
  };

  static Curve curve_of(Index cell, const SplineTable& table, double origin, const double* coef);

  double constant_ = 0;
  std::vector<Line> lines_;
  std::vector<Category> categories_;
  std::vector<Curve> curves_;
};

}  // namespace gramfit::detail
