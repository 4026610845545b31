#include "equations/stability.hpp"

#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "gram/tolerances.hpp"

namespace gramfit::detail {
namespace {

// A matrix penalty couples raw coefficients that differ in size as the powers of the origin do.
// Beyond this, the smaller ones may be lost in the double-double of the larger.
constexpr double kLargestCoupledPower = 1e28;
// Whether they are is tried at λs this far apart, over so many steps on either side of 1.
constexpr double kTrialLamStep = 1e10;
constexpr int kTrialLamSteps = 3;

// For each of those λs: the deviations of the intercept and the raw coefficients, and then the
// coefficients in those units.
MatD trial_fits(Problem problem, const MatDd& root, const VecD& norms, Sums<Dd> sums,
                Runtime& runtime) {
  const Index m = problem.m();
  const VecD diagonal = problem.coordinates.diagonalise(root, norms, runtime);
  problem.prepare(sums);
  MatD results(2 * m + 1, 2 * kTrialLamSteps + 1);
  for (Index l = 0; l < results.cols(); ++l) {
    const VecD units = sums.unit.head(m).cwiseInverse();
    const VecD penalty =
        std::pow(kTrialLamStep, l - kTrialLamSteps) * diagonal.cwiseProduct(units.cwiseAbs2());
    MatDd a = sums.full_xx();
    a.diagonal() += penalty.cast<Dd>();
    const VecD scale =
        a.diagonal().cast<double>().cwiseSqrt().unaryExpr(&nearest_power).cwiseInverse();
    const MatDd factor = scale_rows(
        scale,
        pivoted_cholesky(scale_rows(scale, scale_rows(scale, a).transpose()), {}, {}, runtime)
            .root);
    const MatDd x = scale_rows(units, factor);
    const MatDd raw = problem.coordinates.to_raw(x);
    results(0, l) = safe_norm(
        problem.coordinates.intercepts(x, VecDd::Zero(x.cols()), sums.mean).cast<double>());
    const VecDd coef =
        product(raw, product(factor.transpose(), VecDd(sums.xy.col(0)), runtime), runtime);
    for (Index j = 0; j < m; ++j) {
      results(1 + j, l) = safe_norm(raw.row(j).cast<double>());
      results(1 + m + j, l) = coef[j].hi / results(1 + j, l);
    }
  }
  return results;
}

}  // namespace

void require_stable(const Problem& problem, const VecD& norms, const Sums<Dd>& sums,
                    Runtime& runtime) {
  const Features& features = problem.features;
  const VecDd powers = features.about({}).map_to(features).constant;
  if (powers.cast<double>().cwiseAbs().maxCoeff() <= kLargestCoupledPower) return;
  const MatDd& root = problem.penalty.root(runtime);
  Problem other = problem;
  other.coordinates.round_otherwise();
  const MatD first = trial_fits(problem, root, norms, sums, runtime);
  const MatD gaps = trial_fits(other, root * (Dd(1.0) + 1e-20), norms, sums, runtime) - first;
  const Index m = problem.m();
  const bool same_deviations =
      (gaps.topRows(m + 1).array().abs() <= kInverseTolerance * first.topRows(m + 1).array()).all();
  if ((same_deviations || !problem.penalty.is_prior) &&
      (gaps.bottomRows(m).colwise().norm().array() <=
       kCoefTolerance / 10 * first.bottomRows(m).colwise().norm().array())
          .all())
    return;
  refuse("penalty is a matrix on the raw powers of an input with the offset ",
         std::ranges::max(features.layout().origin, {}, [](double at) { return std::abs(at); }),
         ", which needs more than 32 digits; subtract the offset from the input, or give a "
         "diagonal penalty");
}

}  // namespace gramfit::detail
