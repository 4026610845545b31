#include "fixed_effects/slopes.hpp"

#include "algebra/pivoted_cholesky.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Two paths between levels agree on an input if they differ by less than this part of it.
constexpr double kSamePotential = 1e-9;

// Sets of nodes whose differences are known.
class Potentials {
 public:
  explicit Potentials(Index nodes)
      : parent_(first_indices(nodes)), above_(nodes), size_(nodes, 1), broken_(nodes) {}

  /// Notes that a − b = gap. Returns false if that breaks what was known.
  bool link(Index a, Index b, double gap, double tolerance) {
    auto [first, height] = root(a);
    auto [second, other] = root(b);
    gap -= height - other;
    if (first == second) {
      broken_[first] = broken_[first] || std::abs(gap) > tolerance;
      return !broken_[first];
    }
    if (size_[first] > size_[second]) {
      std::swap(first, second);
      gap = -gap;
    }
    parent_[first] = second;
    above_[first] = gap;
    size_[second] += size_[first];
    broken_[second] = broken_[second] || broken_[first];
    return !broken_[second];
  }

  /// That of the node's set, and how far the node lies above it.
  [[nodiscard]] std::pair<Index, double> root(Index node) const {
    double height = 0;
    for (; parent_[node] != node; node = parent_[node]) height += above_[node];
    return {node, height};
  }
  [[nodiscard]] bool broken(Index node) const { return broken_[root(node).first]; }

 private:
  Indices parent_;
  std::vector<double> above_;
  Indices size_;
  std::vector<bool> broken_;
};

}  // namespace

void Recurrence::ignore_open_slopes(Matrix& table, Index inputs) {
  for (Index level = 0; level < table.rows(); ++level) {
    for (Index j = 0; j < inputs; ++j) {
      double& limit = table(level, j * (inputs + kEntries) + kLimit);
      if (limit >= 0) limit = kInfinity;
    }
  }
}

void Recurrence::apply(Index level, Dd* values) const {
  for (Index j = 0; j < inputs_; ++j) {
    const double* own = of(level, j);
    values[j] = values[j] - own[kOrigin] - own[kRestOfOrigin];
    for (Index i = 0; i < j; ++i) values[j] -= values[i] * own[kEntries + i];
    if (own[kLimit] >= 0) values[j] = std::abs(values[j].hi) <= own[kLimit] ? 0.0 : kNaN;
  }
}

LevelSlopes::LevelSlopes(const Source& inputs, const Codes& codes, bool centred,
                         const std::optional<Source>& weights, Runtime& runtime)
    : has_intercepts(centred), codes_(codes), inputs_(inputs.cols()) {
  const Index n = inputs.rows();
  inputs.require_numbers();
  if (inputs_ < 1 || inputs_ > kMostSlopeInputs)
    refuse("absorbed slopes have ", inputs_, " inputs; give from 1 to ", kMostSlopeInputs);
  require_memory(cells(n, 3 * inputs_ + 1) + cells(codes.count(), Recurrence::width(inputs_)),
                 "the slopes of ", codes.count(), " levels");
  table_ = Matrix(codes.count(), Recurrence::width(inputs_));
  VecD own(weights ? n : 0);
  if (weights) weights->load({0, n}, 0, nullptr, {own.data(), nullptr, 0, n, 1});
  for (Index j = 0; j < inputs_; ++j) add_column(inputs.select({j}), own, runtime);
}

double* LevelSlopes::entries(Index level, Index j) {
  return &table_(level, j * (inputs_ + Recurrence::kEntries));
}

