#include "fixed_effects/factors.hpp"

#include <numeric>

#include "data/keys.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// The sets of levels that the rows of two factors link. Each level of the factor that has more
// goes with the other's level in its first row, so only the other's need be joined.
struct Components {
  Components(const Codes& a, const Codes& b)
      : many(a.count() >= b.count() ? a : b),
        few(&many == &a ? b : a),
        parent(few.count()),
        count(few.count()) {
    std::iota(parent.begin(), parent.end(), 0);
    std::vector<std::int32_t> partners(many.count(), -1);
    for (std::size_t row = 0; row < many.of_row.size() && count > 1; ++row) {
      const std::int32_t other = few.of_row[row];
      if (other < 0) continue;
      std::int32_t& partner = partners[many.of_row[row]];
      const std::int32_t before = std::exchange(partner, other);
      if (before == other || before < 0) continue;
      const std::int32_t here = root(before);
      const std::int32_t there = root(other);
      parent[std::max(here, there)] = std::min(here, there);
      count -= here != there ? 1 : 0;
    }
  }

  std::int32_t root(std::int32_t level) {
    while (parent[level] != level) level = parent[level] = parent[parent[level]];
    return level;
  }
  /// The number of the set that a level of one of the two is in.
  std::int32_t set_of(const Codes& factor, Index level) {
    return root(few.of_row[factor.first_rows[level]]);
  }

  const Codes& many;
  const Codes& few;
  std::vector<std::int32_t> parent;
  Index count;
};

// A factor repeats as many effects of an earlier one as the two have components. For more than two
// that may miss some, which errs on the side of fewer degrees of freedom.
template <class Linked>
double independent_effects(const std::vector<const Codes*>& factors, Linked components) {
  Index count = 0;
  for (std::size_t f = 0; f < factors.size(); ++f) {
    Index repeated = 1;
    for (std::size_t earlier = 0; earlier < f; ++earlier)
      repeated = std::max(repeated, components(factors[earlier], factors[f]));
    count += factors[f]->count() - repeated;
  }
  return static_cast<double>(count);
}

double independent_effects(const std::vector<const Codes*>& factors) {
  return independent_effects(
      factors, [](const Codes* a, const Codes* b) { return Components(*a, *b).count; });
}

// Whether each level of the first lies within one of the second.
bool is_nested(const Codes& inner, const Codes& outer) {
  if (inner.of_row == outer.of_row) return true;
  for (std::size_t row = 0; row < inner.of_row.size(); ++row) {
    const std::int32_t level = inner.of_row[row];
    if (level >= 0 && outer.of_row[row] != outer.of_row[inner.first_rows[level]]) return false;
  }
  return true;
}

std::vector<const Codes*> pointers_to(const std::vector<Codes>& all) {
  std::vector<const Codes*> each;
  each.reserve(all.size());
  for (const Codes& codes : all) each.push_back(&codes);
  return each;
}

template <class Keeps>
Codes kept_rows(Codes codes, Keeps keeps) {
  for (Index row = 0; row < std::ssize(codes.of_row); ++row) {
    if (codes.of_row[row] >= 0 && !keeps(row)) codes.of_row[row] = -1;
  }
  codes.drop_unused(codes.count());
  return codes;
}

std::vector<Codes> coded(const std::vector<Source>& keys, const std::optional<Source>& weights,
                         Runtime& runtime) {
  std::vector<Codes> all;
  all.reserve(keys.size());
  for (const Source& key : keys) all.emplace_back(key, weights, runtime);
  return all;
}

std::vector<Codes> where_present(const std::vector<const Codes*>& given,
                                 const std::optional<Source>& weights) {
  VecD own = VecD::Ones(std::ssize(given[0]->of_row));
  if (weights) weights->load({0, own.size()}, 0, nullptr, {own.data(), nullptr, 0, own.size(), 1});
  std::vector<Codes> all;
  all.reserve(given.size());
  for (const Codes* codes : given)
    all.push_back(kept_rows(*codes, [&](Index row) { return own[row] != 0; }));
  return all;
}

