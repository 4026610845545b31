// The rows of a generalized linear model, and the passes that Newton's method makes over them.
#pragma once

#include "glm/links.hpp"

namespace gramfit::detail {

/// The rows with weights and targets that follow from some links: a problem of least squares.
struct WorkingSample {
  WorkingSample(Sample& given, Design working, std::shared_ptr<const Factors> present,
                Precision precision)
      : rows(std::move(working)),
        factors(std::move(present)),
        sample(given, rows, factors.get(), precision) {}

  Design rows;
  std::shared_ptr<const Factors> factors;
  Sample sample;
};

/// What a step does, and how well the point that it reaches fits.
struct Measured : Movement {
  [[nodiscard]] double largest() const { return std::max(toward, against); }

  double deviance = 0;
  double pearson = 0;  // It is summed only for a family that has a dispersion.
};

/// Copies share their data.
class GlmRows {
 public:
  using Scratch = LinkedRows::Scratch;
  /// Writes the weights of a block, and after them its targets.
  using Fill = std::function<void(Rows, Scratch&, const Columns& out)>;

  /// The sample must outlive this object.
  GlmRows(Sample& sample, Observations seen);

  [[nodiscard]] Runtime& runtime() const { return given->runtime; }
  [[nodiscard]] Family family() const { return observations.response.family; }
  /// About `count` of the rows, in whole blocks, weighted to stand for them all. For a scan they
  /// are its sample, whatever the count.
  [[nodiscard]] GlmRows thinned(Index count) const;
  /// From now on these rows are absent too.
  void leave_out(Marker more);

  /// Its columns are computed within each pass, unless the solver would read them many times.
  [[nodiscard]] std::shared_ptr<WorkingSample> working(std::vector<Link> links, Index targets,
                                                       Fill fill, Precision precision) const;
  /// Visits each block, with `size` sums to add to, and returns their totals.
  VecD sum(std::vector<Link> links, Index size,
           const std::function<void(Rows, Scratch&, double*)>& visit,
           const Gatherings& gathered = {}) const;
  /// Of a step that ends at `reached`.
  [[nodiscard]] Measured measure(const Link& reached, const Link& step) const;
  /// Of the log-likelihood, by the first M + 1 entries of a link.
  [[nodiscard]] VecDd gradient(const Link& link) const;

  Sample* given;
  Design design;
  Observations observations;
  std::shared_ptr<const LinkSpace> space;
  std::shared_ptr<const Factors> factors;  // Of the rows that are present, or null.
  bool extended = false;                   // Links are evaluated in double-double.

 private:
  [[nodiscard]] Pass pass() const;
  [[nodiscard]] Design stored(const Design& computed) const;

  std::shared_ptr<const Indices> listed_;  // The rows of a thinned design.
};

}  // namespace gramfit::detail
