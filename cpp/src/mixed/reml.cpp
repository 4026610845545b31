// With H = √P·A⁻¹·√P, the matrix E = I − H has the axes' degrees of freedom on its diagonal. The
// derivatives of the determinants are sums over E, which keep their digits as λ → ∞ and E → 0.
#include "mixed/reml.hpp"

#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "gram/probes.hpp"

namespace gramfit::detail {
namespace {

// The sums' own noise is well above what rounding them and factoring adds.
template <class T>
constexpr double kFactorNoise = kExtended<T> ? kExtendedNoise : 4 * kUnitRoundoff;
// The rounding of a term's own values leaves this much of a target that it spans, in noises.
constexpr double kPerfectNoises = 16;

template <class A, class B>
double sum_of_products(const A& a, const B& b) {
  return high(a.cwiseProduct(b).sum());
}

// tr(a·a), in squares that stay in the cache.
template <class T>
double trace_of_square(const Mat<T>& a) {
  constexpr Index kSide = blocking::kTranspose;
  T sum{};
  for (Index j = 0; j < a.cols(); j += kSide) {
    for (Index i = 0; i <= j; i += kSide) {
      const Index rows = std::min<Index>(kSide, a.rows() - i);
      const Index cols = std::min<Index>(kSide, a.cols() - j);
      const T part =
          a.block(i, j, rows, cols).cwiseProduct(a.block(j, i, cols, rows).transpose()).sum();
      sum += i < j ? part + part : part;
    }
  }
  return high(sum);
}

// root·rootᵀ. In double the root is upper triangular.
template <class T>
Mat<T> inverse_of(const Mat<T>& root, Runtime& runtime) {
  Mat<T> inverse = Mat<T>::Zero(root.rows(), root.rows());
  for (Index first = 0; first < root.cols(); first += blocking::kTile) {
    const Index count = std::min<Index>(blocking::kTile, root.cols() - first);
    const Index rows = kExtended<T> ? root.rows() : first + count;
    const auto strip = root.block(0, first, rows, count);
    multiply<T>(inverse.topLeftCorner(rows, rows), Update::add, strip, strip.transpose(), runtime,
                Part::upper);
  }
  mirror_upper(inverse);
  return inverse;
}

}  // namespace

template <class T>
struct Reml<T>::Slopes {
  MatD shares;     // size × J: the fraction of each axis's penalty that comes from each λ.
  MatD moves;      // size × J: how the normal equations' residual moves with each log λ.
  VecD first;      // J: the derivatives of D.
  VecD second;     // J: its second derivatives with the solution held still.
  MatD curvature;  // J × J: the Hessian of the determinants, plus the information.
};

template <class T>
typename Reml<T>::Slopes Reml<T>::axis_slopes(const VecD& lams, const ScaledEquations<T>& equations,
                                              const Mat<T>& inverse, const Vec<T>& x,
                                              RemlPoint& point) const {
  const Index size = model_.size();
  const VecD& penalty = equations.penalty;
  Slopes slopes;
  slopes.shares.setZero(size, lams.size());
  VecD edf = VecD::Zero(size);
  for (Index i = 0; i < size; ++i) {
    const double scale = equations.scale[i];
    if (penalty[i] == 0 || scale == 0) continue;
    for (Index j = 0; j < lams.size(); ++j) {
      if (model_.strengths(i, j) > 0)
        slopes.shares(i, j) = lams[j] * model_.strengths(i, j) * scale * scale / penalty[i];
    }
    // Both are the diagonal of A⁻¹G = I − A⁻¹P, and each cancels where the other does not.
    edf[i] = penalty[i] > high(equations.data(i, i))
                 ? sum_of_products(inverse.col(i), equations.data.col(i).head(size))
                 : high(T(1.0) - inverse(i, i) * penalty[i]);
  }
  const MatD& shares = slopes.shares;
  MatD squares = inverse.template cast<double>().cwiseAbs2();
  const VecD diagonal = squares.diagonal();
  squares.diagonal().setZero();
  const MatD own = penalty.asDiagonal() * shares;
  MatD both(size, 2 * lams.size());
  both << own, penalty.asDiagonal() * own;
  const MatD sums = product(squares, both, runtime_);
  point.leaning = sums.rightCols(lams.size()) + diagonal.asDiagonal() * both.rightCols(lams.size());
  point.information = product(shares.transpose(),
                              MatD(penalty.asDiagonal() * sums.leftCols(lams.size()) +
                                   edf.cwiseAbs2().asDiagonal() * shares),
                              runtime_);
  point.edf = product(shares.transpose(), edf, runtime_);
  slopes.curvature = product(shares.transpose(), MatD(2 * edf.asDiagonal() * shares), runtime_);
  slopes.curvature.diagonal() -= point.edf;

  const VecD rounded = x.unaryExpr([](T value) { return high(value); });
  slopes.moves = -(penalty.cwiseProduct(rounded).asDiagonal() * shares);
  slopes.first = slopes.second = -product(slopes.moves.transpose(), rounded, runtime_);
  return slopes;
}

template <class T>
void Reml<T>::add_level_slopes(const ScaledEquations<T>& equations, const Mat<T>& inverse,
                               const Vec<T>& x, Slopes& slopes, RemlPoint& point) const {
  const Index size = model_.size();
  const Index j = model_.eliminated_penalty;
  // The first and second derivatives of what is left of the sums.
  const Vec<T> rates = equations.taken.cwiseProduct(equations.left);
  const Mat<T> first = equations_.level_products(rates, equations.scale, runtime_);
  const Mat<T> second = equations_.level_products(
      rates.cwiseProduct(equations.taken - equations.left), equations.scale, runtime_);
  Vec<T> residual(size + 1);
  residual.head(size) = -x;
  residual[size] = 1.0;
  const Vec<T> moved = product(first, residual, runtime_);
  slopes.moves.col(j) = moved.head(size).template cast<double>();
  slopes.first[j] = sum_of_products(moved, residual);
  slopes.second[j] = sum_of_products(product(second, residual, runtime_).col(0), residual);

  const Mat<T> turned = product(inverse, first.topLeftCorner(size, size), runtime_);
  const double trace = high(turned.trace());
  Vec<T> leaning = Vec<T>::Zero(size);
  for (Index i = 0; i < size; ++i) leaning += turned.col(i).cwiseProduct(inverse.col(i));
  point.leaning.col(j) = leaning.template cast<double>();
  const VecD overlap = equations.penalty.cwiseProduct(point.leaning.col(j));
  point.information.col(j) = product(slopes.shares.transpose(), overlap, runtime_);
  point.information.row(j) = point.information.col(j).transpose().eval();
  const VecD taken = equations.taken.template cast<double>();
  point.information(j, j) = taken.squaredNorm() - trace -
                            sum_of_products(inverse, second.topLeftCorner(size, size)) +
                            trace_of_square(turned);
  slopes.curvature(j, j) = point.edf[j] = taken.sum() - trace;
}

template <class T>
RemlPoint Reml<T>::value_at(const ScaledEquations<T>& equations, const Vec<T>& x, double squares,
                            double log_det, double trace) const {
  const Index size = model_.size();
  RemlPoint point;
  const double noise = std::max(model_.noise, kFactorNoise<T>);
  const double squares_error = noise * (1 + x.template cast<double>().squaredNorm());
  const double d = std::max(squares, squares_error);
  point.perfect =
      !model_.noise_var && squares <= (kExtended<T> ? kPerfectNoises : 1.0) * squares_error;
  point.misfit = model_.noise_var ? misfit_rate(d) * d : model_.residual_df * std::log(d);
  point.value = point.misfit + log_det;
  point.squares = d;
  for (Index i = 0; i < size; ++i)
    point.value -= equations.penalty[i] > 0 ? std::log(equations.penalty[i])
                                            : 2 * std::log(equations.scale[i]);
  // Many levels are summed in double-double, or their rounding would hide the last steps.
  Dd levels;
  for (Index g = 0; g < equations.left.size(); ++g) levels += std::log(high(equations.left[g]));
  point.value -= levels.hi;
  point.relative_error =
      noise * trace + squares_error / (model_.noise_var ? 1 / misfit_rate(d) + d : d);
  point.error =
      noise * trace + std::abs(misfit_rate(d)) * squares_error +
      16 * kUnitRoundoff * (std::abs(point.value) - levels.hi + static_cast<double>(size));
  return point;
}

// A few probes estimate the trace of the inverse, which only the errors need.
template <class T>
RemlPoint Reml<T>::value_without_inverse(const ScaledEquations<T>& equations) const {
  const Index size = model_.size();
  const std::optional<Ldlt> factor =
      Ldlt::factor(equations.matrix().template cast<double>(), runtime_);
  if (!factor) return {};
  const MatD random = probes(size);
  MatD sides(random.rows() + 1, size);
  sides << random, equations.data.col(size).head(size).template cast<double>().transpose();
  MatD solved = sides;
  factor->solve_rows(solved, runtime_);
  const VecD forms = sides.cwiseProduct(solved).rowwise().sum();
  return value_at(equations, solved.bottomRows(1).transpose().cast<T>(),
                  high(equations.data(size, size)) - forms[random.rows()], factor->log_det(),
                  forms.head(random.rows()).sum());
}

template <class T>
RemlPoint Reml<T>::at(const VecD& lams, bool derivatives) const {
  runtime_.poll();
  const Index size = model_.size();
  const ScaledEquations<T> equations = equations_.at(lams, runtime_);
  if (!kExtended<T> && !derivatives && model_.large()) return value_without_inverse(equations);
  const InverseRoot<T> factor = inverse_root(equations.matrix(), runtime_);
  if (!(factor.trace < kInfinity)) return {};
  const Vec<T> loadings =
      product(factor.root.transpose(), equations.data.col(size).head(size), runtime_);
  const Vec<T> x = product(factor.root, loadings, runtime_);
  RemlPoint point = value_at(
      equations, x, high(equations.data(size, size) - loadings.cwiseProduct(loadings).sum()),
      factor.log_det, factor.trace);
  if (!derivatives) return point;

  const double d = point.squares;
  const Mat<T> inverse = inverse_of(factor.root, runtime_);
  Slopes slopes = axis_slopes(lams, equations, inverse, x, point);
  if (model_.eliminated_penalty >= 0) add_level_slopes(equations, inverse, x, slopes, point);
  const MatD along =
      product(factor.root.transpose(), Mat<T>(slopes.moves.template cast<T>()), runtime_)
          .template cast<double>();
  MatD second = -2 * product(along.transpose(), along, runtime_);
  if (!model_.noise_var) second -= product(slopes.first, slopes.first.transpose(), runtime_) / d;
  second.diagonal() += slopes.second;
  point.misfit_gradient = misfit_rate(d) * slopes.first;
  point.misfit_hessian = misfit_rate(d) * second;
  point.gradient = point.misfit_gradient - point.edf;
  point.hessian = point.misfit_hessian + slopes.curvature - point.information;
  return point;
}

template class Reml<double>;
template class Reml<Dd>;

}  // namespace gramfit::detail
