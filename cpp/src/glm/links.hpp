// Linear predictors as vectors, so that Newton's method can subtract them and take a part of a
// step. The fits of its steps will not do for that, since each has a centre and levels of its own.
#pragma once

#include "design/observations.hpp"
#include "design/pass.hpp"
#include "equations/sample.hpp"

namespace gramfit::detail {

/// A linear predictor without the offset. It has the coefficients of a block's columns, and a
/// constant. Then come the effects of each absorbed factor, and each row's sum of absorbed slopes.
using Link = VecDd;

class LinkSpace {
 public:
  /// The sample must outlive this object.
  explicit LinkSpace(Sample& given);

  [[nodiscard]] Link constant(double value) const;
  /// That of a fit to some of the rows. What those leave open counts as 0.
  [[nodiscard]] Link link_of(const Fit& fit) const;

  Design design;  // With no weights or targets.
  Standardisation standard;
  const Factors* factors;

 private:
  friend class LinkedRows;

  Indices starts_;  // Of each factor's effects and of the slopes, and then the size.
};

/// Evaluates some links, and reads the observations beside them.
class LinkedRows {
 public:
  struct Scratch {
    [[nodiscard]] double* link(Index which) const { return columns(links, which).hi; }

    Observed seen{};
    Columns links{};
    Block block;  // It is packed unless the rows could be read in place.
    bool packed = false;
    Buffer<double> storage;
    std::shared_ptr<void> more;  // The caller's.
  };

  LinkedRows(std::shared_ptr<const LinkSpace> space, Observations observations,
             std::vector<Link> links, bool extended);

  void load(Rows rows, Scratch& scratch) const;
  /// After load(): sums += Φᵀ·factors, for the block's columns. A row whose weight is 0 is skipped.
  void add_products(Rows rows, Scratch& scratch, double* factors, Dd* sums) const;

 private:
  void add_effects(const Link& link, Rows rows, const Columns& out) const;

  std::shared_ptr<const LinkSpace> space_;
  Observations observations_;
  std::vector<Link> links_;
  MatDd negated_;  // M × links
  MatD rounded_;   // The same, not negated.
  bool extended_;
};

}  // namespace gramfit::detail
