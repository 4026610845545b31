#include "fixed_effects/level_graph.hpp"

#include <algorithm>
#include <bit>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Each part has its own sums for the nodes, so there are few of them.
constexpr Index kMostGraphParts = 4;
constexpr Index kRowsPerNodeOfAPart = 16;
// Up to this many pairs of nodes get a place each, which takes 2 MB.
constexpr double kMostDensePairs = 0x1p18;
// Limits on finding edges, for each row: the products, in a dense table and in a hashed one, and
// the edges. Beyond them, finding and factoring the edges takes longer than ten steps on the rows.
constexpr double kDenseProductsPerRow = 32;
constexpr double kHashedProductsPerRow = 12;
constexpr double kEdgesPerRow = 0.125;
constexpr double kSpareProducts = 2e4;
constexpr std::int32_t kTrialSpacing = 16;

double most_edges(double rows) { return kEdgesPerRow * rows + kSpareProducts; }

// A sum for each pair of a node of one factor and a node of another.
class PairSums {
 public:
  PairSums(Index rows, Index cols)
      : rows_(rows), cols_(cols), table_(cells(rows, cols) <= kMostDensePairs ? rows * cols : 0) {
    if (!dense()) slots_.assign(1, kEmpty);
  }

  [[nodiscard]] bool dense() const { return !table_.empty(); }
  [[nodiscard]] Index hashed() const { return hashed_; }

  /// Adds factor·weight to the pair of `from` with each of the others.
  void add(std::int32_t from, std::span<const Neighbour> others, double factor) {
    if (dense()) {
      double* row = &table_[from * cols_];
      for (const Neighbour& other : others) row[other.node] += factor * other.weight;
      return;
    }
    while (2 * (hashed_ + std::ssize(others)) > std::ssize(slots_)) grow();
    for (const Neighbour& other : others) slot(from, other.node).value += factor * other.weight;
  }

  void add(const Edge& edge) {
    if (dense()) {
      table_[edge.from * cols_ + edge.to] += edge.value;
      return;
    }
    const Neighbour other{edge.to, edge.value};
    add(edge.from, {&other, 1}, 1);
  }

  /// Those that are not 0.
  [[nodiscard]] std::vector<Edge> edges() const {
    std::vector<Edge> all;
    all.reserve(hashed_);
    std::ranges::copy_if(slots_, std::back_inserter(all), [](Edge e) { return e.value != 0; });
    for (Index at = 0; at < std::ssize(table_); ++at) {
      if (table_[at] != 0)
        all.push_back({static_cast<std::int32_t>(at / cols_), static_cast<std::int32_t>(at % cols_),
                       table_[at]});
    }
    return all;
  }

 private:
  static constexpr Edge kEmpty{-1, -1, 0};

  // Neighbouring pairs first try neighbouring slots, which suits the cache. After that they
  // scatter.
  Edge& slot(std::int32_t from, std::int32_t to) {
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t at = from * spacing_ + to;;
         at += (from * 0x9E3779B97F4A7C15 + to) * 0xBF58476D1CE4E5B9 >> 32 | 1) {
      Edge& found = slots_[at & mask];
      if (found.from == from && found.to == to) return found;
      if (found.from >= 0) continue;
      ++hashed_;
      return found = {from, to, 0};
    }
  }

  void grow() {
    const std::vector<Edge> old = std::exchange(
        slots_,
        std::vector(std::max(4 * slots_.size(), std::bit_ceil<std::size_t>(rows_)), kEmpty));
    hashed_ = 0;
    spacing_ = slots_.size() / rows_;
    for (const Edge& each : old) {
      if (each.from >= 0) slot(each.from, each.to).value = each.value;
    }
  }

  Index rows_;
  Index cols_;
  std::vector<double> table_;
  std::vector<Edge> slots_;
  std::size_t spacing_ = 0;
  Index hashed_ = 0;
};

// Finds the distinct codes that one factor has in the rows of a level, with their weights.
class StarFinder {
 public:
  StarFinder(const LevelRuns& runs, Index other, Index count)
      : runs_(runs), codes_(runs.codes[other]), places_(count, -1) {}

  /// Empty if there is only one, since the level's own effect then leaves nothing to that factor.
  std::span<Neighbour> operator()(Index level) {
    const Index first = runs_.starts[level];
    const Index end = runs_.starts[level + 1];
    std::int32_t differences = 0;
    for (Index i = first; i < end; ++i) differences |= codes_[i] ^ codes_[first];
    if (differences == 0) return {};
    if (std::ssize(star_) < end - first) star_.resize(end - first);
    std::int32_t count = 0;
    for (Index i = first; i < end; ++i) {
      std::int32_t& place = places_[codes_[i]];
      if (place < 0) star_[place = count++] = {codes_[i], 0};
      star_[place].weight += runs_.weights != nullptr ? runs_.weights[i] : 1.0;
    }
    for (Index i = 0; i < count; ++i) places_[star_[i].node] = -1;
    return std::span(star_).first(count);
  }

