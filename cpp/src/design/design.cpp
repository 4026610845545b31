#include "design/design.hpp"

#include <algorithm>

#include "runtime/refuse.hpp"
#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

constexpr double kMostFilled = 0.15;

const double* from(const VecD& values, Index first) {
  return values.size() > 0 ? values.data() + first : nullptr;
}

std::optional<Strided> contiguous_rows(const Source& source, Rows rows,
                                       const Standardisation& standard) {
  const std::optional<Strided> values = source.native(rows);
  return values && values->col_stride == element_size(*values) && standard.scale.size() == 0
             ? values
             : std::nullopt;
}

void fill_ones(Block& block, Index rows) {
  if (block.ones == rows) return;
  const Columns root = block.root_weights();
  std::fill(std::fill_n(root.hi, rows, 1.0), root.hi + root.rows, 0.0);
  if (root.lo != nullptr) std::fill_n(root.lo, root.rows, 0.0);
  block.ones = rows;
}

}  // namespace

void require_same_rows(const Source& x, const std::optional<Source>& y,
                       const std::optional<Source>& weights) {
  if (y) y->require_numbers();
  if (weights) weights->require_numbers();
  if (y && (y->rows() != x.rows() || y->cols() == 0)) {
    refuse("X has ", x.rows(), " rows and y has shape (", y->rows(), ", ", y->cols(),
           "); give one target, or one row of targets, for each row of X");
  }
  if (weights && (weights->rows() != x.rows() || weights->cols() != 1)) {
    refuse("X has ", x.rows(), " rows and weights has shape (", weights->rows(), ", ",
           weights->cols(), "); give one weight for each row of X");
  }
}

Design::Design(Source x, Features features, std::optional<Source> y, std::optional<Source> weights,
               bool banded, Indices filled)
    : x_(std::move(x)),
      rows_{0, x_.rows()},
      features_(std::move(features)),
      y_(std::move(y)),
      weights_(std::move(weights)),
      filled_(std::move(filled)) {
  if (x_.cols() != features_.layout().inputs) {
    refuse("X has ", x_.cols(), " columns where ", features_.layout().inputs,
           " are expected; pass the same columns as before");
  }
  require_same_rows(x_, y_, weights_);
  if (!features_.plain()) {
    arrange(banded);
    return;
  }
  x_.require_numbers();
  // Fuller rows are multiplied faster as dense blocks.
  sparse_ = banded && x_.sparse() != nullptr &&
            static_cast<double>(x_.sparse()->entries()) < kMostFilled * cells(x_.rows(), m());
  if (sparse_) {
    row_width_ = divide_up(x_.sparse()->entries(), x_.rows());
    unshifted_.push_back({{0, m()}, true});
    return;
  }
  dense_ = row_width_ = m();
  runs_.push_back({{0, m()}, 0});
}

void Design::arrange(bool banded) {
  std::vector<std::pair<Indices, DenseRun>> copied;
  for (const BoundTerm& bound : features_.terms()) {
    const Index t = &bound - features_.terms().data();
    // Dense columns can be shifted, and a band that leaves out at most one would save nothing.
    const bool band = banded && !bound.stencil.empty() &&
                      bound.span.count > std::ssize(bound.stencil) + 1 &&
                      std::ranges::count(filled_, bound.span.first) == 0;
    const auto follows = [&](const DenseRun& run) {
      return run.features.first + run.features.count == bound.span.first;
    };
    if (bound.term->copies_inputs()) {
      if (copied.empty() || !follows(copied.back().second))
        copied.push_back({{}, {{bound.span.first, 0}, dense_}});
      copied.back().first.insert(copied.back().first.end(), bound.inputs.begin(),
                                 bound.inputs.end());
      copied.back().second.features.count += bound.span.count;
    } else {
      evaluations_.push_back({t, bound.inputs, band ? band_count() : dense_, band});
    }
    row_width_ += band ? std::ssize(bound.stencil) : bound.span.count;
    if (band) {
      bands_.push_back(t);
      unshifted_.push_back({bound.span, bound.term->is_indicator()});
      continue;
    }
    if (runs_.empty() || !follows(runs_.back())) runs_.push_back({{bound.span.first, 0}, dense_});
    runs_.back().features.count += bound.span.count;
    dense_ += bound.span.count;
  }
  for (const auto& [inputs, run] : copied) copies_.push_back({x_.select(inputs), run});
  for (const Copy& each : copies_) each.source.require_numbers();
  find_inputs();
}

