#include "basis/hierarchy.hpp"

#include <set>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Null vectors have entries near 1, and those that were computed are good to about 15 digits.
constexpr double kDustOfNullVector = 1e-9;
// A spline that no row reaches still needs a constraint.
constexpr double kLeastSplineMean = 1e-13;

// Smooths of one column count as the same, whatever their knots.
std::multiset<std::string> signature_of(const std::vector<const BoundTerm*>& leaves,
                                        const BoundTerm* left_out) {
  std::multiset<std::string> signature;
  for (const BoundTerm* leaf : leaves) {
    if (leaf == left_out) continue;
    std::string key = leaf->term->is_smooth() ? "smooth" : leaf->term->identity();
    for (const Index input : leaf->inputs) key += join(" ", input);
    signature.insert(std::move(key));
  }
  return signature;
}

bool has_no_sum(const BoundTerm& bound) {
  return std::ranges::all_of(bound.term->factors(), [](const Features* factor) {
    return factor->terms().size() == 1 && has_no_sum(factor->terms()[0]);
  });
}

void sweep_null_dust(MatDd& null) {
  for (auto vector : null.colwise()) {
    const double dust = kDustOfNullVector * vector.cast<double>().cwiseAbs().maxCoeff();
    for (Dd& entry : vector) entry = std::abs(entry.hi) > dust ? entry : Dd();
  }
}

}  // namespace

MatDd Constraints::impose(MatDd& coef, bool extended, Runtime& runtime) const {
  if (extended) {
    MatDd steps = product(normals.transpose(), coef, runtime);
    multiply<Dd>(coef, Update::subtract, directions, steps, runtime);
    return steps;
  }
  MatD rounded = coef.cast<double>();
  const MatD steps = product(MatD(normals.cast<double>().transpose()), rounded, runtime);
  multiply<double>(rounded, Update::subtract, MatD(directions.cast<double>()), steps, runtime);
  coef = rounded.cast<Dd>();
  return steps.cast<Dd>();
}

Hierarchy::Hierarchy(const Features& features, SplineMeans means, VecD mean)
    : features_(features), means_(std::move(means)), mean_(std::move(mean)) {}

bool Hierarchy::matters(const Features& features) {
  return features.has_moved_product() ||
         std::ranges::any_of(features.terms(), [](const BoundTerm& bound) {
           return bound.term->is_product() &&
                  std::ranges::any_of(bound.leaves(), [](const BoundTerm* leaf) {
                    return leaf->term->sums_to_one();
                  });
         });
}

Hierarchy::Cells Hierarchy::cells_of(const BoundTerm& bound) {
  Cells all;
  if (!bound.term->is_product()) {
    for (Index j = 0; j < bound.span.count; ++j) all.push_back({{&bound, j}});
    return all;
  }
  std::vector<Cells> sides;
  for (const Features* factor : bound.term->factors()) {
    Cells& side = sides.emplace_back();
    for (const BoundTerm& each : factor->terms())
      std::ranges::move(cells_of(each), std::back_inserter(side));
  }
  for (const auto& left : sides[0]) {
    for (const auto& right : sides[1])
      std::ranges::copy(right, std::back_inserter(all.emplace_back(left)));
  }
  return all;
}

// The product's own means give a spline's exactly if the other factors sum to 1.
const VecD& Hierarchy::normal_of(const BoundTerm& product, const BoundTerm* leaf) const {
  VecD& normal = normals_[leaf];
  if (normal.size() > 0) return normal;
  const Term& term = *leaf->term;
  if (!means_ || !term.sums_to_one() || term.is_indicator() || leaf->inputs.empty())
    return normal = VecD::Ones(leaf->span.count);
  normal = means_(*leaf);
  if (normal.size() == 0) {
    normal.setZero(leaf->span.count);
    Index column = product.span.first;
    for (const auto& cell : cells_of(product)) {
      for (const auto& [each, j] : cell) {
        if (each == leaf) normal[j] += std::abs(mean_[column]);
      }
      ++column;
    }
  }
  normal /= nearest_power(normal.cwiseAbs().maxCoeff());
  return normal = normal.cwiseMax(kLeastSplineMean);
}

