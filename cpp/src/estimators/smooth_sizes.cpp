#include "estimators/smooth_sizes.hpp"

#include "inference/whitened_rows.hpp"

namespace gramfit::detail {
namespace {

// From here on another pass costs more than a search over twice the columns.
constexpr Index kRowsForLargerStart = 200'000;
// A smooth that uses this share of its columns wants more, unless what its splines cannot follow is
// below the second share of its statistical error.
constexpr double kNearlyAllColumns = 0.8;
constexpr double kNegligibleBias = 0.2;
// The error of the best cubic spline is about this times the fourth differences of its
// coefficients.
constexpr double kCubicError = 9.1e-4;
// A wave that is too quick for the knots is taken for noise, but leaves the residuals of
// neighbouring rows alike. That counts from so many standard deviations, among so many rows.
constexpr double kClearlyAlike = 4;
constexpr Index kCheckedRows = 8192;
constexpr Index kRowsPerKnot = 4;
// The search takes time as the cube of the columns. Residuals may be alike for other reasons, so
// they get the lower limits.
constexpr Index kLargestSmooth = 320;
constexpr Index kMostSmoothColumns = 1000;
constexpr Index kLargestOnResiduals = 160;
constexpr Index kMostColumnsOnResiduals = 500;

// Rows × K, and NaN for a row that is not present.
MatD residuals_at(const Design& design, Rows rows, const AdditiveFit& fit, Runtime& runtime) {
  MatD result(rows.count, design.k());
  for (Index t = 0; t < design.k(); ++t) {
    const Design own = design.with_targets({t});
    const WhitenedRows whitened(fit, own, nullptr, t, false, runtime);
    WhitenedRows::Scratch scratch;
    Block block;
    for (Index first = 0; first < rows.count; first += own.block_rows()) {
      runtime.poll();
      const Rows part = rows.slice(first, own.block_rows());
      const Columns residuals = whitened.residuals(part, block, scratch);
      for (Index i = 0; i < part.count; ++i)
        result(first + i, t) = block.root_weights().hi[i] > 0 ? residuals.hi[i] : kNaN;
    }
  }
  return result;
}

// On very many rows any curve uses all its columns, however well they follow it.
bool is_fine_enough(const BoundTerm& term, Index part, const AdditiveFit& fit) {
  if (term.term->is_product() || term.stencil.size() != 4 || term.span.count < 5) return false;
  MatD steps = map(fit.coef).middleRows(term.span.first, term.span.count);
  for (int order = 0; order < 4; ++order)
    steps = MatD(steps.bottomRows(steps.rows() - 1) - steps.topRows(steps.rows() - 1));
  return std::ranges::all_of(first_indices(steps.cols()), [&](Index t) {
    const double bias = kCubicError * safe_norm(steps.col(t)) / std::sqrt(steps.rows());
    return bias <= kNegligibleBias * std::sqrt(fit.noise_var[t] * fit.term_edf(part, t) /
                                               fit.covariance->total_weight);
  });
}

bool neighbours_are_alike(const Source& input, Rows rows, const MatD& residuals) {
  VecD values(rows.count);
  input.load(rows, 0, nullptr, {values.data(), nullptr, 0, rows.count, 1});
  Indices order = first_indices(rows.count);
  std::erase_if(order, [&](Index i) { return std::isnan(residuals(i, 0)); });
  std::ranges::sort(order, {}, [&](Index i) { return std::pair(values[i], i); });
  VecD sum = VecD::Zero(residuals.cols());
  VecD squares = sum;
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (values[order[i]] == values[order[i - 1]]) continue;
    for (Index t = 0; t < sum.size(); ++t) {
      const double both = residuals(order[i], t) * residuals(order[i - 1], t);
      sum[t] += both;
      squares[t] += both * both;
    }
  }
  return (sum.array() > kClearlyAlike * squares.array().sqrt()).any();
}

}  // namespace

Index usual_smooth_size(const Basis& basis, Index rows) {
  const auto is_product = [](const auto& placed) { return !placed->factors.empty(); };
  const Index usual = SmoothSizes().usual;
  return rows < kRowsForLargerStart || std::ranges::any_of(basis.terms(), is_product)
             ? usual
             : usual * 3 / 2;
}

bool enlarge_smooths(SmoothSizes& sizes, Sample& sample, const Lams& lams, const AdditiveFit& fit) {
  if (sizes.learnt.empty() || map(fit.rss).isZero(0)) return false;
  const Design& design = *sample.rows(sample.features().about(fit.predictor.layout.origin));
  const Indices checked = sample_rows(design.all(), kCheckedRows);
  const Rows rows{0, std::ssize(checked), checked.data()};
  const MatD residuals = residuals_at(design, rows, fit, sample.runtime);
  const std::vector<Features::Part> parts = sample.features().parts();
  Index columns = 0;
  for (const Features::Part& part : parts)
    columns += part.terms[0].term->is_smooth() ? part.span.count : 0;
  const Index each = lams.empty() ? 0 : std::ssize(lams) / fit.lams.rows();
  bool grew = false;
  for (Index p = 0; p < std::ssize(parts); ++p) {
    const Features::Part& part = parts[p];
    const auto own_lams =
        std::span(lams).subspan(part.penalties.first * each, part.penalties.count * each);
    std::vector<const BoundTerm*> smooths = part.terms[0].leaves();
    std::erase_if(smooths, [](const BoundTerm* leaf) { return !leaf->term->is_smooth(); });
    if (smooths.size() != 1 ||
        std::ranges::any_of(own_lams, [](auto lam) { return lam.has_value(); }))
      continue;
    const BoundTerm& smooth = *smooths[0];
    const auto place = std::ranges::find(sizes.learnt, smooth.term.get());
    if (place == sizes.learnt.end()) continue;
    Index& size = sizes.wanted[place - sizes.learnt.begin()];
    const auto allows = [&](Index largest, Index most) {
      return size == smooth.span.count && 2 * size <= largest &&
             columns + part.span.count <= most &&
             static_cast<double>(2 * kRowsPerKnot * part.span.count) <= fit.count;
    };
    const double used = map(fit.term_edf).row(p).maxCoeff() / static_cast<double>(part.span.count);
    if ((allows(kLargestSmooth, kMostSmoothColumns) && used > kNearlyAllColumns &&
         !is_fine_enough(part.terms[0], p, fit)) ||
        (allows(kLargestOnResiduals, kMostColumnsOnResiduals) &&
         neighbours_are_alike(design.x().select(smooth.inputs), rows, residuals))) {
      size *= 2;
      columns += part.span.count;
      grew = true;
    }
  }
  return grew;
}

}  // namespace gramfit::detail