// Moves each row of a table to the code that its level has among `all`.
void spread_levels(const Codes& all, const Indices& first_rows, double fill, Matrix& table) {
  if (table.size() == 0) return;
  Matrix wider(all.count(), table.cols(), fill);
  for (Index level = 0; level < table.rows(); ++level)
    map(wider).row(all.of_row[first_rows[level]]) = map(table).row(level);
  table = std::move(wider);
}

}  // namespace

FactorKeys::FactorKeys(const std::vector<Data>& factors, const std::vector<Slopes>& slopes,
                       Index rows, Runtime& runtime)
    : intercepts(key_columns(factors, "absorb", rows, runtime)),
      constant(factors.empty() && !slopes.empty()) {
  static constexpr bool kLevel = false;
  if (constant) intercepts.emplace_back(view(&kLevel, rows, 1, 0, 0), "absorb");
  for (const Slopes& each : slopes) {
    of_slopes.push_back(key_column(each.key, "absorb", rows, runtime));
    if (inputs.emplace_back(each.inputs, "absorb").rows() != rows)
      refuse("X has ", rows, " rows and the inputs of absorbed slopes have ", inputs.back().rows(),
             "; give one for each");
  }
}

std::vector<Source> FactorKeys::all() const {
  std::vector<Source> each = intercepts;
  each.insert(each.end(), of_slopes.begin(), of_slopes.end());
  each.insert(each.end(), inputs.begin(), inputs.end());
  return each;
}

Factors::Factors(const FactorKeys& keys, const std::optional<Source>& weights, Runtime& runtime)
    : Factors(keys, coded(keys.intercepts, weights, runtime), weights, runtime) {}

Factors::Factors(const Factors& all, const std::optional<Source>& weights, Runtime& runtime)
    : Factors(all.keys_, where_present(all.given_, weights), weights, runtime) {}

Factors::Factors(const FactorKeys& keys, std::vector<Codes> all,
                 const std::optional<Source>& weights, Runtime& runtime)
    : keys_(keys), components_(keys.intercepts.size()) {
  const Index count = std::ssize(keys.intercepts);
  Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic> linked(count, count);
  std::vector<bool> redundant(count);
  for (Index f = 0; f < count; ++f) {
    for (Index g = 0; g < f; ++g) {
      Components pair(all[g], all[f]);
      linked(f, g) = linked(g, f) = pair.count;
      // If each level of one factor is a component, the other is nested in it.
      if (pair.count == all[f].count() || pair.count == all[g].count())
        redundant[pair.count == all[f].count() ? f : g] = true;
      for (const auto& [own, other] : {std::pair(f, g), std::pair(g, f)}) {
        if (pair.count == 1) break;
        if (components_[own].size() == 0) components_[own] = Matrix(all[own].count(), count);
        for (Index level = 0; level < all[own].count(); ++level)
          components_[own](level, other) = pair.set_of(all[own], level);
      }
    }
  }
  codes.reserve(count);
  set_aside_.reserve(count);
  for (Index f = 0; f < count; ++f)
    given_.push_back(&(redundant[f] ? set_aside_ : codes).emplace_back(std::move(all[f])));
  find_singletons(weights);
  count_intercepts(linked);
  if (!keys.of_slopes.empty()) add_slopes(weights, runtime);
}

void Factors::count_intercepts(const Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic>& linked) {
  if (singletons > 0) {
    df = static_cast<double>(singletons) +
         (counted_[0].count() > 0 ? independent_effects(pointers_to(counted_)) : -1.0);
    return;
  }
  const auto place = [&](const Codes* own) {
    return std::ranges::find(given_, own) - given_.begin();
  };
  df = independent_effects(pointers_to(codes), [&](const Codes* a, const Codes* b) {
    return linked(place(a), place(b));
  });
}

