#include "algebra/approximate_cholesky.hpp"

#include <algorithm>
#include <utility>

#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// A clique of so many nodes has no more edges than their star had, so it is kept.
constexpr Index kExactClique = 3;
// Beyond this degree, the order of elimination hardly matters.
constexpr Index kDegreeClasses = 256;

// A multigraph from which the node of about the least degree is taken, again and again.
class ShrinkingGraph {
 public:
  ShrinkingGraph(const std::vector<Edge>& edges, Index nodes)
      : heads_(nodes, -1), degrees_(nodes), places_(nodes, -1), waiting_(kDegreeClasses) {
    links_.reserve(2 * edges.size());
    for (const Edge& edge : edges) join(edge);
    for (auto node = static_cast<std::int32_t>(nodes - 1); node >= 0; --node) offer(node);
  }

  [[nodiscard]] bool has_edges(Index node) const { return heads_[node] >= 0; }

  void join(const Edge& edge) {
    for (const auto& [from, to] : {std::pair(edge.from, edge.to), std::pair(edge.to, edge.from)}) {
      std::int32_t place = free_;
      if (place >= 0) {
        free_ = links_[place].next;
      } else {
        place = static_cast<std::int32_t>(links_.size());
        links_.emplace_back();
      }
      links_[place] = {to, std::exchange(heads_[from], place), edge.value};
      ++degrees_[from];
    }
  }

  /// Must be called whenever a degree has changed.
  void offer(std::int32_t node) {
    if (degrees_[node] <= 0) return;
    waiting_[class_of(node)].push_back(node);
    lowest_ = std::min(lowest_, class_of(node));
  }

  /// Removes a node, and gives its distinct neighbours. Returns −1 once there are no edges.
  std::int32_t take(std::vector<Neighbour>& star) {
    const std::int32_t pivot = least_connected();
    if (pivot < 0) return pivot;
    degrees_[pivot] = kGone;
    star.clear();
    for (std::int32_t at = heads_[pivot]; at >= 0;) {
      const Link link = links_[at];
      links_[at].next = std::exchange(free_, at);
      at = link.next;
      if (degrees_[link.to] == kGone) continue;
      --degrees_[link.to];
      if (places_[link.to] < 0) {
        places_[link.to] = static_cast<std::int32_t>(star.size());
        star.push_back({link.to, 0});
      }
      star[places_[link.to]].weight += link.weight;
    }
    for (const Neighbour& each : star) places_[each.node] = -1;
    return pivot;
  }

 private:
  static constexpr std::int32_t kGone = -1;
  struct Link {
    std::int32_t to;
    std::int32_t next;
    double weight;
  };

  // Large degrees share classes that grow with them.
  [[nodiscard]] Index class_of(std::int32_t node) const {
    constexpr Index kExact = kDegreeClasses / 2;
    const Index degree = degrees_[node];
    return degree < kExact ? degree : kExact + 2 * std::ilogb(cells(degree, degree) / 16000);
  }

  std::int32_t least_connected() {
    for (; lowest_ < kDegreeClasses; ++lowest_) {
      for (std::vector<std::int32_t>& nodes = waiting_[lowest_]; !nodes.empty();) {
        const std::int32_t node = nodes.back();
        nodes.pop_back();
        if (degrees_[node] > 0 && class_of(node) == lowest_) return node;
      }
    }
    return -1;
  }

  std::vector<Link> links_;
  std::int32_t free_ = -1;
  std::vector<std::int32_t> heads_;
  std::vector<std::int32_t> degrees_;
  std::vector<std::int32_t> places_;
  std::vector<std::vector<std::int32_t>> waiting_;  // By class. Entries may be out of date.
  Index lowest_ = 0;
};

}  // namespace

// From the lightest on, each neighbour is joined to one of the heavier ones, drawn by weight.
void sample_clique(std::span<Neighbour> star, std::uint64_t& draw, std::vector<Edge>& edges) {
  const Index count = std::ssize(star);
  std::ranges::sort(star, {}, [](const Neighbour& n) { return std::pair(n.weight, n.node); });
  double total = 0;
  for (const Neighbour& each : star) total += each.weight;
  if (count <= kExactClique) {
    for (Index i = 0; i < count; ++i) {
      for (Index j = i + 1; j < count; ++j)
        edges.push_back({star[i].node, star[j].node, star[i].weight * (star[j].weight / total)});
    }
    return;
  }
  // The new edges hold the running totals until they get their weights.
  const std::size_t first = edges.size();
  double running = 0;
  for (Index i = 0; i + 1 < count; ++i)
    edges.push_back({star[i].node, 0, running += star[i].weight});
  const RandomStream stream(0);
  const std::span added = std::span(edges).subspan(first);
  for (Index i = 0; i + 1 < count; ++i) {
    const double heavier = total - added[i].value;
    const double drawn = added[i].value + stream.uniform(draw++) * heavier;
    const auto chosen = std::ranges::upper_bound(added.subspan(i + 1), drawn, {}, &Edge::value);
    added[i].to = star[chosen - added.begin()].node;
    added[i].value = star[i].weight * (heavier / total);
  }
}

ApproximateCholesky::ApproximateCholesky(const std::vector<Edge>& edges, const VecD& diagonal,
                                         Runtime& runtime)
    : inverse_pivots_((diagonal.array() > 0).select(diagonal.cwiseInverse(), 0.0)) {
  if (edges.empty()) return;
  // The factor has a few times as many entries as the graph.
  require_memory(cells(std::ssize(edges), 24), "the sparse factor of ", edges.size(),
                 " pairs of levels");
  ShrinkingGraph graph(edges, diagonal.size());
  for (Index node = 0; node < diagonal.size(); ++node) {
    if (graph.has_edges(node)) inverse_pivots_[node] = 0;
  }
  std::vector<Neighbour> star;
  std::vector<Edge> tree;
  std::uint64_t draw = 0;
  for (std::int32_t pivot = graph.take(star); pivot >= 0; pivot = graph.take(star)) {
    if (pivot % blocking::kRows == 0) runtime.poll();
    double total = 0;
    for (const Neighbour& each : star) total += each.weight;
    inverse_pivots_[pivot] = 1 / total;
    for (const Neighbour& each : star)
      multipliers_.push_back({pivot, each.node, each.weight / total});
    tree.clear();
    sample_clique(star, draw, tree);
    for (const Edge& edge : tree) {
      if (edge.value > 0) graph.join(edge);
    }
    for (const Neighbour& each : star) graph.offer(each.node);
  }
}

void ApproximateCholesky::solve(RowMajor& x) const {
  kernels().levels.sweep(multipliers_.data(), std::ssize(multipliers_), false, x.data(), x.cols());
  x.array().colwise() *= inverse_pivots_.array();
  kernels().levels.sweep(multipliers_.data(), std::ssize(multipliers_), true, x.data(), x.cols());
}

}  // namespace gramfit::detail