void Design::find_inputs() {
  const auto coding = [&](const Evaluation& evaluation, Index i) {
    return features_.terms()[evaluation.term].term->coding(i);
  };
  Indices used;
  for (const Evaluation& evaluation : evaluations_) {
    for (Index i = 0; i < std::ssize(evaluation.inputs); ++i) {
      if (coding(evaluation, i).levels == nullptr) used.push_back(evaluation.inputs[i]);
    }
  }
  std::ranges::sort(used);
  erase_repeats(used);
  inputs_ = x_.select(used);
  inputs_->require_numbers();
  for (Evaluation& evaluation : evaluations_) {
    for (Index i = 0; i < std::ssize(evaluation.inputs); ++i) {
      Index& j = evaluation.inputs[i];
      if (coding(evaluation, i).levels == nullptr) {
        j = std::ranges::lower_bound(used, j) - used.begin();
        continue;
      }
      categories_.emplace_back(x_, j, coding(evaluation, i));
      j = std::ssize(used) + std::ssize(categories_) - 1;
    }
  }
}

Design Design::with_targets(const Indices& targets) const {
  // All of them need no selecting, which a selection would not allow.
  Design part =
      on_same_rows({x_, features_, targets == first_indices(k()) ? y_ : y_.value().select(targets),
                    weights_, structured(), filled_});
  if (transform_ == nullptr) return part;
  part.transform_columns_.resize(m());
  for (const Index t : targets) part.transform_columns_.push_back(transform_columns_[m() + t]);
  return part;
}

Design Design::with_computed(Index targets, decltype(ComputedColumns::fill) fill) const {
  const auto computed = std::make_shared<const ComputedColumns>(
      ComputedColumns{x_.rows(), 1 + targets, std::move(fill)});
  std::optional<Source> y;
  if (targets > 0) y.emplace(computed, 1, targets, "y");
  return with_observed(std::move(y), Source(computed, 0, 1, "weights"));
}

Design Design::densified(Index feature) const {
  Indices filled = filled_;
  filled.push_back(feature);
  return on_same_rows({x_, features_, y_, weights_, !sparse_, std::move(filled)});
}

Design Design::transformed(const RowTransform& transform) const {
  Design rest = densified();
  rest.transform_ = &transform;
  rest.transform_columns_ = first_indices(m() + k());
  return rest;
}

Design Design::scanning(Scan* scan) const {
  Design whole = *this;
  if (scan == nullptr) return whole;
  whole.rows_ = scan->sample();
  whole.scan_ = scan;
  whole.key_rows_ = scan->key_rows();
  return whole;
}

Index Design::count() const { return scan_ != nullptr ? scan_->rows() : rows_.count; }

Index Design::key_count() const { return scan_ != nullptr ? scan_->key_count() : x_.rows(); }

std::optional<Source> Design::key_weights(Runtime& runtime) const {
  return scan_ != nullptr ? scan_->key_weights(weights_, runtime) : weights_;
}

Index Design::block_rows() const {
  const Index for_targets =
      std::max({4 * kPad, 2 * row_width_, blocking::kTargetValues / (k() + 1)});
  const Index rows = std::min(for_targets, blocking::kBlockValues / (row_width_ + k() + 1));
  return std::clamp(rows / kPad * kPad, kPad, blocking::kRows);
}

