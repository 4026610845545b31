// What a model is fitted to: rows, less any absorbed effects; or sums whose rows are gone. A solver
// chooses the origin about which it wants the features, and gets the rows or sums for that.
#pragma once

#include <forward_list>

#include "basis/hierarchy.hpp"
#include "equations/problem.hpp"
#include "gram/origin.hpp"

namespace gramfit::detail {

class Sample {
 public:
  /// The arguments must outlive this object. `factors` is null unless effects are absorbed.
  Sample(const Design& rows, const Factors* factors, bool has_intercept, Precision asked,
         Runtime& threads);
  /// The rows of `given` with other weights and targets. They keep its origin, and the centres of
  /// its splines, so that the model stays the same.
  Sample(Sample& given, const Design& rows, const Factors* factors, Precision asked);
  /// `taken` is what absorbed effects took off those sums.
  Sample(const SumsAbout& sums, bool has_intercept, Runtime& threads, Absorption taken = {});

  [[nodiscard]] Index m() const { return features().count(); }
  [[nodiscard]] Index k() const { return rows_ != nullptr ? rows_->k() : sums_->sums.k(); }
  [[nodiscard]] const Features& features() const {
    return rows_ != nullptr ? rows_->features() : sums_->features;
  }
  /// The features about an origin that suits the data.
  const Features& about_origin();
  /// From now on that is the origin which they have.
  void keep_origin() { origin_chosen_ = true; }
  /// As they were given, or null.
  [[nodiscard]] const Design* given_rows() const { return rows_; }
  [[nodiscard]] const Factors* factors() const { return factors_; }

  /// The rows that a solver reads, or null. `chosen` are these features about some origin, perhaps
  /// without a term.
  const Design* rows(const Features& chosen);
  /// Their centred sums. Without rows, they are as precise as they were taken.
  Sums<Dd> sums(const Features& chosen, bool extended);
  /// The problem on them, in their own coordinates.
  Problem pose(const Features& chosen, Penalty penalty);

  /// The means of one term's raw columns. Empty if the rows are gone.
  [[nodiscard]] VecD means_of(const BoundTerm& term) const;
  /// That of `chosen`, whose splines are centred over this sample. Both must outlive the result.
  [[nodiscard]] Hierarchy hierarchy(const Features& chosen) const;

  /// The effects that were taken off the features about this origin, or null.
  [[nodiscard]] const Absorbed* absorbed(const Layout& layout) const;

  bool intercept;
  Precision precision;
  double slack_of_effects = 1;  // See Absorbed.
  Runtime& runtime;

 private:
  struct Variant {
    Design rows;
    std::unique_ptr<Absorbed> absorbed;
  };

  const Design* rows_ = nullptr;
  const Design* centring_ = rows_;
  const Factors* factors_ = nullptr;
  const SumsAbout* sums_ = nullptr;
  Absorption taken_;
  bool origin_chosen_ = false;
  std::optional<Features> moved_;
  std::forward_list<Variant> variants_;
};

}  // namespace gramfit::detail
