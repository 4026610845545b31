#include "fixed_effects/level_equations.hpp"

#include <algorithm>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Well-connected data needs fewer steps than this with Jacobi's preconditioner.
constexpr int kStepsBeforeFactoring = 40;
// The residual understates the error by the root of the condition number, which the steps show.
constexpr double kStepsPerRootCondition = 14;
constexpr int kMostEffectSteps = 20'000;
constexpr double kMostSchurEntries = 2e7;
constexpr Index kCellParts = 4;

constexpr Index kColumnPair = 2;  // What a vector holds on any processor.

struct LevelCells {
  const std::int32_t* nodes;
  const double* weights;
  Index count;
  Index others;
  double inverse_weight;
  Index width;  // Of the rows of values.
};

// Gives each node the weighted deviations of its cells from their level's mean. Others may be 0 for
// any.
template <int Pairs, int Others>
void add_deviations(const LevelCells& level, const double* values, double* out) {
  using Tile = Eigen::Matrix<double, 1, Pairs * kColumnPair>;
  const auto [nodes, weights, count, given, inverse_weight, width] = level;
  const Index others = Others > 0 ? Others : given;
  Tile mean = Tile::Zero();
  for (Index at = 0; at < count * others; ++at)
    mean += weights[at / others] * Tile::Map(values + nodes[at] * width);
  mean *= inverse_weight;
  for (Index cell = 0; cell < count; ++cell) {
    Tile rest = -mean;
    for (Index j = 0; j < others; ++j) rest += Tile::Map(values + nodes[cell * others + j] * width);
    rest *= weights[cell];
    for (Index j = 0; j < others; ++j) Tile::Map(out + nodes[cell * others + j] * width) += rest;
  }
}

VecD column_dots(const RowMajor& a, const RowMajor& b) { return a.cwiseProduct(b).colwise().sum(); }

}  // namespace

LevelEquations::LevelEquations(const std::vector<Codes>& factors,
                               const std::optional<Source>& weights,
                               const std::vector<VecD>& level_weights, Runtime& runtime)
    : factors_(factors),
      level_weights_(level_weights),
      runtime_(runtime),
      largest_(std::ranges::max_element(factors, {}, &Codes::count) - factors.begin()),
      others_(std::ssize(factors) - 1) {
  for (Index f = 0; f <= others_; ++f) {
    first_node_.push_back(nodes_);
    nodes_ += f == largest_ ? 0 : factors[f].count();
  }
  if (others_ > 0) gather_cells(weights);
}

void LevelEquations::gather_cells(const std::optional<Source>& weights) {
  const auto [rows, starts] = rows_by_code(factors_[largest_]);
  require_memory(cells(std::ssize(rows), others_ + 2), "the pairs of levels in ", rows.size(),
                 " rows");
  const MatD own_weights = weights ? weights->read_all() : MatD();
  cell_nodes_.resize(rows.size() * others_);
  for (Index f = 0, slot = 0; f <= others_; ++f) {
    if (f == largest_) continue;
    for (Index i = 0; i < std::ssize(rows); ++i)
      cell_nodes_[i * others_ + slot] =
          static_cast<std::int32_t>(first_node_[f] + factors_[f].of_row[rows[i]]);
    ++slot;
  }
  cell_weights_.reserve(rows.size());
  prefer_large_pages(cell_weights_.data(), rows.size() * sizeof(double));
  Indices latest(nodes_, -1);  // The last cell that began with each node.
  for (std::size_t level = 0; level + 1 < starts.size(); ++level) {
    starts_.push_back(std::ssize(cell_weights_));
    for (Index i = starts[level]; i < starts[level + 1]; ++i) {
      const std::int32_t* nodes = &cell_nodes_[i * others_];
      Index& cell = latest[nodes[0]];
      if (cell < starts_.back() ||
          !std::equal(nodes + 1, nodes + others_, &cell_nodes_[cell * others_] + 1)) {
        cell = std::ssize(cell_weights_);
        for (Index j = 0; j < others_; ++j) cell_nodes_[cell * others_ + j] = nodes[j];
        cell_weights_.push_back(0);
      }
      cell_weights_[cell] += weights ? own_weights(rows[i], 0) : 1.0;
    }
  }
  starts_.push_back(std::ssize(cell_weights_));
}

template <class Visitor>
void LevelEquations::for_each_node(Visitor visit) const {
  for (Index level = 0; level + 1 < std::ssize(starts_); ++level) {
    for (Index cell = starts_[level]; cell < starts_[level + 1]; ++cell) {
      for (Index j = 0; j < others_; ++j)
        visit(level, cell_weights_[cell], cell_nodes_[cell * others_ + j]);
    }
  }
}

RowMajor LevelEquations::times(const RowMajor& values) const {
  const Index levels = std::ssize(starts_) - 1;
  const Index width = values.cols();
  std::vector<RowMajor> parts(kCellParts);
  runtime_.for_each(kCellParts, runtime_.threads_for(kCellParts, cells(starts_.back(), 2 * width)),
                    [&](Index part, int) {
                      double* out = parts[part].setZero(nodes_, width).data();
                      for (Index level = levels * part / kCellParts;
                           level < levels * (part + 1) / kCellParts; ++level) {
                        const Index first = starts_[level];
                        const LevelCells own{
                            &cell_nodes_[first * others_],       &cell_weights_[first],
                            starts_[level + 1] - first,          others_,
                            1 / level_weights_[largest_][level], width};
                        // A level with one cell takes all of that cell's value.
                        for (Index col = 0; col < width && own.count > 1;) {
                          const bool wide = width - col >= 3 * kColumnPair;
                          (others_ > 1 ? wide ? add_deviations<3, 0> : add_deviations<1, 0>
                           : wide      ? add_deviations<3, 1>
                                       : add_deviations<1, 1>)(own, values.data() + col, out + col);
                          col += (wide ? 3 : 1) * kColumnPair;
                        }
                      }
                    });
  for (Index part = 1; part < kCellParts; ++part) parts[0] += parts[part];
  return std::move(parts[0]);
}