VecD Design::shift_near(VecD point) const {
  for (const auto& [span, exact] : unshifted_) point.segment(span.first, span.count).setZero();
  return point;
}

void Design::prepare(Rows rows, bool extended, Block& block) const {
  const Index height = round_up(rows.count, kPad);
  const Index stride = std::max(block.z.stride, padded_columns(height).stride);
  if (stride != block.z.stride) {
    require_memory(cells(stride, 2 * (row_width_ + k())), "a block of ", m(), " features and ", k(),
                   " targets");
    block.ones = -1;
  }
  block.dense = dense_;
  block.computed.ready = false;
  block.z =
      lay_out(block.storage, {nullptr, nullptr, stride, height, 0}, dense_ + k() + 1, extended);
  block.bands.resize(bands_.size());
  block.band_storage.resize(bands_.size());
  for (Index b = 0; b < band_count(); ++b)
    block.bands[b] = block.band_storage[b].lay_out(band(b).stencil, height, extended);
}

TermInputs Design::inputs_of(const Evaluation& evaluation, Rows rows, Block& block) const {
  block.inputs.clear();
  for (const Index j : evaluation.inputs) block.inputs.push_back(columns(block.loaded, j));
  return {block.inputs, rows.count, features_.origin_of(features_.terms()[evaluation.term]),
          block.term_storage};
}

VecD Design::unseen_squares(Index term, Rows rows, Block& block) const {
  VecD squares = VecD::Zero(rows.count);
  features_.terms()[term].term->add_unseen_squares(
      inputs_of(*std::ranges::find(evaluations_, term, &Evaluation::term), rows, block),
      squares.data());
  return squares;
}

void Design::evaluate_terms(Rows rows, Block& block) const {
  if (evaluations_.empty()) return;
  const bool low_parts = block.z.lo != nullptr || inputs_->has_low_parts();
  const Index numbers = inputs_->cols();
  block.loaded =
      lay_out(block.input_storage, block.z, numbers + std::ssize(categories_), low_parts);
  inputs_->load(rows, 0, nullptr, columns(block.loaded, 0, numbers));
  for (Index c = 0; c < std::ssize(categories_); ++c)
    categories_[c].load(rows, columns(block.loaded, numbers + c));
  for (const Evaluation& evaluation : evaluations_) {
    const BoundTerm& bound = features_.terms()[evaluation.term];
    const TermInputs inputs = inputs_of(evaluation, rows, block);
    if (evaluation.banded) {
      bound.term->evaluate_band(inputs, block.bands[evaluation.place]);
    } else {
      bound.term->evaluate(inputs, columns(block.z, evaluation.place, bound.span.count));
    }
  }
}

// The run's features count on into the targets.
void Design::standardise(Rows rows, const Standardisation& standard, DenseRun run, bool shifted,
                         const Block& block) const {
  if (shifted && !weights_ && standard.scale.size() == 0) return;
  const Columns root = block.root_weights();
  // Weights of 0 and 1, as dropped rows have, only need a few rows cleared.
  if (shifted && standard.scale.size() == 0 && weights_->is_boolean(0)) {
    auto values = values_of(columns(block.z, run.column, run.features.count));
    for (Index i = 0; i < rows.count; ++i) {
      if (root.hi[i] == 0) values.row(i).setZero();
    }
    return;
  }
  kernels().pack.standardise(columns(block.z, run.column, run.features.count),
                             shifted ? nullptr : from(standard.shift, run.features.first),
                             weights_ || rows.count < root.rows ? &root : nullptr,
                             from(standard.scale, run.features.first));
}