void Factors::add_slopes(const std::optional<Source>& weights, Runtime& runtime) {
  std::deque<Codes> counted;
  for (std::size_t s = 0; s < keys_.of_slopes.size(); ++s) {
    const Codes* own = codes_of(keys_.of_slopes[s]);
    if (own == nullptr) own = &slope_codes_.emplace_back(keys_.of_slopes[s], weights, runtime);
    const Source& inputs = keys_.inputs[s];
    const bool centred =
        std::ranges::any_of(codes, [&](const Codes& factor) { return is_nested(factor, *own); });
    for (const SlopeColumn& column :
         slope_sets_.emplace_back(inputs, *own, centred, weights, runtime).columns)
      slopes.push_back(&column);
    // A singleton has spent its degree of freedom, and can determine no slope.
    std::optional<LevelSlopes> without;
    if (singletons > 0) {
      own = &counted.emplace_back(without_singletons(*own));
      if (own->count() == 0) {
        slope_counts_.push_back(0);
        continue;
      }
      without.emplace(inputs, *own, centred, weights, runtime);
    }
    const LevelSlopes& set = without ? *without : slope_sets_.back();
    std::vector<const Codes*> others = pointers_to(singletons > 0 ? counted_ : codes);
    std::erase_if(others,
                  [&](const Codes* other) { return centred && other->of_row == own->of_row; });
    double& determined = slope_counts_.emplace_back(0);
    for (Index j = 0; j < inputs.cols(); ++j) {
      std::vector<const Codes*> twins;
      for (std::size_t earlier = 0; earlier < s; ++earlier) {
        for (Index i = 0; i < keys_.inputs[earlier].cols(); ++i) {
          if (keys_.inputs[earlier].select({i}).is_same_column(inputs.select({j})))
            twins.push_back(singletons > 0 ? &counted[earlier]
                                           : slope_sets_[earlier].columns[0].codes);
        }
      }
      df += set.independent(j, others, twins);
      determined += set.independent(j, {}, twins);
    }
  }
}

bool Factors::has_leverages() const {
  return codes.size() == 1 && slope_sets_.size() <= 1 &&
         (slopes.empty() || slopes[0]->codes->of_row == codes[0].of_row);
}

bool Factors::all_nested_in(const Codes& clusters) const {
  const auto nested = [&](const Codes& factor) {
    return is_nested(singletons > 0 ? without_singletons(factor) : factor, clusters);
  };
  return std::ranges::all_of(codes, nested) &&
         std::ranges::all_of(slopes, [&](const SlopeColumn* each) { return nested(*each->codes); });
}

// Each level keeps the number of its rows and their exclusive or, which is the last row's own.
void Factors::find_singletons(const std::optional<Source>& weights) {
  std::vector<std::vector<std::int32_t>> sizes;
  Indices waiting;
  for (const Codes& factor : codes) {
    const std::vector<std::int32_t>& size = sizes.emplace_back(factor.sizes);
    for (Index level = 0; level < factor.count(); ++level) {
      if (size[level] == 1) waiting.push_back(factor.first_rows[level]);
    }
  }
  if (waiting.empty()) return;
  const Index rows = std::ssize(codes[0].of_row);
  std::vector<Indices> members;
  for (const Codes& factor : codes) {
    Indices& own = members.emplace_back(factor.count());
    for (Index row = 0; row < rows; ++row) {
      if (factor.of_row[row] >= 0) own[factor.of_row[row]] ^= row;
    }
  }
  std::vector<bool> alone(rows);
  while (!waiting.empty()) {
    const Index row = waiting.back();
    waiting.pop_back();
    if (alone[row]) continue;
    alone[row] = true;
    ++singletons;
    if (weights) singleton_log_weight += std::log(weights->at(row, 0).hi);
    for (std::size_t f = 0; f < codes.size(); ++f) {
      const std::int32_t level = codes[f].of_row[row];
      members[f][level] ^= row;
      if (--sizes[f][level] == 1) waiting.push_back(members[f][level]);
    }
  }
  for (const Codes& factor : codes)
    counted_.push_back(kept_rows(factor, [&](Index row) { return !alone[row]; }));
}

const Codes* Factors::codes_of(const Source& key) const {
  const std::vector<Source>& all = keys_.intercepts;
  const auto found =
      std::ranges::find_if(all, [&](const Source& own) { return own.is_same_column(key); });
  return found != all.end() ? given_[found - all.begin()] : nullptr;
}

Codes Factors::without_singletons(const Codes& all) const {
  return kept_rows(all, [&](Index row) { return counts(row); });
}