 private:
  LevelRuns runs_;
  const std::int32_t* codes_;
  std::vector<std::int32_t> places_;
  std::vector<Neighbour> star_;
};

}  // namespace

LevelGraph::LevelGraph(const Factors& all, const std::optional<Source>& weights,
                       const std::vector<VecD>& level_weights, Runtime& runtime)
    : runtime_(runtime),
      eliminated_(std::ranges::max_element(all.codes, {}, &Codes::count) - all.codes.begin()),
      others_(first_indices(std::ssize(all.codes))),
      level_weights_(level_weights[eliminated_]) {
  const std::vector<Codes>& factors = all.codes;
  std::erase(others_, eliminated_);
  std::ranges::sort(others_, {}, [&](Index f) { return std::pair(-factors[f].count(), f); });
  std::vector<const Codes*> tables;
  for (const Index f : others_) tables.push_back(&factors[f]);
  for (const SlopeColumn* slope : all.slopes) tables.push_back(slope->codes);
  for (const Codes* table : tables) first_nodes_.push_back(nodes() + table->count());
  if (tables.empty()) return;

  const Codes& own = factors[eliminated_];
  starts_.resize(own.count() + 1);
  std::partial_sum(own.sizes.begin(), own.sizes.end(), starts_.begin() + 1);
  const Index rows = starts_.back();
  const Index parts = std::clamp<Index>(
      std::bit_floor(static_cast<std::size_t>(rows / (kRowsPerNodeOfAPart * nodes()))), 2,
      kMostGraphParts);
  for (Index part = 0; part <= parts; ++part)
    parts_.push_back(std::ranges::lower_bound(starts_, rows * part / parts) - starts_.begin());

  require_memory(cells(rows, std::ssize(tables) + 2), "the pairs of levels in ", rows, " rows");
  const std::vector<std::int32_t> order =
      own.in_order ? std::vector<std::int32_t>() : rows_by_code(own).first;
  reordered_.resize(tables.size());
  for (std::size_t j = 0; j < tables.size(); ++j)
    codes_.push_back(own.in_order ? tables[j]->of_row.data() : reordered_[j].reserve(rows));
  reordered_inputs_.resize(all.slopes.size());
  if (!all.slopes.empty()) inputs_.resize(others_.size());
  for (std::size_t s = 0; s < all.slopes.size(); ++s)
    inputs_.push_back(own.in_order ? all.slopes[s]->high.data()
                                   : reordered_inputs_[s].reserve(rows));
  const MatD given = weights ? weights->read_all() : MatD();
  if (weights) weights_.reserve(rows);
  for_each_part(4, [&](Index part) {
    const Index first = starts_[parts_[part]];
    const Index end = starts_[parts_[part + 1]];
    for (std::size_t j = 0; j < tables.size() && !own.in_order; ++j) {
      const std::int32_t* codes = tables[j]->of_row.data();
      for (Index i = first; i < end; ++i) reordered_[j].data()[i] = codes[order[i]];
    }
    for (std::size_t s = 0; s < all.slopes.size() && !own.in_order; ++s) {
      for (Index i = first; i < end; ++i)
        reordered_inputs_[s].data()[i] = all.slopes[s]->high[order[i]];
    }
    for (Index i = first; i < end && weights; ++i)
      weights_.data()[i] = given(own.in_order ? i : order[i], 0);
  });
}

double LevelGraph::weight_ratio() const {
  if (weights_.data() == nullptr) return 1;
  const Eigen::Map<const VecD> weights(weights_.data(), starts_.back());
  return weights.mean() / weights.minCoeff();
}

LevelRuns LevelGraph::runs(Index part) const {
  return {&starts_[parts_[part]],
          level_weights_.data() + parts_[part],
          parts_[part + 1] - parts_[part],
          weights_.data(),
          std::ssize(codes_),
          codes_.data(),
          first_nodes_.data(),
          inputs_.empty() ? nullptr : inputs_.data()};
}

void LevelGraph::for_each_part(Index cycles, const std::function<void(Index)>& work) const {
  const Index parts = std::ssize(parts_) - 1;
  runtime_.for_each(parts, runtime_.threads_for(parts, cells(starts_.back(), cycles)),
                    [&](Index part, int) { work(part); });
}

RowMajor LevelGraph::sum_parts(Index width, const std::function<void(Index, double*)>& add) const {
  std::vector<RowMajor> sums(parts_.size() - 1);
  for_each_part(4 + width,
                [&](Index part) { add(part, sums[part].setZero(nodes(), width).data()); });
  for (std::size_t part = 1; part < sums.size(); ++part) sums[0] += sums[part];
  return std::move(sums[0]);
}