// The coefficients are found in double and applied in double-double. So the inputs keep their exact
// span, and are orthogonal to within a rounding.
void LevelSlopes::add_column(const Source& input, const VecD& weights, Runtime& runtime) {
  const Index n = input.rows();
  const Index j = std::ssize(columns);
  const Index levels = codes_.count();
  SlopeColumn column{&codes_, VecD(n), VecD(n), {}};
  VecD& high = column.high;
  VecD& low = column.low;
  input.load({0, n}, 0, nullptr, {high.data(), low.data(), 0, n, 1});
  const VecD origins = has_intercepts ? VecD(high(codes_.first_rows)) : VecD(VecD::Zero(levels));
  // Sums by level of weight·term(row), after each row has lost less(row, level).
  const auto sweep = [&](auto less, auto term) {
    runtime.poll();
    VecD sums = VecD::Zero(levels);
    for (Index i = 0; i < n; ++i) {
      const Index level = codes_.of_row[i];
      const Dd value = level < 0 ? Dd() : Dd(high[i], low[i]) - less(i, level);
      high[i] = value.hi;
      low[i] = value.lo;
      if (level >= 0) sums[level] += (weights.size() > 0 ? weights[i] : 1.0) * term(i);
    }
    return sums;
  };
  const auto nothing = [](Index, Index) { return 0.0; };
  const auto square = [&](Index i) { return high[i] * high[i]; };
  for (Index i = 0; i < n; ++i) {
    if (!std::isfinite(high[i]) && codes_.of_row[i] >= 0) input.require_finite(i);
  }
  VecD total = Eigen::Map<const Eigen::VectorXi>(codes_.sizes.data(), levels).cast<double>();
  if (weights.size() > 0) total = sweep(nothing, [](Index) { return 1.0; });
  VecD means = VecD::Zero(levels);
  if (has_intercepts)
    means =
        sweep([&](Index, Index level) { return origins[level]; }, [&](Index i) { return high[i]; })
            .cwiseQuotient(total);
  column.squares = sweep([&](Index, Index level) { return means[level]; }, square);
  if (!column.squares.allFinite())
    refuse("the inputs of absorbed slopes overflow; rescale them to below 1e150");
  // Integers have no rounding of their own, which would be that of their size before centring.
  const VecD sizes = (column.squares.cwiseQuotient(total).array() +
                      (input.is_integer(0) ? 0.0 : 1.0) * (origins + means).array().square())
                         .sqrt();
  Eigen::ArrayXi used = Eigen::ArrayXi::Constant(levels, has_intercepts ? 1 : 0);
  for (Index e = 0; e < j; ++e) {
    const SlopeColumn& earlier = columns[e];
    const VecD products = sweep(nothing, [&](Index i) { return high[i] * earlier.high[i]; });
    const VecD c =
        (earlier.squares.array() > 0).select(products.cwiseQuotient(earlier.squares), 0.0);
    column.squares =
        sweep([&](Index i, Index level) { return Dd(earlier.high[i], earlier.low[i]) * c[level]; },
              square);
    for (Index level = 0; level < levels; ++level)
      entries(level, j)[Recurrence::kEntries + e] = c[level];
    used += (earlier.squares.array() > 0).cast<int>();
  }
  for (Index level = 0; level < levels; ++level) {
    const double spread = std::sqrt(column.squares[level] / total[level]);
    const double rounding = kStoredRounding * static_cast<double>(j + 1) * sizes[level];
    const bool determined = spread > rounding && codes_.sizes[level] > used[level];
    double* own = entries(level, j);
    own[Recurrence::kOrigin] = origins[level];
    own[Recurrence::kRestOfOrigin] = means[level];
    own[Recurrence::kLimit] = determined ? -1 : 0;
    if (!determined) column.squares[level] = 0;
  }
  const bool all_determined = column.squares.minCoeff() > 0;
  for (Index i = 0; i < n && !all_determined; ++i) {
    const Index level = codes_.of_row[i];
    if (level < 0 || column.squares[level] > 0) continue;
    double& limit = entries(level, j)[Recurrence::kLimit];
    limit = std::max(limit, 2 * std::abs(high[i]));
    high[i] = low[i] = 0;
  }
  columns.push_back(std::move(column));
}

// A slope that a linked set of levels has in common is repeated where the input is a sum of a value
// for each level and one for each level of the other factor, as years are beside their own effects.
Index LevelSlopes::repeated_by(Index input, const Codes& other, bool twin) const {
  const Recurrence recurrence(table_, inputs_);
  const Index levels = codes_.count();
  Potentials potentials(levels + other.count());
  std::vector<bool> broken(other.count());  // Two sets that are broken need not be joined.
  double size = 0;
  for (Index i = 0; i < std::ssize(codes_.of_row); ++i) {
    const Index level = codes_.of_row[i];
    if (level < 0) continue;
    double value = columns[input].high[i];
    for (Index e = 0; e < input; ++e)
      value += columns[e].high[i] * recurrence.of(level, input)[Recurrence::kEntries + e];
    size = std::max(size, std::abs(value));
    // Without intercepts the levels have no value of their own, so they are all one node.
    const Index node = has_intercepts ? level : 0;
    if (potentials.broken(node) && broken[other.of_row[i]]) continue;
    broken[other.of_row[i]] =
        !potentials.link(levels + other.of_row[i], node, twin ? 0.0 : value, kSamePotential * size);
  }
  std::vector<bool> found(levels + other.count());
  for (Index level = 0; level < levels; ++level) {
    const Index node = has_intercepts ? level : 0;
    if (columns[input].squares[level] > 0 && !potentials.broken(node))
      found[potentials.root(node).first] = true;
  }
  return std::ranges::count(found, true);
}