Constraints Hierarchy::constraints(MatDd null, Runtime& runtime, const Indices& absent) const {
  const Index m = null.rows();
  std::map<std::size_t, VecD, std::greater<>> weights;  // By the number of factors.
  const auto of_order = [&](std::size_t order) -> VecD& {
    return weights.try_emplace(order, VecD::Zero(m)).first->second;
  };
  for (const Index j : absent) of_order(SIZE_MAX)[j] = 1;
  for (const BoundTerm& bound : features_.terms()) {
    Index column = bound.span.first;
    if (null.middleRows(column, bound.span.count).cast<double>().isZero(0)) continue;
    // Beside only the intercept, a product is settled as a single spline is.
    const std::set<Index> inputs(bound.inputs.begin(), bound.inputs.end());
    const bool has_margin = std::ranges::any_of(features_.terms(), [&](const BoundTerm& other) {
      return &other != &bound &&
             std::ranges::any_of(other.inputs, [&](Index j) { return inputs.contains(j); });
    });
    for (const auto& cell : cells_of(bound)) {
      double& weight = of_order(cell.size())[column++] = 1;
      for (const auto& [leaf, j] : cell)
        weight *= cell.size() > 1 && has_margin ? normal_of(bound, leaf)[j] : 1.0;
    }
  }
  Constraints all{MatDd(m, 0), MatDd(m, 0)};
  for (const auto& [order, weight] : weights) {
    if (null.cols() == 0) break;
    sweep_null_dust(null);
    const MatDd weighted = weight.cast<Dd>().asDiagonal() * null;
    const PivotedCholesky factor =
        pivoted_cholesky(product(null.transpose(), weighted, runtime),
                         {{}, {}, kDustOfNullVector * kDustOfNullVector}, {}, runtime);
    const Constraints own{product(null, factor.root, runtime),
                          product(weighted, factor.root, runtime)};
    const Index count = factor.root.cols();
    if (count == 0) continue;
    if (all.directions.cols() > 0) own.impose(all.directions, true, runtime);
    for (const auto member : {&Constraints::directions, &Constraints::normals}) {
      (all.*member).conservativeResize(m, (all.*member).cols() + count);
      (all.*member).rightCols(count) = own.*member;
    }
    null = product(null, factor.null, runtime);
  }
  return all;
}

bool Hierarchy::has_penalised_margin(const std::vector<const BoundTerm*>& leaves,
                                     const BoundTerm* left_out) const {
  const std::multiset<std::string> wanted = signature_of(leaves, left_out);
  return std::ranges::any_of(first_indices(std::ssize(features_.terms())), [&](Index t) {
    const BoundTerm& other = features_.terms()[t];
    return (other.term->penalties() > 0 || features_.is_shrunk(t)) && has_no_sum(other) &&
           signature_of(other.leaves(), nullptr) == wanted;
  });
}

Smoothing Hierarchy::smoothing(Runtime& runtime) const {
  std::map<Index, Smoothing> replaced;
  for (Index t = 0; t < std::ssize(features_.terms()); ++t) {
    const BoundTerm& bound = features_.terms()[t];
    if (!bound.term->is_product() || features_.is_shrunk(t) || !has_no_sum(bound)) continue;
    const std::vector<const BoundTerm*> leaves = bound.leaves();
    std::set<const BoundTerm*> constrained;
    for (const BoundTerm* leaf : leaves) {
      if (leaf->term->sums_to_one() && has_penalised_margin(leaves, leaf)) constrained.insert(leaf);
    }
    if (constrained.empty()) continue;
    Smoothing& whole = replaced[t] = {{}, MatD(1, 0)};
    for (const BoundTerm* leaf : leaves) {
      const Smoothing own = leaf->term->smoothing(leaf->span.count, runtime);
      whole =
          product_smoothing(whole, constrained.contains(leaf)
                                       ? constrained_smoothing(own, normal_of(bound, leaf), runtime)
                                       : own);
    }
    const Cells all = cells_of(bound);
    for (Index j = 0; j < std::ssize(all); ++j) {
      if (std::ranges::none_of(all[j], [&](const auto& at) {
            return at.second == 0 && constrained.contains(at.first);
          }))
        continue;
      whole.removed.push_back(j);
      whole.strengths.row(j).setZero();
    }
  }
  return features_.smoothing(runtime, replaced);
}

}  // namespace gramfit::detail
