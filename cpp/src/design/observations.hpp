// The targets, weights and offsets of a generalized linear model, as the families' kernels read
// them.
#pragma once

#include <array>
#include <gramfit/parts.hpp>

#include "data/levels.hpp"
#include "runtime/runtime.hpp"
#include "scan/gathering.hpp"

namespace gramfit::detail {

class Scan;

/// Sets the marks of some of a block's rows to 1. Several threads may call it at once.
using Marker = std::function<void(Rows, std::uint8_t* marks)>;

/// One block of them. A row that is absent has the weight 0, and harmless values.
struct Observed {
  using Values = std::array<double, blocking::kRows>;

  /// With this linear predictor before the offset.
  [[nodiscard]] FamilyRows at(const double* link) const {
    return {family.kind == Family::Kind::binomial,
            family.power,
            link,
            offset.data(),
            y.data(),
            weights.data(),
            count};
  }

  alignas(kCacheLine) Values y;
  Values weights;
  Values offset;
  Index count;  // With the padding.
  Family family;
};

/// The fit that has only the offset, and perhaps a constant.
struct NullFit {
  double mean = 0;      // Of y.
  double constant = 0;  // It is infinite if y is on the edge of its range in every row.
  double deviance = 0;
};

/// Copies share their data.
class Observations {
 public:
  /// Whether a binomial has its classes or must find them; and if so, whether it has trials, with
  /// which two values from 0 to 1 are shares.
  enum class Classes : std::uint8_t { given, to_find, or_shares };

  /// Throws for the first row that is present and has a bad value. With a scan, the columns are
  /// those that it stages.
  Observations(Response described, Classes known, Source y, std::optional<Source> weights,
               std::optional<Source> offset, Runtime& runtime, Scan* scan = nullptr);

  void load(Rows rows, Observed& out) const;
  /// The weights that `load` gives.
  [[nodiscard]] Source weights() const;
  /// Calls visit(block, sums) for all the rows, and returns the totals of `size` sums.
  VecD sum(Index size, Runtime& runtime,
           const std::function<void(const Observed&, double*)>& visit) const;
  [[nodiscard]] NullFit null_fit(bool has_constant, Runtime& runtime) const;
  /// The numbers of the rows that are left out.
  [[nodiscard]] Indices list_left_out(Runtime& runtime) const;
  /// Takes the middle of their range off the offsets from now on, and returns that.
  double centre_offsets();

  Response response;
  Marker left_out;  // It may be empty.
  double weight_scale = 1;

 private:
  void for_each_window(Runtime& runtime, Gatherings gathered,
                       const std::function<void(Rows)>& visit) const;
  /// The sum of the weights, and that of the weighted targets.
  [[nodiscard]] VecD totals(Runtime& runtime) const;
  void load_weights(Rows rows, const Columns& out) const;
  void find_classes(bool has_trials, Runtime& runtime);
  void survey(Runtime& runtime);
  [[noreturn]] void blame(Index row) const;
  [[nodiscard]] double null_constant(double mean, Runtime& runtime) const;

  Source y_;
  std::optional<Source> weights_;
  std::optional<Source> offset_;
  Scan* scan_;
  std::shared_ptr<const Levels> classes_;  // Null where y is read as it is.
  std::optional<LevelReader> reader_;
  double offset_origin_ = 0;
  double least_offset_ = kInfinity;  // Both are measured from that.
  double greatest_offset_ = -kInfinity;
};

/// Throws unless it is one column of numbers with so many rows.
Source offset_column(const Data& offset, Index rows);

}  // namespace gramfit::detail
