#include "design/seen_cells.hpp"

#include <unordered_set>

#include "basis/placement.hpp"
#include "basis/product.hpp"
#include "design/pass.hpp"

namespace gramfit::detail {
namespace {

// Up to this many empty cells cost little, and leave `coef` in the shape of a table.
constexpr double kMostEmptyCells = 1000;

class CellFinder {
 public:
  CellFinder(const Source& x, const std::optional<Source>& weights, Scan* scan, Runtime& runtime)
      : x_(x), weights_(weights), scan_(scan), runtime_(runtime) {}

  [[nodiscard]] Basis thinned(const Basis& basis, bool shrunk) const {
    std::vector<std::shared_ptr<const PlacedTerm>> terms;
    for (const auto& placed : basis.terms()) {
      PlacedTerm own = *placed;
      for (Basis& factor : own.factors) factor = thinned(factor, shrunk || own.factors.size() == 1);
      own.cells = shrunk && own.factors.size() == 2 ? cells_of(own.factors) : Indices();
      terms.push_back(std::make_shared<const PlacedTerm>(std::move(own)));
    }
    return Basis(std::move(terms));
  }

 private:
  [[nodiscard]] Indices cells_of(const std::vector<Basis>& factors) const {
    if (!std::ranges::all_of(factors, has_categories)) return {};
    const Design left = Design(x_, Features(factors[0], x_), {}, weights_).scanning(scan_);
    const Design right(x_, Features(factors[1], x_));
    const double all = cells(left.m(), right.m());
    if (all <= kMostEmptyCells || !is_category(left.features()) || !is_category(right.features()))
      return {};
    std::unordered_set<Index> seen;
    Block other;
    const Gathering united{[&] { return Value{Indices(seen.begin(), seen.end())}; },
                           [&](const Value& part) {
                             for (const Index cell : std::get<Indices>(part.data))
                               seen.insert(cell);
                           }};
    Pass::in_order(left, left.all(), runtime_).gathers(united).run([&](const Visit& at) {
      const VecD weights = left.pack_unweighted(at.rows, false, at.block);
      right.pack_unweighted(at.rows, false, other);
      for (Index i = 0; i < at.rows.count; ++i) {
        if (weights[i] == 0) continue;
        for_each_value(left, at.block, i, [&](Index a, Dd first) {
          for_each_value(right, other, i, [&](Index b, Dd second) {
            if (first.hi * second.hi == 1) seen.insert(a * right.m() + b);
          });
        });
      }
    });
    const auto count = static_cast<double>(seen.size());
    if (all - count <= std::max(kMostEmptyCells, count)) return {};
    Indices kept(seen.begin(), seen.end());
    std::ranges::sort(kept);
    return kept;
  }

  const Source& x_;
  const std::optional<Source>& weights_;
  Scan* scan_;
  Runtime& runtime_;
};

}  // namespace

Basis with_seen_cells(const Basis& basis, const Source& x, const std::optional<Source>& weights,
                      Scan* scan, Runtime& runtime) {
  return CellFinder(x, weights, scan, runtime).thinned(basis, false);
}

}  // namespace gramfit::detail
