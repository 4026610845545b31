// The packer: turns rows of X, y and the weights into a Block.
#pragma once

#include <gramfit/options.hpp>

#include "design/block.hpp"
#include "runtime/runtime.hpp"

namespace gramfit::detail {

class Scan;

/// A step on each packed block, such as taking off absorbed effects.
class RowTransform {
 public:
  RowTransform() = default;
  RowTransform(const RowTransform&) = delete;
  RowTransform& operator=(const RowTransform&) = delete;
  virtual ~RowTransform() = default;

  /// Changes the first columns of z, which are these of [Φ T]. They have been multiplied by its
  /// last one, and by `scale` unless that is null. Several threads may call this at once.
  virtual void apply(Rows rows, const Indices& own, const double* scale,
                     const Columns& z) const = 0;
};

class Design {
 public:
  /// Neighbouring dense features, and the block's column at which they start.
  struct DenseRun {
    Span features;
    Index column;
  };

  /// Features that no shift may fill in. They are `exact` if they hold no rounding error.
  struct Unshifted {
    Span span;
    bool exact;
  };

  /// Checks that the shapes agree. Without y there are no targets. Unless `banded`, every term is
  /// stored dense, and so are the terms that start at the features in `filled`.
  Design(Source x, Features features, std::optional<Source> y = {},
         std::optional<Source> weights = {}, bool banded = true, Indices filled = {});

  /// The same rows with only some of the targets or none, with other features, or with all of them
  /// dense.
  [[nodiscard]] Design with_targets(const Indices& targets) const;
  [[nodiscard]] Design with_features(Features features) const {
    return on_same_rows({x_, std::move(features), y_, weights_, transform_ == nullptr});
  }
  [[nodiscard]] Design without_targets() const {
    return on_same_rows({x_, features_, {}, weights_, transform_ == nullptr});
  }
  [[nodiscard]] Design with_weights(Source weights) const {
    return on_same_rows({x_, features_, y_, std::move(weights), transform_ == nullptr});
  }
  [[nodiscard]] Design with_observed(std::optional<Source> y, std::optional<Source> weights) const {
    return on_same_rows({x_, features_, std::move(y), std::move(weights), transform_ == nullptr});
  }
  /// The same for weights, and after them targets, that are computed as the rows are read.
  [[nodiscard]] Design with_computed(Index targets, decltype(ComputedColumns::fill) fill) const;
  [[nodiscard]] Design densified() const {
    return on_same_rows({x_, features_, y_, weights_, false});
  }
  /// The same with only the term of this feature made dense, too.
  [[nodiscard]] Design densified(Index feature) const;
  /// A dense design of the transformed rows. The transform must outlive it.
  [[nodiscard]] Design transformed(const RowTransform& transform) const;
  /// Whether Φ is X as it lies: there is neither a basis nor a transform.
  [[nodiscard]] bool plain() const { return features_.plain() && transform_ == nullptr; }
  /// A design of which these are all the rows.
  [[nodiscard]] Design with_rows(Rows rows) const {
    Design part = *this;
    part.rows_ = rows;
    part.scan_ = nullptr;
    return part;
  }
  /// Unless that is null, the design of all its rows. The columns must be those that it stages.
  [[nodiscard]] Design scanning(Scan* scan) const;

  /// For a scan, a pass over these goes through all its rows. To any other reader they are a
  /// sample.
  [[nodiscard]] Rows all() const { return rows_; }
  /// How many rows a pass goes through.
  [[nodiscard]] Index count() const;
  /// Null for rows in memory.
  [[nodiscard]] Scan* scan() const { return scan_; }
  [[nodiscard]] bool scans(Rows rows) const {
    return scan_ != nullptr && rows.index == nullptr && rows.first == 0 &&
           rows.count == rows_.count;
  }
  [[nodiscard]] Index m() const { return features_.count(); }
  [[nodiscard]] Index k() const { return y_ ? y_->cols() : 0; }
  [[nodiscard]] const Source& x() const { return x_; }
  [[nodiscard]] const Features& features() const { return features_; }
  [[nodiscard]] const std::optional<Source>& y() const { return y_; }
  [[nodiscard]] const std::optional<Source>& weights() const { return weights_; }

  // Factors, clusters and folds have a code for each row of the keys. In memory those are the rows
  // themselves, and for a scan the rows of its KeyTable.

  [[nodiscard]] Index key_count() const;
  [[nodiscard]] Index key_row(Index row) const {
    return key_rows_ != nullptr ? key_rows_[row] : row;
  }
  [[nodiscard]] std::optional<Source> key_weights(Runtime& runtime) const;
  /// For these rows, the values that their keys have. They are put in `room` unless they lie in
  /// order.
  template <class T>
  const T* of_keys(const T* values, Rows rows, T* room) const {
    if (key_rows_ == nullptr && rows.index == nullptr) return values + rows.first;
    for (Index i = 0; i < rows.count; ++i) room[i] = values[key_row(rows[i])];
    return room;
  }
  template <class T>
  const T* of_keys(const T* values, Rows rows, std::vector<T>& room) const {
    if (key_rows_ != nullptr || rows.index != nullptr) room.resize(rows.count);
    return of_keys(values, rows, room.data());
  }

  // How a block stores the features.

  [[nodiscard]] Index dense() const { return dense_; }
  [[nodiscard]] const std::vector<DenseRun>& dense_runs() const { return runs_; }
  [[nodiscard]] Index band_count() const { return std::ssize(bands_); }
  [[nodiscard]] const BoundTerm& band(Index b) const { return features_.terms()[bands_[b]]; }
  [[nodiscard]] const std::vector<Unshifted>& unshifted() const { return unshifted_; }
  /// Whether all the features are sparse rows of X.
  [[nodiscard]] bool sparse() const { return sparse_; }
  /// Whether some features are not dense.
  [[nodiscard]] bool structured() const { return !unshifted_.empty(); }
  /// The features that may be non-zero in one row; for sparse rows, on average.
  [[nodiscard]] Index row_width() const { return row_width_; }
  [[nodiscard]] Index block_rows() const;
  /// The nearest shift to this point of [Φ T] that a block allows.
  [[nodiscard]] VecD shift_near(VecD point) const;