double LevelSlopes::independent(Index input, const std::vector<const Codes*>& others,
                                const std::vector<const Codes*>& twins) const {
  Index repeated = 0;
  for (const Codes* other : others)
    repeated = std::max(repeated, repeated_by(input, *other, false));
  for (const Codes* twin : twins) repeated = std::max(repeated, repeated_by(input, *twin, true));
  return static_cast<double>((columns[input].squares.array() > 0).count() - repeated);
}

void LevelSlopes::complete(AbsorbedSlopes& slopes) const {
  const Recurrence recurrence(table_, inputs_);
  const Index k = slopes.effects.cols() / inputs_;
  slopes.recurrence = table_;
  slopes.slopes = slopes.effects;
  for (Index level = 0; level < codes_.count(); ++level) {
    auto own = map(slopes.slopes).row(level);
    for (Index j = inputs_ - 1; j >= 0; --j) {
      const double* step = recurrence.of(level, j);
      if (step[Recurrence::kLimit] >= 0) own.segment(j * k, k).setConstant(kNaN);
      for (Index e = 0; e < j; ++e) {
        if (const double c = step[Recurrence::kEntries + e]; c != 0)
          own.segment(e * k, k) -= c * own.segment(j * k, k);
      }
    }
  }
}

void add_slopes(const AbsorbedSlopes& slopes, const Source& key, const Source& inputs, bool drops,
                Matrix& out, Matrix& low) {
  const Index k = out.cols();
  const Index count = inputs.cols();
  const Levels levels(slopes.levels);
  inputs.require_numbers();
  if (slopes.effects.rows() != levels.size() || slopes.effects.cols() != count * k ||
      slopes.recurrence.rows() != levels.size() ||
      slopes.recurrence.cols() != Recurrence::width(count) ||
      (slopes.effects_low.size() > 0 && slopes.effects_low.size() != slopes.effects.size()) ||
      (!slopes.offset.empty() && std::ssize(slopes.offset) != k))
    refuse("the fit's slopes do not suit these ", count, " inputs; pass those that were fitted");
  const Recurrence recurrence(slopes.recurrence, count);
  const KnownKeys known(key, levels, drops);
  std::array<Index, blocking::kRows> places{};
  Buffer<double> storage;
  const Columns z = lay_out(storage, padded_columns(blocking::kRows), count, true);
  VecDd values(count);
  for (Index first = 0; first < out.rows(); first += blocking::kRows) {
    const Rows rows = Rows{0, out.rows()}.slice(first, blocking::kRows);
    known.find(rows, places.data(), [&](Index i) { return std::isnan(out(first + i, 0)); });
    inputs.load(rows, 0, nullptr, z);
    for (Index i = 0; i < rows.count; ++i) {
      const Index row = first + i;
      const auto given = values_of(z).row(i);
      if (!given.allFinite() && !(drops && given.hasNaN())) inputs.require_finite(row);
      if (places[i] < 0) {
        map(out).row(row).setConstant(kNaN);
        continue;
      }
      for (Index j = 0; j < count; ++j) values[j] = Dd(given[j], z.lo[j * z.stride + i]);
      recurrence.apply(places[i], values.data());
      for (Index t = 0; t < k; ++t) {
        Dd sum(out(row, t), low.size() > 0 ? low(row, t) : 0.0);
        sum += slopes.offset.empty() ? 0.0 : slopes.offset[t];
        for (Index j = 0; j < count; ++j) {
          const Index at = (places[i] * count + j) * k + t;
          sum +=
              values[j] * Dd(slopes.effects.data()[at],
                             slopes.effects_low.size() > 0 ? slopes.effects_low.data()[at] : 0.0);
        }
        out(row, t) = sum.hi;
        if (low.size() > 0) low(row, t) = sum.lo;
      }
    }
  }
}

}  // namespace gramfit::detail