RowMajor LevelGraph::times(const RowMajor& x) const {
  return sum_parts(x.cols(), [&](Index part, double* out) {
    kernels().levels.add_deviations(runs(part), x.data(), out, x.cols());
  });
}

RowMajor LevelGraph::against_levels(const RowMajor& of_level) const {
  const Index width = of_level.cols();
  return sum_parts(width, [&](Index part, double* out) {
    kernels().levels.subtract_levels(runs(part), of_level.data() + parts_[part] * width, out,
                                     width);
  });
}

void LevelGraph::subtract_means(const RowMajor& x, RowMajor& of_level) const {
  const Index width = x.cols();
  for_each_part(4 + width, [&](Index part) {
    kernels().levels.subtract_means(runs(part), x.data(), of_level.data() + parts_[part] * width,
                                    width);
  });
}

// A level of weight W whose rows give two nodes the weights u and v adds u·v/W to their edge. A row
// that has both takes its own weight off it.
std::optional<std::vector<Edge>> LevelGraph::edges_in(Index part, Index a, Index b,
                                                      std::int32_t every) const {
  const LevelRuns own = runs(part);
  PairSums sums(count(a), count(b));
  StarFinder left(own, a, count(a));
  StarFinder right(own, b, a == b ? 0 : count(b));
  const double rate = sums.dense() ? kDenseProductsPerRow : kHashedProductsPerRow;
  const auto most = static_cast<Index>(most_edges(starts_.back()) / every);
  double allowance = kSpareProducts + starts_.back() / 4.0;
  const auto skips = [=](std::int32_t node) { return (node & (every - 1)) != 0; };
  for (Index level = 0; level < own.levels; ++level) {
    allowance += rate * (own.starts[level + 1] - own.starts[level]);
    const std::span<Neighbour> from = left(level);
    const std::span<Neighbour> to = a == b || from.empty() ? from : right(level);
    if (to.empty()) continue;
    allowance -= cells(std::ssize(from), std::ssize(to)) / (a == b ? 2 : 1);
    if (allowance < 0 || sums.hashed() > most) return std::nullopt;
    if (a == b && !sums.dense()) std::ranges::sort(from, {}, &Neighbour::node);
    const double inverse = 1 / own.level_weights[level];
    for (std::size_t i = 0; i < from.size(); ++i) {
      if (!skips(from[i].node))
        sums.add(from[i].node, to.subspan(a == b ? i + 1 : 0), from[i].weight * inverse);
    }
    for (Index i = own.starts[level]; i < own.starts[level + 1] && a != b; ++i) {
      if (!skips(own.codes[a][i]))
        sums.add(
            {own.codes[a][i], own.codes[b][i], own.weights != nullptr ? -own.weights[i] : -1.0});
    }
  }
  return sums.edges();
}

std::optional<std::vector<Edge>> LevelGraph::edges(Index a, Index b) const {
  // A trial on some of the nodes shows at little cost where there would be too many.
  if (cells(count(a), count(b)) > kMostDensePairs && !edges_in(0, a, b, kTrialSpacing))
    return std::nullopt;
  std::vector<std::optional<std::vector<Edge>>> found(parts_.size() - 1);
  for_each_part(16, [&](Index part) { found[part] = edges_in(part, a, b, 1); });
  PairSums total(count(a), count(b));
  for (const auto& part : found) {
    if (!part || static_cast<double>(total.hashed()) > 2 * most_edges(starts_.back()))
      return std::nullopt;
    for (const Edge& edge : *part)
      total.add(a == b && edge.from > edge.to ? Edge{edge.to, edge.from, edge.value} : edge);
  }
  std::vector<Edge> all = total.edges();
  for (Edge& edge : all) {
    edge.from += static_cast<std::int32_t>(first_node(a));
    edge.to += static_cast<std::int32_t>(first_node(b));
  }
  return all;
}

std::vector<Edge> LevelGraph::sampled_edges(Index other) const {
  require_memory(cells(starts_.back(), 4), "the pairs of levels in ", starts_.back(), " rows");
  std::vector<Edge> all;
  std::uint64_t draw = 0;
  for (Index part = 0; part + 1 < std::ssize(parts_); ++part) {
    runtime_.poll();
    StarFinder star(runs(part), other, count(other));
    for (Index level = 0; level < runs(part).levels; ++level) sample_clique(star(level), draw, all);
  }
  std::erase_if(all, [](const Edge& edge) { return edge.value <= 0; });
  for (Edge& edge : all) {
    edge.from += static_cast<std::int32_t>(first_node(other));
    edge.to += static_cast<std::int32_t>(first_node(other));
  }
  return all;
}

}  // namespace gramfit::detail