LowDegreeFactor LevelEquations::factor(bool with_entries) const {
  VecD diagonal = VecD::Zero(nodes_);
  double size = 0;
  for (Index level = 0; level + 1 < std::ssize(starts_); ++level) {
    const Index count = starts_[level + 1] - starts_[level];
    size += count > 1 ? cells(count * others_, count * others_) : 0.0;
    for (Index at = starts_[level] * others_; count > 1 && at < starts_[level + 1] * others_;
         ++at) {
      const double weight = cell_weights_[at / others_];
      diagonal[cell_nodes_[at]] += weight * (1 - weight / level_weights_[largest_][level]);
    }
  }
  if (!with_entries || size > kMostSchurEntries) return {std::move(diagonal), {}, runtime_};
  std::vector<LowDegreeFactor::Neighbours> entries(nodes_);
  const VecD whole = diagonal;
  for (Index level = 0; level + 1 < std::ssize(starts_); ++level) {
    const Index first = starts_[level] * others_;
    const Index end = starts_[level + 1] * others_;
    for (Index a = first; a < end && end > first + others_; ++a) {
      for (Index b = first; b < end; ++b) {
        if (a == b) continue;
        const double share = (a / others_ == b / others_ ? 1.0 : 0.0) -
                             cell_weights_[b / others_] / level_weights_[largest_][level];
        (cell_nodes_[a] == cell_nodes_[b] ? diagonal[cell_nodes_[a]]
                                          : entries[cell_nodes_[a]][cell_nodes_[b]]) +=
            cell_weights_[a / others_] * share;
      }
    }
  }
  // A node that the eliminated levels explain wholly is left with rounding errors.
  diagonal = (diagonal.array() > 1e-11 * whole.array()).select(diagonal, 0.0);
  return {std::move(diagonal), std::move(entries), runtime_};
}

// Each column has its own steps, and takes none once it has converged.
double LevelEquations::iterate(RowMajor residual, const VecD& norms, RowMajor& x) {
  const LowDegreeFactor weak = factor(false);
  const VecD wanted = (kEffectTolerance * norms).cwiseAbs2();
  RowMajor direction = RowMajor::Zero(x.rows(), x.cols());
  VecD last = VecD::Zero(x.cols());
  VecD open = VecD::Ones(x.cols());
  for (int step = 0;; ++step) {
    runtime_.poll();
    if (step == kStepsBeforeFactoring && !strong_) {
      strong_.emplace(factor(true));
      last.setZero();
    }
    RowMajor smoothed = residual;
    (strong_ ? *strong_ : weak).solve(smoothed);
    const VecD left = column_dots(residual, smoothed);
    open = (left.array() > wanted.array()).select(open, 0.0);
    if (open.isZero(0) || step == kMostEffectSteps)
      return std::max(1.0, step / kStepsPerRootCondition) *
             (norms.array() > 0)
                 .select(left.cwiseAbs().cwiseSqrt().cwiseQuotient(norms), 0.0)
                 .maxCoeff();
    const VecD kept = (last.array() * open.array() > 0).select(left.cwiseQuotient(last), 0.0);
    direction = smoothed + direction * kept.asDiagonal();
    const RowMajor image = times(direction);
    const VecD curvature = column_dots(direction, image);
    open = (curvature.array() > 0).select(open, 0.0);
    const VecD length = (open.array() > 0).select(left.cwiseQuotient(curvature), 0.0);
    x += direction * length.asDiagonal();
    residual -= image * length.asDiagonal();
    last = left;
  }
}

double LevelEquations::unevenness() const {
  return others_ > 0 ? std::sqrt(map(cell_weights_).mean() / map(cell_weights_).minCoeff()) : 1.0;
}

double LevelEquations::solve(std::vector<RowMajor>& sums, const VecD& norms) {
  RowMajor& means = sums[largest_];
  const VecD inverse_weights = level_weights_[largest_].cwiseInverse();
  means = inverse_weights.asDiagonal() * means;
  if (others_ == 0) return 0;
  // In units of the columns' norms, no square leaves the range.
  const Index count = norms.size();
  const VecD units = norms.unaryExpr(&nearest_power);
  RowMajor rhs = RowMajor::Zero(nodes_, round_up(count, kColumnPair));
  for (Index f = 0; f <= others_; ++f) {
    if (f != largest_) rhs.block(first_node_[f], 0, sums[f].rows(), count) = sums[f];
  }
  for_each_node([&](Index level, double weight, Index node) {
    for (Index c = 0; c < count; ++c) rhs(node, c) -= weight * means(level, c);
  });
  rhs.leftCols(count) *= units.cwiseInverse().asDiagonal();
  VecD padded = VecD::Zero(rhs.cols());
  padded.head(count) = norms.cwiseQuotient(units);
  RowMajor x = RowMajor::Zero(nodes_, rhs.cols());
  const double left = iterate(std::move(rhs), padded, x);
  x.leftCols(count) *= units.asDiagonal();
  for_each_node([&](Index level, double weight, Index node) {
    for (Index c = 0; c < count; ++c)
      means(level, c) -= weight * inverse_weights[level] * x(node, c);
  });
  for (Index f = 0; f <= others_; ++f) {
    if (f != largest_) sums[f] = x.block(first_node_[f], 0, sums[f].rows(), count);
  }
  return left;
}

}  // namespace gramfit::detail
