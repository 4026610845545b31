#include "design/model_frame.hpp"

#include <array>
#include <atomic>

#include "basis/column_statistics.hpp"
#include "basis/placement.hpp"
#include "design/seen_cells.hpp"
#include "runtime/refuse.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {

ModelFrame::ModelFrame(const Data& x, const Data* y, const Basis& basis, const Options& options,
                       Runtime& runtime, const Watch& watch, const Names* names)
    : x_(x, "X"), names_(names != nullptr ? *names : x.names), basis_(basis) {
  if (y != nullptr) y_.emplace(*y, "y");
  if (y_ && watch.coded_targets) y_ = y_->as_codes();
  if (options.weights) weights_ = given_weights_.emplace(*options.weights, "weights");
  if (x_.rows() == 0 || x_.cols() == 0) return;
  require_same_rows(x_, y_, weights_);
  basis_ = place(basis, names_, x_.cols());
  if (options.missing == Missing::drop) drop_gaps(watch, runtime);
}

ModelFrame::ModelFrame(Scan& scan, const Basis& basis, Runtime& runtime, bool coded_targets)
    : ModelFrame(scan.x(), &scan.y(), basis, scan.weighting(), runtime, {{}, {}, coded_targets}) {
  scan_ = &scan;
}

ModelFrame ModelFrame::watching(const Watch& watch, Runtime& runtime) const {
  ModelFrame other = *this;
  other.weights_ = given_weights_;
  other.emptied_ = false;
  other.drop_gaps(watch, runtime);
  return other;
}

ModelFrame::Tally ModelFrame::tally(Rows rows) const {
  Tally found;
  std::array<double, blocking::kRows> weights{};
  for (Index first = 0; first < rows.count; first += blocking::kRows) {
    const Rows part = rows.slice(first, blocking::kRows);
    Index kept = part.count;
    if (given_weights_) {
      given_weights_->load(part, 0, nullptr, {weights.data(), nullptr, 0, part.count, 1});
      kept -= std::count(weights.begin(), weights.begin() + part.count, 0.0);
    }
    Index lost = 0;
    mask_->for_each_absent(part,
                           [&](Index i) { lost += !given_weights_ || weights[i] != 0 ? 1 : 0; });
    found = {found.lost + lost, found.kept + kept - lost};
  }
  return found;
}

ModelFrame::Tally ModelFrame::tally_all(Runtime& runtime) const {
  const Rows all{0, x_.rows()};
  const Index slab_rows = blocking::kMostSlabBlocks * blocking::kRows;
  const Index slabs = divide_up(all.count, slab_rows);
  std::atomic<Index> lost = 0;
  std::atomic<Index> kept = 0;
  runtime.for_each(slabs, runtime.threads_for(slabs, cells(all.count, mask_->gaps().cols())),
                   [&](Index slab, int) {
                     const Tally found = tally(all.slice(slab * slab_rows, slab_rows));
                     lost += found.lost;
                     kept += found.kept;
                   });
  return {lost, kept};
}

Index ModelFrame::dropped(Runtime& runtime) const { return mask_ ? tally_all(runtime).lost : 0; }

void ModelFrame::drop_gaps(const Watch& watch, Runtime& runtime) {
  Gaps gaps;
  gaps.watch(x_, columns_read(basis_, x_.cols()));
  if (y_) gaps.watch(*y_, watch.targets.value_or(first_indices(y_->cols())));
  for (const Source& key : watch.keys) gaps.watch(key, first_indices(key.cols()));
  if (weights_) gaps.watch(*weights_, {0});
  mask_ = std::make_shared<const RowMask>(std::move(gaps), x_.rows());
  // All that must be known now is whether some rows go and some stay, which the first few often
  // show.
  Tally found = tally(Rows{0, x_.rows()}.slice(0, blocking::kMostSlabBlocks * blocking::kRows));
  if (found.lost == 0 || found.kept == 0) found = tally_all(runtime);
  if (found.lost == 0) return mask_.reset();
  emptied_ = found.kept == 0;
  static constexpr bool kOne = true;
  weights_ = weights_.value_or(Source(view(&kOne, x_.rows(), 1, 0, 0), "weights")).masked(mask_);
}

void ModelFrame::require_rows() const {
  if (x_.rows() > 0 && x_.cols() == 0) {
    refuse("X is empty, with ", x_.rows(),
           " rows and no column; give it one, and for the mean alone a constant basis too");
  }
  if (x_.rows() == 0) {
    refuse("X is empty, with shape (", x_.rows(), ", ", x_.cols(),
           "); give at least one row and one column");
  }
  if (emptied_) {
    refuse("every row has a missing value, so none is left: of ", x_.rows(), " rows, ",
           mask_->gaps().emptiest(), "; leave out the emptiest columns, or fill them");
  }
}

Design ModelFrame::design(Runtime& runtime, SmoothSizes* sizes) const {
  ColumnStatistics statistics(x_, weights_, runtime, scan_);
  statistics.needs_gram =
      !has_penalties(basis_);  // A large random effect is eliminated without one.
  if (sizes != nullptr) statistics.sizes = {sizes->usual, sizes->wanted, {}};
  Basis learnt = learn(basis_, names_, x_.cols(), statistics);
  if (!statistics.needs_gram) learnt = with_seen_cells(learnt, x_, weights_, scan_, runtime);
  if (sizes != nullptr) *sizes = std::move(statistics.sizes);
  return design(Features(learnt, x_, shared_names(names_)));
}

}  // namespace gramfit::detail