void Design::standardise_bands(Rows rows, const Standardisation& standard,
                               const Block& block) const {
  for (Index b = 0; b < band_count(); ++b) {
    const BandedRows& values = block.bands[b];
    if (weights_ || rows.count < values.rows) kernels().bands.weigh(values, block.root_weights());
    const double* scale = from(standard.scale, band(b).span.first);
    for (Index i = 0; i < values.rows && scale != nullptr; ++i) {
      for (Index r = 0; r < values.count; ++r) {
        const double factor = scale[values.first[i] + values.offsets[r]];
        values.hi[i * values.stride + r] *= factor;
        if (values.lo != nullptr) values.lo[i * values.stride + r] *= factor;
      }
    }
  }
}

void Design::standardise_sparse(const Standardisation& standard, Block& block) const {
  if (!weights_ && standard.scale.size() == 0) return;
  SparseRows& rows = block.sparse;
  const Columns root = block.root_weights();
  const Index count = rows.starts.back();
  double* hi = block.term_storage.reserve(2 * count + 1);
  for (Index i = 0; i < rows.rows(); ++i) {
    const Dd factor(root.hi[i], root.lo != nullptr ? root.lo[i] : 0.0);
    for (Index e = rows.starts[i]; e < rows.starts[i + 1]; ++e) {
      Dd value;
      if (factor.hi != 0)
        value = rows.lo != nullptr ? rows.value(e) * factor : rows.hi[e] * factor.hi;
      if (standard.scale.size() > 0) value = scaled(value, standard.scale[rows.index[e]]);
      hi[e] = value.hi;
      if (rows.lo != nullptr) hi[count + e] = value.lo;
    }
  }
  rows.hi = hi;
  if (rows.lo != nullptr) rows.lo = hi + count;
}

void Design::pack(Rows rows, const Standardisation& standard, bool extended, Block& block,
                  Index skip, Span skipped_targets) const {
  prepare(rows, extended, block);
  const Columns root = block.root_weights();
  if (weights_) {
    weights_->load(rows, 0, nullptr, root, &block.computed);
    block.tally = kernels().pack.take_roots(root);
  } else {
    fill_ones(block, rows.count);
    block.tally = {static_cast<double>(rows.count), 0};
  }
  // In double the shift rides along with the load, so that an integer is rounded only after it.
  const auto copy = [&](const Source& source, Index first, DenseRun run) {
    if (run.features.count == 0) return;
    source.load(rows, first, extended ? nullptr : from(standard.shift, run.features.first),
                columns(block.z, run.column, run.features.count), &block.computed);
    standardise(rows, standard, run, !extended, block);
  };
  if (sparse_) {
    x_.sparse()->load(rows, extended, block.sparse);
    standardise_sparse(standard, block);
  } else if (features_.plain()) {
    copy(x_, skip, {{skip, m() - skip}, skip});
  }
  for (const Copy& each : copies_) copy(each.source, 0, each.run);
  evaluate_terms(rows, block);
  for (const Evaluation& each : evaluations_) {
    if (!each.banded)
      standardise(rows, standard, {features_.terms()[each.term].span, each.place}, false, block);
  }
  standardise_bands(rows, standard, block);
  const Index resume = skipped_targets.first + skipped_targets.count;
  for (const auto [first, count] : {Span{0, skipped_targets.first}, Span{resume, k() - resume}}) {
    if (y_) copy(*y_, first, {{m() + first, count}, dense_ + first});
  }
  if (transform_ != nullptr)
    transform_->apply(rows, transform_columns_, from(standard.scale, 0), block.z);
  if (weights_ && standard.scale.size() > 0) {
    kernels().pack.standardise(root, nullptr, nullptr, from(standard.scale, m() + k()));
  }
}

std::optional<Strided> Design::in_place(Rows rows, const Standardisation& standard) const {
  return plain() ? contiguous_rows(x_, rows, standard) : std::nullopt;
}

std::optional<Strided> Design::targets_in_place(Rows rows, const Standardisation& standard) const {
  return y_ && transform_ == nullptr ? contiguous_rows(*y_, rows, standard) : std::nullopt;
}

