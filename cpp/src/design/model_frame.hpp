// From the arguments of a call to the rows that take part in it.
#pragma once

#include "basis/column_statistics.hpp"
#include "data/row_mask.hpp"
#include "design/design.hpp"

namespace gramfit::detail {

/// Where else than in X and the weights a gap drops a row.
struct Watch {
  std::optional<Indices> targets;  // Unset means all.
  std::vector<Source> keys;
  bool coded_targets = false;  // They may be the codes of a category.
};

class ModelFrame {
 public:
  /// Checks the shapes, places the basis, and looks for gaps if rows may be dropped. The arguments
  /// must outlive this object and its designs. `y` may be null, and `options.basis` is not read.
  /// `names` are those of the columns when the basis first met data, if that was not here.
  ModelFrame(const Data& x, const Data* y, const Basis& basis, const Options& options,
             Runtime& runtime, const Watch& watch = {}, const Names* names = nullptr);

  /// For the columns that a scan stages, after its survey.
  ModelFrame(Scan& scan, const Basis& basis, Runtime& runtime, bool coded_targets);

  /// The same data, where other gaps drop a row.
  [[nodiscard]] ModelFrame watching(const Watch& watch, Runtime& runtime) const;

  [[nodiscard]] const Basis& basis() const { return basis_; }
  [[nodiscard]] const Source& x() const { return x_; }
  /// A dropped row has weight 0.
  [[nodiscard]] const std::optional<Source>& weights() const { return weights_; }
  /// How many rows were dropped. This is quick after a pass has been through them.
  [[nodiscard]] Index dropped(Runtime& runtime) const;

  /// Whether every row was dropped.
  [[nodiscard]] bool emptied() const { return emptied_; }
  /// Throws unless there is something to fit.
  void require_rows() const;
  [[nodiscard]] Design design(Features features) const {
    Design rows(x_, std::move(features), y_, weights_);
    return scan_ != nullptr ? rows.scanning(scan_) : std::move(rows);
  }
  /// The same for the frame's own basis, which learns from these rows. It reads and fills in
  /// `sizes`.
  [[nodiscard]] Design design(Runtime& runtime, SmoothSizes* sizes = nullptr) const;

 private:
  struct Tally {
    Index lost = 0;  // Rows that have a gap, and would not have had weight 0.
    Index kept = 0;
  };

  [[nodiscard]] Tally tally(Rows rows) const;
  [[nodiscard]] Tally tally_all(Runtime& runtime) const;
  void drop_gaps(const Watch& watch, Runtime& runtime);

  Source x_;
  const Names& names_;
  Basis basis_;
  std::optional<Source> y_;
  std::optional<Source> weights_;
  std::optional<Source> given_weights_;
  std::shared_ptr<const RowMask> mask_;  // Null unless some row is dropped.
  bool emptied_ = false;
  Scan* scan_ = nullptr;
};

}  // namespace gramfit::detail
