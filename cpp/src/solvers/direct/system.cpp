#include "solvers/direct/system.hpp"

#include <Eigen/LU>

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "basis/implied.hpp"
#include "gram/probes.hpp"
#include "penalty/penalty_root.hpp"
#include "runtime/platform.hpp"
#include "solvers/direct/whiten.hpp"

namespace gramfit::detail {
namespace {

// Beyond this a factor in double says nothing reliable, not even about its own error.
constexpr double kMostContraction = 0.02;
// Below this a direct factor in double-double needs no second opinion.
constexpr double kSafeContraction = 1e-12;

// Whether the targets have a part along these directions that the sums' noise cannot explain. If so
// the columns are only nearly dependent, and the exact solution goes far along them.
bool has_gradient_along(const MatDd& null, const Sums<Dd>& sums, const Indices& targets,
                        const Scaling& scaling, Runtime& runtime) {
  const double level = std::max(8 * sums.error, 1e-22);
  const MatDd penalty_gradient =
      product(null.transpose(),
              scale_rows(scaling.ratio, sums.xy(Eigen::seqN(0, sums.m()), targets)), runtime);
  for (Index j = 0; j < null.cols(); ++j) {
    const double length = safe_norm(null.col(j).cast<double>().cwiseProduct(scaling.scaled_norm));
    for (Index t = 0; t < penalty_gradient.cols(); ++t) {
      if (std::abs(penalty_gradient(j, t).hi) > level * length * sums.norm(sums.m() + targets[t]))
        return true;
    }
  }
  return false;
}

// A root of (I + λ·BᵀB)⁻¹, where B is the root of a penalty.
MatDd shrinking_root(MatDd penalty_root, double lam, Runtime& runtime) {
  const Dd root_lam = square_root(lam);
  VecD scale(penalty_root.cols());
  for (Index j = 0; j < penalty_root.cols(); ++j) {
    const double norm = safe_norm(penalty_root.col(j).cast<double>());
    scale[j] = 1 / nearest_power(hypotenuse(1, root_lam.hi * norm));
    penalty_root.col(j) *= scaled(root_lam, scale[j]);
  }
  MatDd a = product(penalty_root.transpose(), penalty_root, runtime);
  for (Index j = 0; j < a.rows(); ++j) a(j, j) += scale[j] * scale[j];
  return scale_rows(scale, pivoted_cholesky(a, {}, {}, runtime).root);
}

}  // namespace

System::System(Scaling coordinates, double error, const Penalty& penalty, double lam)
    : scaling(std::move(coordinates)),
      noise(error),
      rank(scaling.scale.size()),
      null(rank, 0),
      null_noise(error) {
  const VecD& scale = scaling.scale;
  const auto entry = [&](Index i, Index j, Dd p) {
    return p.hi == 0 ? Dd() : scaled(p, scale[j]) * (lam * scale[i]);
  };
  if (!penalty.is_diagonal() && lam > 0) {
    std::vector<Entry> entries;
    for_each_entry(penalty.matrix(),
                   [&](Index i, Index j, Dd p) { entries.emplace_back(i, j, entry(i, j, p)); });
    matrix_ = sparse_of(rank, rank, entries);
    return;
  }
  diagonal_.resize(rank);
  for (Index j = 0; j < rank; ++j)
    diagonal_[j] = scale[j] == 0 ? 1.0 : lam == 0 ? 0.0 : entry(j, j, penalty.diagonal()[j]);
}

// For Φn = 0 the normal equations give nᵀP·w = 0. Where Pn = 0 too, least norm gives nᵀw = 0.
void System::constrain(const Problem& problem, const MatD& implied, double lam) {
  const Penalty& penalty = problem.penalty;
  Indices kept;
  constraints_.resize(rank, implied.cols());
  for (Index c = 0; c < implied.cols(); ++c) {
    const VecDd n = implied.col(c).cast<Dd>();
    VecD normal = penalty.is_diagonal() ? VecD(penalty.diagonal().cwiseProduct(implied.col(c)))
                                        : VecD(times(penalty.matrix(), n).cast<double>());
    const double size = safe_norm(penalty.diagonal().cwiseProduct(implied.col(c)));
    if (lam == 0 || safe_norm(normal) <= 64 * kUnitRoundoff * size) {
      const Coordinates& to = problem.coordinates;
      normal = (!problem.has_raw_norm() ? MatDd(n) : transposed_times(to.to_raw(), to.to_raw(n)))
                   .cast<double>();
      --rank;
    } else if (lam == kInfinity) {
      continue;
    }
    normal = normal.cwiseProduct(scaling.scale);
    constraints_.col(std::ssize(kept)) = normal / safe_norm(normal);
    kept.push_back(c);
  }
  constraints_.conservativeResize(Eigen::NoChange, std::ssize(kept));
  const VecD inverse =
      scaling.scale.unaryExpr([](double scale) { return scale > 0 ? 1 / scale : 0.0; });
  constrained_null_ = inverse.asDiagonal() * implied(Eigen::seqN(0, implied.rows()), kept);
}

std::optional<System> System::rounded(const Problem& problem, const Sums<double>& sums, double lam,
                                      const MatD& confirmed, Runtime& runtime) {
  const Penalty& penalty = problem.penalty;
  if (!penalty.is_diagonal() && lam == kInfinity) return std::nullopt;
  System system(Scaling(sums, penalty, lam), sums.error, penalty, lam);
  if (confirmed.cols() > 0) {
    system.constrain(problem, confirmed, lam);
    system.null = system.constrained_null_.cast<Dd>();
    system.null_noise = kExtendedNoise;
  } else if (problem.implied_null.cols() > 0 && !problem.coordinates.from_block()) {
    system.constrain(problem, problem.implied_null, lam);
  }
  const Index m = sums.m();
  const VecD& ratio = system.scaling.ratio;
  MatD a(m, m);
  prefer_large_pages(a.data(), a.size() * sizeof(double));
  for (Index first = 0; first < m; first += blocking::kTranspose) {
    const Index last = std::min(m, first + blocking::kTranspose);
    for (Index j = 0; j < m; ++j) {
      for (Index i = first; i < std::min(last, j); ++i) a(i, j) = 0;
      for (Index i = std::max(first, j); i < last; ++i)
        a(i, j) = sums.xx(j, i) * ratio[i] * ratio[j];
    }
  }
  for (Index j = 0; j < system.diagonal_.size(); ++j) a(j, j) += system.diagonal_[j].hi;
  for_each_entry(system.matrix_,
                 [&](Index i, Index j, Dd value) { a(i, j) += i >= j ? value.hi : 0.0; });
  double squares = 0;
  for (Index j = 0; j < m; ++j) {
    auto column = a.col(j).tail(m - j);
    for (Index c = 0; c < system.constraints_.cols(); ++c) {
      if (const double factor = system.constraints_(j, c); factor != 0)
        column += factor * system.constraints_.col(c).tail(m - j);
    }
    squares += 2 * column.squaredNorm() - column[0] * column[0];
  }
  system.ldlt_ = Ldlt::factor(std::move(a), runtime);
  if (!system.ldlt_) return std::nullopt;
  system.probe(squares, runtime);
  if (!(system.contraction() < kMostContraction) ||
      !system.scaling.surely_independent(system.response.colwise().norm())) {
    return std::nullopt;
  }
  return system;
}

System System::direct(const Sums<Dd>& sums, const Penalty& penalty, double lam, Runtime& runtime) {
  System system(Scaling(sums, penalty, lam), sums.error, penalty, lam);
  system.gram_ = system.scaling.gram(sums);
  MatDd a = system.gram_;
  for (Index j = 0; j < system.diagonal_.size(); ++j) a(j, j) += system.diagonal_[j];
  for_each_entry(system.matrix_, [&](Index i, Index j, Dd value) { a(i, j) += value; });
  PivotedCholesky factor =
      pivoted_cholesky(a, {system.scaling.sensitivity, {}, sums.error}, {}, runtime);
  system.root_ = std::move(factor.root);
  system.rank = system.root_.cols();
  system.probe(a.cast<double>().squaredNorm(), runtime);
  return system;
}

// Solves in the span of the whitened directions, which holds however small or large λ is.
System System::whitened(const Problem& problem, const Sums<Dd>& sums, double lam,
                        Runtime& runtime) {
  const Index m = sums.m();
  const Penalty& penalty = problem.penalty;
  // Without a penalty the norm matters only if the rank is short, and a diagonal one is far
  // cheaper.
  Whitened parts =
      whiten(sums, lam > 0 ? penalty : Penalty(VecD::Ones(m)), problem.coordinates, runtime);
  if (lam == 0 && parts.root.cols() < m && problem.has_raw_norm()) {
    parts = whiten(sums, problem.raw_norm(), problem.coordinates, runtime);
  }
  System system(std::move(parts.scaling), sums.error, penalty, 0);
  system.gram_ = system.scaling.gram(sums);
  system.root_ = std::move(parts.root);
  system.refinable = lam == 0;
  if (lam > 0) {
    const MatDd shrink = lam < kInfinity ? shrinking_root(parts.penalty_root, lam, runtime)
                                         : MatDd(parts.penalty_root.cols(), 0);
    const MatDd shrunk = product(system.root_.rightCols(shrink.rows()), shrink, runtime);
    system.root_.conservativeResize(m, parts.free + shrunk.cols());
    system.root_.rightCols(shrunk.cols()) = shrunk;
  }
  system.common_nullity_ = parts.common_null.cols();
  const Index data_null = lam < kInfinity ? parts.data_null.cols() : 0;
  system.null.resize(m, system.common_nullity_ + data_null);
  system.null.leftCols(system.common_nullity_) = parts.common_null;
  system.null.rightCols(data_null) = parts.data_null.leftCols(data_null);
  system.rank = m - system.null.cols();
  system.probe(system.gram_.cast<double>().squaredNorm(), runtime);
  return system;
}

// A null vector that is computed has errors, and moving along it would pass them on to coefficients
// that the data determine. Those that the terms imply are known exactly, so each gives up a column.
// This gives nothing if the rest are still dependent.
std::optional<System> System::reduced(const Problem& problem, const Sums<Dd>& sums,
                                      Runtime& runtime) {
  System system(Scaling(sums, problem.penalty, 0), sums.error, problem.penalty, 0);
  const Scaling& scaling = system.scaling;
  system.gram_ = scaling.gram(sums);
  Elimination implied(scaling.scaled_norm.cwiseQuotient(scaling.scale));
  for (const auto& vector : problem.implied_null.colwise()) implied.add(vector);
  Indices kept = first_indices(sums.m());
  std::erase_if(kept, [&](Index j) { return std::ranges::count(implied.pivots(), j) > 0; });
  const PivotedCholesky factor = pivoted_cholesky(
      system.gram_(kept, kept), {scaling.sensitivity(kept), scaling.scaled_norm(kept), sums.error},
      {}, runtime);
  if (factor.null.cols() > 0) return std::nullopt;
  system.rank = std::ssize(kept);
  MatDd root = MatDd::Zero(sums.m(), system.rank);
  root(kept, Eigen::seqN(0, system.rank)) = factor.root;
  root = scale_rows(scaling.scale, std::move(root));
  project_out(
      problem.implied_null.cast<Dd>(),
      [&](const MatDd& x) { return problem.has_raw_norm() ? problem.coordinates.to_raw(x) : x; },
      root, runtime);
  system.root_ = scale_rows(scaling.scale.cwiseInverse(), std::move(root));
  system.probe(system.gram_.cast<double>().squaredNorm(), runtime);
  return system;
}

System System::extended(const Problem& problem, const Sums<Dd>& sums, const Indices& targets,
                        double lam, Runtime& runtime) {
  const Index m = sums.m();
  const Penalty& penalty = problem.penalty;
  const bool precise = sums.error < kUnitRoundoff;
  if (lam == 0 && problem.implied_null.cols() > 0 && !problem.coordinates.from_block()) {
    if (std::optional<System> exact = reduced(problem, sums, runtime)) return *std::move(exact);
  }
  std::optional<System> plain;
  if (lam > 0 && (lam < kInfinity || penalty.is_diagonal())) {
    plain = direct(sums, penalty, lam, runtime);
    // The rounding of a matrix P must not be what makes A invertible.
    const bool firm =
        penalty.is_diagonal() || kPenaltyRounding * plain->inverse_norm < kMostContraction;
    if (plain->rank == m && firm && plain->contraction() < kSafeContraction)
      return *std::move(plain);
  }
  System system = whitened(problem, sums, lam, runtime);
  const Index data_null = system.null.cols() - system.common_nullity_;
  if (plain && data_null > 0) {
    // The penalty decides along the data's null space, if the data truly has no say there.
    const bool certain = precise && !has_gradient_along(system.null.rightCols(data_null), sums,
                                                        targets, system.scaling, runtime);
    if (!certain && plain->rank == m && system.common_nullity_ == 0) return *std::move(plain);
    if (certain || plain->rank >= m - system.common_nullity_) {
      system.null.conservativeResize(m, system.common_nullity_);
      system.rank = m - system.common_nullity_;
    }
  }
  system.unresolved =
      !precise && has_gradient_along(system.null, sums, targets, system.scaling, runtime);
  return system;
}

void System::probe(double square_norm, Runtime& runtime) {
  const Index m = scaling.scale.size();
  const MatD errors = probes(m);
  response = errors;
  if (ldlt_) {
    ldlt_->solve_rows(response, runtime);
  } else {
    response = solve(errors.transpose().cast<Dd>(), runtime).cast<double>().transpose();
  }
  inverse_norm = safe_norm(response);
  condition = condition_of(m, square_norm, inverse_norm, response.cwiseProduct(errors).sum());
}

MatDd System::solve(const MatDd& rhs, Runtime& runtime) const {
  if (!ldlt_) return product(root_, product(root_.transpose(), rhs, runtime), runtime);
  MatD rows = rhs.cast<double>().transpose();
  ldlt_->solve_rows(rows, runtime);
  return rows.transpose().cast<Dd>();
}

MatDd System::penalty_gradient(const MatDd& x, Runtime& runtime) const {
  MatDd result = !matrix_.empty() ? times(matrix_, x) : MatDd(diagonal_.asDiagonal() * x);
  if (constraints_.cols() == 0) return result;
  const MatDd constraints = constraints_.cast<Dd>();
  multiply<Dd>(result, Update::add, constraints, product(constraints.transpose(), x, runtime),
               runtime);
  return result;
}

void System::add_penalty_gradient(const MatD& x, MatD& sum, Runtime& runtime) const {
  // The terms of a matrix penalty cancel.
  if (coupled())
    sum += penalty_gradient(x.transpose().cast<Dd>(), runtime).cast<double>().transpose();
  for (Index j = 0; j < x.cols() && !coupled(); ++j) sum.col(j) += diagonal_[j].hi * x.col(j);
}

MatDd System::gram_times(const MatDd& x, const MatDd& rhs, Runtime& runtime) const {
  return ldlt_ ? MatDd(rhs - penalty_gradient(x, runtime)) : product(gram_, x, runtime);
}

MatDd System::root(Runtime& runtime) const {
  if (!ldlt_) return root_;
  MatD result = ldlt_->root(runtime);
  if (constraints_.cols() == 0) return result.cast<Dd>();
  // The constraints stood in for the null vectors, along which there is no variance. This takes
  // each direction along them, until it meets the constraints.
  const MatD overlap = product(constraints_.transpose(), constrained_null_, runtime);
  const MatD steps =
      overlap.partialPivLu().solve(product(constraints_.transpose(), result, runtime));
  multiply<double>(result, Update::subtract, constrained_null_, steps, runtime);
  return result.cast<Dd>();
}

}  // namespace gramfit::detail