Ahead Design::ahead(Rows rows, Block& block) const {
  block.lines.clear();
  (features_.plain() ? x_ : *inputs_).list_lines(rows, block.lines);
  for (const Copy& each : copies_) each.source.list_lines(rows, block.lines);
  if (y_) y_->list_lines(rows, block.lines);
  if (weights_) weights_->list_lines(rows, block.lines);
  return {block.lines.data(), block.lines.data() + block.lines.size()};
}

void Design::fetch(Rows rows) const {
  (features_.plain() ? x_ : *inputs_).fetch(rows);
  for (const Copy& each : copies_) each.source.fetch(rows);
  if (y_) y_->fetch(rows);
  if (weights_) weights_->fetch(rows);
}

VecD Design::pack_unweighted(Rows rows, bool extended, Block& block) const {
  prepare(rows, extended, block);
  fill_ones(block, rows.count);
  if (sparse_) {
    x_.sparse()->load(rows, extended, block.sparse);
  } else if (features_.plain()) {
    x_.load(rows, 0, nullptr, columns(block.z, 0, m()));
  }
  for (const Copy& each : copies_)
    each.source.load(rows, 0, nullptr, columns(block.z, each.run.column, each.run.features.count));
  evaluate_terms(rows, block);
  if (y_) y_->load(rows, 0, nullptr, columns(block.z, dense_, k()), &block.computed);
  if (transform_ != nullptr) transform_->apply(rows, transform_columns_, nullptr, block.z);
  VecD weights = VecD::Ones(rows.count);
  if (weights_)
    weights_->load(rows, 0, nullptr, {weights.data(), nullptr, 0, rows.count, 1}, &block.computed);
  return weights;
}

VecD Design::pack_valid(Rows rows, bool extended, Block& block) const {
  VecD weights = pack_unweighted(rows, extended, block);
  require_valid(rows, block, weights);
  return weights;
}

void Design::require_valid(Rows rows, const Block& unweighted, const VecD& weights) const {
  const auto values = unweighted.values().topRows(rows.count);
  const auto finite = [&](const BandedRows& band) {
    return Eigen::Map<VecD>(band.hi, rows.count * band.stride).allFinite();
  };
  if (weights.allFinite() && weights.minCoeff() >= 0 && values.allFinite() &&
      std::ranges::all_of(unweighted.bands, finite) &&
      (!sparse_ ||
       Eigen::Map<const VecD>(unweighted.sparse.hi, unweighted.sparse.starts.back()).allFinite()))
    return;
  for (Index i = 0; i < rows.count; ++i) {
    if (!(weights[i] >= 0 && weights[i] < kInfinity)) {
      refuse("weights has ", weights[i], " at row ", rows[i],
             "; a weight must be finite and not negative");
    }
    if (weights[i] == 0) continue;
    for_each_value(*this, unweighted, i, [&](Index feature, Dd value) {
      if (!std::isfinite(value.hi)) features_.blame(x_, rows[i], feature);
    });
    if (y_) y_->require_finite(rows[i]);
  }
}

double count_present(const Design& design) {
  const Rows all = design.all();
  Index count = all.count;
  VecD weights(blocking::kRows);
  for (Index first = 0; first < all.count && design.weights(); first += blocking::kRows) {
    const Rows rows = all.slice(first, blocking::kRows);
    design.weights()->load(rows, 0, nullptr, {weights.data(), nullptr, 0, rows.count, 1});
    count -= (weights.head(rows.count).array() == 0).count();
  }
  return static_cast<double>(count);
}

Indices sample_rows(Rows rows, Index count) {
  count = std::min(count, rows.count);
  Indices sample(count);
  for (Index i = 0, step = count > 0 ? rows.count / count : 0; i < count; ++i) {
    const double golden = static_cast<double>(i * 40503 % 65536) / 65536;
    sample[i] = rows[i * step + static_cast<Index>(golden * static_cast<double>(step))];
  }
  return sample;
}

}  // namespace gramfit::detail