std::optional<double> Factors::nested_df(const std::vector<Codes>& clusters) const {
  std::vector<Codes> coarse;
  coarse.reserve(set_aside_.size());
  for (const Codes& factor : set_aside_) coarse.push_back(without_singletons(factor));
  std::vector<const Codes*> nested = pointers_to(singletons > 0 ? counted_ : codes);
  for (const Codes& factor : coarse) nested.push_back(&factor);
  const auto within = [&](const Codes& factor) {
    return std::ranges::any_of(clusters,
                               [&](const Codes& each) { return is_nested(factor, each); });
  };
  std::erase_if(nested, [&](const Codes* factor) { return !within(*factor); });
  std::optional<double> count;
  if (!nested.empty()) count = independent_effects(nested);
  for (std::size_t s = 0; s < slope_sets_.size(); ++s) {
    const Codes& own = *slope_sets_[s].columns[0].codes;
    if (within(singletons > 0 ? without_singletons(own) : own))
      count = count.value_or(0) + slope_counts_[s];
  }
  return count;
}

void Factors::complete(std::vector<AbsorbedFactor> solved, Fit& fit) const {
  const Index targets = solved[0].effects.cols();
  std::vector<AbsorbedFactor> all(given_.size());
  for (std::size_t f = 0, next = 0; f < all.size(); ++f) {
    if (next < codes.size() && given_[f] == &codes[next]) {
      all[f] = std::move(solved[next++]);
    } else {
      all[f].effects = Matrix(given_[f]->count(), targets);
    }
    all[f].components = components_[f];
    all[f].first_rows = given_[f]->first_rows;
    all[f].levels = levels_at(keys_.intercepts[f], given_[f]->first_rows);
  }
  fit.absorbed_slopes.assign(slope_sets_.size(), {});
  auto next = solved.begin() + std::ssize(codes);
  for (std::size_t s = 0; s < slope_sets_.size(); ++s) {
    AbsorbedSlopes& own = fit.absorbed_slopes[s];
    const std::vector<SlopeColumn>& each = slope_sets_[s].columns;
    own.first_rows = each[0].codes->first_rows;
    own.levels = levels_at(keys_.of_slopes[s], own.first_rows);
    own.effects = Matrix(std::ssize(own.levels), std::ssize(each) * targets);
    if (next->effects_low.size() > 0) own.effects_low = own.effects;
    for (Index j = 0; j < std::ssize(each); ++j, ++next) {
      map(own.effects).middleCols(j * targets, targets) = map(next->effects);
      if (own.effects_low.size() > 0)
        map(own.effects_low).middleCols(j * targets, targets) = map(next->effects_low);
    }
    slope_sets_[s].complete(own);
  }
  if (keys_.constant) {
    fit.absorbed_slopes[0].offset = to_vector(map(all[0].effects).row(0).transpose());
    all.clear();
  }
  fit.absorbed = std::move(all);
}

void Factors::add_lacking_levels(Fit& fit, bool zeros) const {
  const auto widen = [&](const Codes& all, const Source& key, auto& part, Matrix& other) {
    if (all.count() == std::ssize(part.first_rows)) return;
    spread_levels(all, part.first_rows, zeros ? 0.0 : kNaN, part.effects);
    spread_levels(all, part.first_rows, 0.0, part.effects_low);
    spread_levels(all, part.first_rows, 0.0, other);
    part.first_rows = all.first_rows;
    part.levels = levels_at(key, all.first_rows);
  };
  for (std::size_t f = 0; f < fit.absorbed.size(); ++f) {
    AbsorbedFactor& part = fit.absorbed[f];
    if (zeros) part.components = {};
    widen(*given_[f], keys_.intercepts[f], part, part.components);
  }
  for (std::size_t s = 0; s < slope_sets_.size(); ++s) {
    AbsorbedSlopes& part = fit.absorbed_slopes[s];
    const Codes& all = *slope_sets_[s].columns[0].codes;
    spread_levels(all, part.first_rows, kNaN, part.slopes);
    widen(all, keys_.of_slopes[s], part, part.recurrence);
    if (zeros) Recurrence::ignore_open_slopes(part.recurrence, keys_.inputs[s].cols());
  }
}

}  // namespace gramfit::detail