  /// A block serves one design, in one precision. Plain features before `skip` and the
  /// `skipped_targets` are left unwritten, for a caller who reads them in place.
  void pack(Rows rows, const Standardisation& standard, bool extended, Block& block, Index skip = 0,
            Span skipped_targets = {}) const;
  /// The rows of Φ as they lie, if each is contiguous and a kernel can read it.
  [[nodiscard]] std::optional<Strided> in_place(Rows rows, const Standardisation& standard) const;
  /// The same for the targets.
  [[nodiscard]] std::optional<Strided> targets_in_place(Rows rows,
                                                        const Standardisation& standard) const;
  /// The input of these rows, to fetch while the block is in use.
  Ahead ahead(Rows rows, Block& block) const;

  /// The same for rows that an index lists, which are fetched at once.
  void fetch(Rows rows) const;
  /// See Term::add_unseen_squares(). The block must have been packed with these rows.
  [[nodiscard]] VecD unseen_squares(Index term, Rows rows, Block& block) const;

  /// [Φ T 1] with no shift and no weights. Also returns the weights.
  VecD pack_unweighted(Rows rows, bool extended, Block& block) const;
  /// The same, but throws for the first bad weight, or value that is not finite in a row that is
  /// present.
  VecD pack_valid(Rows rows, bool extended, Block& block) const;
  /// Throws if a block of these rows has a value that is not finite, or a bad weight.
  void require_valid(Rows rows, const Block& unweighted, const VecD& weights) const;

 private:
  // Features that are columns of X, and so are read straight from it.
  struct Copy {
    Source source;
    DenseRun run;
  };
  // A term that is evaluated. `place` is its column in the block, or the number of its band.
  struct Evaluation {
    Index term;
    Indices inputs;  // Columns of `inputs_`, and after those, `categories_`.
    Index place;
    bool banded;
  };

  [[nodiscard]] Design on_same_rows(Design other) const {
    other.rows_ = rows_;
    other.scan_ = scan_;
    other.key_rows_ = key_rows_;
    other.transform_ = transform_;
    other.transform_columns_ = transform_columns_;
    if (transform_ != nullptr) other.transform_columns_.resize(other.m() + other.k());
    return other;
  }
  void arrange(bool banded);
  void prepare(Rows rows, bool extended, Block& block) const;
  void find_inputs();

  [[nodiscard]] TermInputs inputs_of(const Evaluation& evaluation, Rows rows, Block& block) const;
  void evaluate_terms(Rows rows, Block& block) const;
  void standardise(Rows rows, const Standardisation& standard, DenseRun run, bool shifted,
                   const Block& block) const;
  void standardise_sparse(const Standardisation& standard, Block& block) const;
  void standardise_bands(Rows rows, const Standardisation& standard, const Block& block) const;

  Source x_;
  Rows rows_;
  Scan* scan_ = nullptr;
  const Index* key_rows_ = nullptr;
  const RowTransform* transform_ = nullptr;
  Indices transform_columns_;  // Which of its columns each feature and target is.
  Features features_;
  std::optional<Source> y_;
  std::optional<Source> weights_;
  std::optional<Source> inputs_;  // The columns of X that evaluated terms read as numbers.
  std::vector<LevelReader> categories_;
  std::vector<Copy> copies_;
  std::vector<Evaluation> evaluations_;
  std::vector<DenseRun> runs_;
  Indices bands_;
  Indices filled_;
  std::vector<Unshifted> unshifted_;
  bool sparse_ = false;
  Index dense_ = 0;
  Index row_width_ = 0;
};

/// Calls visit(feature, value) for each feature that is stored for row i of the block.
template <class Visitor>
void for_each_value(const Design& design, const Block& block, Index i, Visitor visit) {
  const auto value = [](const auto& stored, Index at) {
    return Dd(stored.hi[at], stored.lo != nullptr ? stored.lo[at] : 0.0);
  };
  for (const Design::DenseRun& run : design.dense_runs()) {
    for (Index j = 0; j < run.features.count; ++j)
      visit(run.features.first + j, value(block.z, (run.column + j) * block.z.stride + i));
  }
  if (design.sparse() && i < block.sparse.rows()) {
    for (Index e = block.sparse.starts[i]; e < block.sparse.starts[i + 1]; ++e)
      visit(Index{block.sparse.index[e]}, block.sparse.value(e));
  }
  for (Index b = 0; b < design.band_count(); ++b) {
    const BandedRows& band = block.bands[b];
    for (Index r = 0; r < band.count; ++r)
      visit(design.band(b).span.first + band.first[i] + band.offsets[r],
            value(band, i * band.stride + r));
  }
}

inline bool is_finite_row(const Design& design, const Block& block, Index i) {
  bool finite = true;
  for_each_value(design, block, i,
                 [&](Index, Dd value) { finite = finite && std::isfinite(value.hi); });
  return finite;
}

/// Throws unless there is a row of targets and a weight for each row of X.
void require_same_rows(const Source& x, const std::optional<Source>& y,
                       const std::optional<Source>& weights);

/// The rows of positive weight.
double count_present(const Design& design);

/// `count` rows spread over `rows`, at uneven steps so as not to fall in with a period of the data.
Indices sample_rows(Rows rows, Index count);

}  // namespace gramfit::detail
