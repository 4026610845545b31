#include "mixed/mixed_model.hpp"

#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "gram/tolerances.hpp"

namespace gramfit::detail {
namespace {

// Each step leaves at most kInverseTolerance of the error.
constexpr int kSolutionSteps = 3;

template <class T>
Mat<T> scaled_both_sides(Mat<T> a, const VecD& scale) {
  for (Index j = 0; j < a.cols(); ++j) {
    for (Index i = 0; i < a.rows(); ++i) a(i, j) = scaled(scaled(a(i, j), scale[i]), scale[j]);
  }
  return a;
}

// `ratios` are the λ at which each axis is shrunk by half, and 0 for one that has no data.
void set_lam_unit(const VecD& ratios, Index j, MixedModel& model) {
  double least = kInfinity;
  double log_sum = 0;
  double count = 0;
  const double unit = nearest_power(ratios.size() > 0 ? ratios.maxCoeff() : 0.0);
  for (const double ratio : ratios) {
    if (ratio == 0) continue;
    least = std::min(least, ratio / unit);
    log_sum += std::log(ratio / unit);
    ++count;
  }
  model.lam_unit[j] = unit;
  model.least_ratio[j] = std::clamp(least, 1e-200, 1.0);
  model.typical_ratio[j] = std::exp(log_sum / std::max(count, 1.0));
  model.strengths.col(j) *= unit;
}

void eliminate_levels(const Axes& axes, const LevelSums& levels, Dd weight, MixedModel& model,
                      Runtime& runtime) {
  const Index size = model.size();
  const Index count = levels.squares.size();
  model.counts = scale_rows(VecD::Constant(count, 1 / model.lam_unit[model.eliminated_penalty]),
                            levels.squares);
  model.cross =
      LevelCross<Dd>(axes, levels, size > axes.gram.rows() ? std::optional(weight) : std::nullopt,
                     model.target_unit, runtime);
  const MatDd explained = model.cross.products(VecDd::Ones(count), runtime);
  model.gram -= explained.topLeftCorner(size, size);
  model.rhs -= explained.topRightCorner(size, model.squares.size());
  model.squares -= explained.diagonal().tail(model.squares.size());
}

}  // namespace

MixedModel::MixedModel(const Axes& axes, const Sums<Dd>& sums, bool intercept,
                       const LevelSums* levels, Index eliminated, Runtime& runtime)
    : noise(sums.error), eliminated_penalty(eliminated) {
  const Index m = sums.m();
  const Index r = axes.gram.rows();
  const Index all = r + (intercept ? 1 : 0);
  // The intercept's column has norm 1, and the others are centred.
  gram.setIdentity(all, all).topLeftCorner(r, r) = axes.gram;
  spread.setOnes(all).head(r) = axes.spread;
  strengths.setZero(all, axes.strengths.cols()).topRows(r) = axes.strengths;
  MatDd products = scale_rows(axes.scale.cwiseProduct(sums.unit.head(m)), sums.xy);
  squares = sums.yy;
  target_unit.resize(sums.k());
  for (Index t = 0; t < sums.k(); ++t) {
    const double unit = nearest_power(sums.norm(m + t));
    products.col(t) *= Dd(1 / unit);
    squares[t] = scaled(squares[t], 1 / unit / unit);
    target_unit[t] = unit * sums.unit[m + t];
  }
  rhs.setZero(all, sums.k()).topRows(r) = axes.forward(std::move(products), runtime);

  residual_df = sums.residual_df(0);
  for (Index i = 0; i < all; ++i) residual_df -= strengths.row(i).isZero(0) ? 1 : 0;
  lam_unit = least_ratio = typical_ratio = VecD(penalties());
  for (Index j = 0; j < penalties(); ++j) {
    const auto ratio = [](double norm, double strength) {
      return strength > 0 ? norm * norm / strength : 0.0;
    };
    set_lam_unit(j == eliminated ? VecD(levels->squares.cast<double>())
                                 : VecD(spread.binaryExpr(strengths.col(j), ratio)),
                 j, *this);
  }
  if (!strengths.allFinite() || !lam_unit.allFinite())
    refuse(
        "the penalised columns are out of range; rescale X and the weights to between 1e-100 and "
        "1e100");
  if (levels != nullptr) eliminate_levels(axes, *levels, sums.weight, *this, runtime);
}

template <class T>
TargetEquations<T>::TargetEquations(const MixedModel& model, Index target)
    : model_(model),
      within_(model.size() + 1, model.size() + 1),
      cross_(model.cross, model.size(), target) {
  const Index size = model.size();
  within_.topLeftCorner(size, size) = model.gram.cast<T>();
  for (Index i = 0; i <= size; ++i)
    within_(i, size) = within_(size, i) =
        static_cast<T>(i < size ? model.rhs(i, target) : model.squares[target]);
}

template <class T>
Mat<T> TargetEquations<T>::level_products(const Vec<T>& factors, const VecD& scale,
                                          Runtime& runtime) const {
  return scaled_both_sides<T>(cross_.products(factors, runtime), scale);
}

template <class T>
ScaledEquations<T> TargetEquations<T>::at(const VecD& lams, Runtime& runtime) const {
  const Index size = model_.size();
  ScaledEquations<T> result{VecD::Ones(size + 1),
                            VecD::Zero(size),
                            {},
                            Vec<T>::Zero(cross_.rows()),
                            Vec<T>::Ones(cross_.rows())};
  for (Index j = 0; j < lams.size(); ++j) {
    for (Index i = 0; i < size; ++i) {
      if (model_.strengths(i, j) > 0) result.penalty[i] += lams[j] * model_.strengths(i, j);
    }
  }
  for (Index i = 0; i < size; ++i) {
    double& penalty = result.penalty[i];
    const bool fixed = penalty == kInfinity;
    result.scale[i] =
        fixed ? 0.0 : 1 / nearest_power(std::sqrt(model_.spread[i] * model_.spread[i] + penalty));
    penalty = fixed ? 1.0 : penalty * result.scale[i] * result.scale[i];
  }
  if (model_.eliminated_penalty < 0) {
    result.data = scaled_both_sides(within_, result.scale);
    return result;
  }
  const double lam = lams[model_.eliminated_penalty];
  for (Index g = 0; g < cross_.rows() && lam < kInfinity; ++g) {
    const T count = static_cast<T>(model_.counts[g]);
    const T inverse = T(1.0) / (count + lam);
    result.taken[g] = count * inverse;
    result.left[g] = inverse * lam;
  }
  result.data = cross_.products(result.left, runtime);
  result.data += within_;
  result.data = scaled_both_sides(std::move(result.data), result.scale);
  return result;
}

template class TargetEquations<double>;
template class TargetEquations<Dd>;

InverseRoot<double> inverse_root(MatD a, Runtime& runtime) {
  const std::optional<Ldlt> factor = Ldlt::factor(std::move(a), runtime);
  if (!factor) return {};
  InverseRoot<double> result{factor->root(runtime)};
  result.log_det = -2 * result.root.diagonal().array().log().sum();
  result.trace = result.root.squaredNorm();
  return result;
}

InverseRoot<Dd> inverse_root(const MatDd& a, Runtime& runtime) {
  const PivotedCholesky factor = pivoted_cholesky(a, {}, {}, runtime);
  InverseRoot<Dd> result{MatDd::Zero(a.rows(), a.rows()), factor.log_det};
  result.root.leftCols(factor.root.cols()) = factor.root;
  if (factor.null.cols() == 0) result.trace = factor.root.cast<double>().squaredNorm();
  return result;
}

MixedSolution::MixedSolution(const MixedModel& model, Index target, const VecD& lams,
                             Runtime& runtime) {
  const Index size = model.size();
  const TargetEquations<Dd> all(model, target);
  const ScaledEquations<Dd> equations = all.at(lams, runtime);
  const MatDd a = equations.matrix();
  const InverseRoot<double> quick = inverse_root(MatD(a.cast<double>()), runtime);
  const bool in_double = 4 * kUnitRoundoff * quick.trace < kInverseTolerance;
  const InverseRoot<Dd> inverse =
      in_double ? InverseRoot<Dd>{quick.root.cast<Dd>(), quick.log_det, quick.trace}
                : inverse_root(a, runtime);
  const VecDd rhs = equations.data.col(size).head(size);
  VecDd x = VecDd::Zero(size);
  VecDd residual = rhs;
  for (int step = 0; step < kSolutionSteps; ++step) {
    x += product(inverse.root, product(inverse.root.transpose(), residual, runtime), runtime);
    residual = rhs - product(a, x, runtime);
  }

  Dd squares = equations.data(size, size);
  Dd shrinkage;
  log_det = inverse.log_det;
  condition = inverse.trace;
  penalised_root = equations.penalty.cwiseSqrt().asDiagonal() * inverse.root.cast<double>();
  edf = 1 - equations.penalty.array() * inverse.root.cast<double>().rowwise().squaredNorm().array();
  for (Index i = 0; i < size; ++i) {
    squares -= x[i] * (rhs[i] + residual[i]);
    shrinkage += x[i] * x[i] * equations.penalty[i];
    log_det -= equations.penalty[i] > 0 ? std::log(equations.penalty[i])
                                        : 2 * std::log(equations.scale[i]);
  }
  moments.resize(size, 1 + size);
  moments.col(0) = x;
  moments.rightCols(size) = inverse.root;
  moments = scale_rows(equations.scale.head(size), std::move(moments));

  // Each level's effect is its part of the mean of what the other columns leave.
  if (model.eliminated_penalty >= 0) {
    MatDd less = MatDd::Zero(size + 1, size + 1);
    less.topRows(size) = -moments;
    less(size, 0) = 1.0;
    // A root that was found in double has no more digits to keep.
    level_moments = model.large() && in_double ? MatDd(LevelCross<double>(model.cross, size, target)
                                                           .times(less.cast<double>(), runtime)
                                                           .cast<Dd>())
                                               : all.cross().times(less, runtime);
    level_moments.col(0) = all.cross().times(less.col(0), runtime);
  } else {
    level_moments.resize(0, size + 1);
  }
  level_deviation.setZero(model.counts.size());
  VecDd factors = VecDd::Zero(model.counts.size());
  for (Index g = 0; g < factors.size(); ++g) {
    const double unit = model.lam_unit[model.eliminated_penalty];
    const Dd taken = equations.taken[g];
    const Dd left = equations.left[g];
    level_deviation[g] =
        1 / std::sqrt(unit * (model.counts[g].hi + lams[model.eliminated_penalty]));
    if (taken.hi == 0) continue;
    factors[g] = taken / square_root(scaled(model.counts[g], unit));
    shrinkage += level_moments(g, 0) * level_moments(g, 0) * taken * left;
    level_edf +=
        taken.hi * (1 - left.hi * level_moments.row(g).tail(size).cast<double>().squaredNorm());
    log_det -= std::log(left.hi);
  }
  for (Index j = 0; j <= size; ++j)
    level_moments.col(j) = level_moments.col(j).cwiseProduct(factors);
  penalised_rss = std::max(0.0, squares.hi);
  rss = std::max(0.0, (squares - shrinkage).hi);
}

}  // namespace gramfit::detail
