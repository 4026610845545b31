#include "penalty/penalty_root.hpp"

#include <algorithm>

#include "algebra/pivoted_cholesky.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Beyond this a multiple could be whole by accident. Differences of order 20 stay below it.
constexpr double kLargestMultiple = 0x1p38;

// The connected components of P's graph, without the features that it leaves free.
std::vector<Indices> joined_features(const SparseDd& p) {
  std::vector<Indices> groups;
  std::vector<bool> seen(p.cols());
  for (Index start = 0; start < p.cols(); ++start) {
    if (seen[start] || p.coeff(start, start).hi == 0) continue;
    Indices& group = groups.emplace_back(1, start);
    seen[start] = true;
    for (std::size_t next = 0; next < group.size(); ++next) {
      for (SparseDd::InnerIterator entry(p, group[next]); entry; ++entry) {
        if (!seen[entry.row()]) group.push_back(entry.row());
        seen[entry.row()] = true;
      }
    }
    std::ranges::sort(group);
  }
  return groups;
}

// Elimination in the given order, for as long as it stays in exact integers. For DᵀD that finds D
// itself, whose small singular values no factorisation with rounding could resolve.
std::optional<MatDd> integer_root(MatD a) {
  const Index n = a.rows();
  MatDd root = MatDd::Zero(n, n);
  Index rank = 0;
  for (Index k = 0; k < n; ++k) {
    const VecD column = a.col(k).tail(n - k);
    if (column.isZero(0)) continue;
    const VecD multipliers = (column / column[0]).array().round();
    if (!(column[0] > 0) || multipliers * column[0] != column ||
        column.cwiseAbs().maxCoeff() * multipliers.cwiseAbs().maxCoeff() > 0x1p50) {
      return std::nullopt;
    }
    for (Index j = 1; j < n - k; ++j) {
      if (multipliers[j] != 0) a.col(k + j).tail(n - k) -= multipliers[j] * column;
    }
    root.row(rank++).tail(n - k) = multipliers.transpose().cast<Dd>() * square_root(column[0]);
  }
  return root.topRows(rank);
}

MatDd pivoted_root(const MatD& a, double noise, Runtime& runtime) {
  const VecD scale = a.diagonal().unaryExpr([](double p) { return nearest_power(std::sqrt(p)); });
  const MatD unit = scale.cwiseInverse().asDiagonal() * a * scale.cwiseInverse().asDiagonal();
  return scale_rows(scale, pivoted_cholesky(unit.cast<Dd>(), {{}, {}, noise}, {}, runtime).lower)
      .transpose();
}

// The least entry of a group, if all the others are whole multiples of it but for their rounding.
std::optional<double> common_step(const SparseDd& p, const Indices& group) {
  double step = kInfinity;
  for (const Index j : group) {
    for (SparseDd::InnerIterator entry(p, j); entry; ++entry) {
      if (entry.value().hi != 0) step = std::min(step, std::abs(entry.value().hi));
    }
  }
  for (const Index j : group) {
    for (SparseDd::InnerIterator entry(p, j); entry; ++entry) {
      const double multiple = std::abs(entry.value().hi) / step;
      if (multiple > kLargestMultiple ||
          std::abs(multiple - std::round(multiple)) > 4 * kUnitRoundoff * multiple)
        return std::nullopt;
    }
  }
  return step;
}

MatDd root_of_block(const MatD& a, std::optional<double> step, Runtime& runtime) {
  if (!step) return pivoted_root(a, kPenaltyRounding, runtime);
  const MatD multiples = (a / *step).array().round();
  const std::optional<MatDd> exact = integer_root(multiples);
  return (exact ? *exact : pivoted_root(multiples, kExtendedNoise, runtime)) * square_root(*step);
}

}  // namespace

void restore_multiples(SparseDd& p) {
  for (const Indices& group : joined_features(p)) {
    const std::optional<double> step = common_step(p, group);
    if (!step) continue;
    for (const Index j : group) {
      for (SparseDd::InnerIterator entry(p, j); entry; ++entry)
        entry.valueRef() = Dd::product(std::round(entry.value().hi / *step), *step);
    }
  }
}

MatDd penalty_root(const SparseDd& p, Runtime& runtime) {
  require_memory(8 * cells(p.rows(), p.rows()), "the root of a penalty on ", p.rows(), " features");
  MatDd root = MatDd::Zero(p.rows(), p.cols());
  Index rank = 0;
  Indices position(p.rows());
  for (const Indices& group : joined_features(p)) {
    MatD block = MatD::Zero(std::ssize(group), std::ssize(group));
    for (Index j = 0; j < block.cols(); ++j) position[group[j]] = j;
    for (Index j = 0; j < block.cols(); ++j) {
      for (SparseDd::InnerIterator entry(p, group[j]); entry; ++entry)
        block(position[entry.row()], j) = entry.value().hi;
    }
    const MatDd part = root_of_block(block, common_step(p, group), runtime);
    for (Index j = 0; j < block.cols(); ++j)
      root.col(group[j]).segment(rank, part.rows()) = part.col(j);
    rank += part.rows();
  }
  return root.topRows(rank);
}

}  // namespace gramfit::detail
