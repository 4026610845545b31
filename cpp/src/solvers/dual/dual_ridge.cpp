#include "solvers/dual/dual_ridge.hpp"

#include <utility>

#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "design/operations.hpp"
#include "design/pass.hpp"
#include "equations/ladder.hpp"
#include "equations/problem.hpp"
#include "equations/single.hpp"
#include "gram/probes.hpp"
#include "gram/sums.hpp"
#include "gram/tolerances.hpp"
#include "solvers/dual/row_gram.hpp"

namespace gramfit::detail {
namespace {

constexpr int kMostDualSteps = 5;

// The columns of X or of y, centred and weighted.
class CentredColumns {
 public:
  CentredColumns(const Source& source, const Columns& root, double total_weight,
                 Index reference_row, bool weighted)
      : mean(VecDd::Zero(source.cols())),
        norm(source.cols()),
        shift_(VecD::Zero(source.cols())),
        source_(source),
        root_(root),
        total_weight_(total_weight),
        centred_(reference_row >= 0),
        weighted_(weighted) {
    if (centred_)
      source.load({reference_row, 1}, 0, nullptr, {shift_.data(), nullptr, 1, 1, source.cols()});
  }

  // The first reading, which also measures the columns. The reference row takes off their offsets.
  void measure(Index first, const Columns& out) {
    read(first, out);
    for (Index j = 0; j < out.cols; ++j) {
      const Columns column = columns(out, j);
      if (centred_) {
        const Pair rest{dot<double>(column, root_) / total_weight_, 0};
        kernels().vectors.subtract_combination(root_, &rest, column);
        mean[first + j] = Dd::sum(shift_[first + j], rest.hi);
        shift_[first + j] = mean[first + j].hi;
      }
      norm[first + j] = std::sqrt(dot<double>(column, column));
    }
  }

  // Later ones leave the low part of each mean, which is a multiple of the roots of the weights.
  void read(Index first, const Columns& out) const {
    source_.load({0, source_.rows()}, first, shift_.data() + first, out);
    if (weighted_) kernels().pack.standardise(out, nullptr, &root_, nullptr);
  }

  VecDd mean;
  VecD norm;

 private:
  VecD shift_;
  const Source& source_;
  Columns root_;
  double total_weight_;
  bool centred_;
  bool weighted_;
};

// S·(Z·Zᵀ + λI)·S with a diagonal near 1, factored.
struct DualSystem {
  Ldlt factor;
  VecD scale;
  double inverse_norm;  // Frobenius.
  double gain;          // From the noise in each equation to the error in Zᵀα.
  double condition;
};

// Centring leaves Z·Zᵀ singular along the unit vector `null`, where the targets have no part. So
// that direction can be given any weight.
std::optional<DualSystem> factor_dual(MatD a, double lam, const VecD& null, double largest_norm,
                                      Runtime& runtime) {
  const Index n = a.rows();
  const VecD squares = a.diagonal();
  const double largest = squares.allFinite() ? std::sqrt(squares.maxCoeff()) : kInfinity;
  if (!(largest < largest_norm && largest > 1 / largest_norm)) return std::nullopt;
  const VecD along = null * std::sqrt(squares.mean());
  const VecD diagonal = (squares + along.cwiseAbs2()).array() + lam;
  const VecD scale =
      diagonal.unaryExpr([](double entry) { return 1 / nearest_power(std::sqrt(entry)); });
  mirror_upper(a);
  double square_norm = 0;
  for (Index j = 0; j < n; ++j) {
    a(j, j) += lam;
    a.col(j) = (a.col(j) + along * along[j]).cwiseProduct(scale) * scale[j];
    square_norm += a.col(j).squaredNorm();
  }
  std::optional<Ldlt> factor = Ldlt::factor(std::move(a), runtime);
  if (!factor) return std::nullopt;
  const MatD errors = probes(n);
  MatD response = errors;
  factor->solve_rows(response, runtime);
  const double inverse_norm = response.norm();
  const double trace = response.cwiseProduct(errors).sum();
  const double gain =
      std::min(std::sqrt(trace), inverse_norm * std::sqrt(squares.dot(scale.cwiseAbs2())));
  return DualSystem{*std::move(factor), scale, inverse_norm, gain,
                    condition_of(n, square_norm, inverse_norm, trace)};
}

class DualRidge {
 public:
  DualRidge(const Design& design, const Penalty& penalty, double lam, const VecD& weights,
            Index reference_row, Runtime& runtime)
      : n_(weights.size()),
        lam_(lam),
        shape_(padded_columns(n_)),
        root_(VecD::Zero(shape_.rows)),
        prior_scale_(penalty.diagonal().cwiseSqrt().cwiseInverse()),
        scaled_((prior_scale_.array() != 1).any()),
        total_weight_(weights.sum()),
        x_(design.x(), {root_.data(), nullptr, 0, shape_.rows, 1}, total_weight_, reference_row,
           design.weights().has_value()),
        y_(design.y().value(), {root_.data(), nullptr, 0, shape_.rows, 1}, total_weight_,
           reference_row, design.weights().has_value()),
        runtime_(runtime) {
    root_.head(n_) = weights.cwiseSqrt();
    null_ = root_.head(n_) * (reference_row >= 0 ? 1 / std::sqrt(total_weight_) : 0.0);
    MatD padded(shape_.rows, design.k());
    y_.measure(0, {padded.data(), nullptr, padded.rows(), padded.rows(), padded.cols()});
    targets_.resize(design.k(), n_);
    kernels().pack.to_columns(strided(padded.topRows(n_).transpose()), nullptr, targets_.data(),
                              targets_.rows());
  }

  // With Z·Zᵀ in float, it refines against the data in double.
  template <class Scalar>
  bool solve(Solution& solution) {
    constexpr bool kSingle = std::is_same_v<Scalar, float>;
    const double noise = kSingle ? kSingleNoise : kDoubleNoise;
    if (!in_range(y_.norm)) return false;
    const StripReader read = [&](Index first, const Columns& out) {
      x_.measure(first, out);
      if (scaled_) kernels().pack.standardise(out, nullptr, nullptr, &prior_scale_[first]);
    };
    const std::optional<DualSystem> system =
        factor_dual(row_gram<Scalar>(n_, prior_scale_.size(), read, runtime_), lam_, null_,
                    kSingle ? kLargestSingleNorm : kLargestNorm, runtime_);
    if (!system || !(noise * system->inverse_norm <= kRefinableContraction) || !in_range(x_.norm))
      return false;
    MatD dual;
    MatD step = targets_ * system->scale.asDiagonal();
    for (int steps = 0; steps < (kSingle ? kMostDualSteps : 1); ++steps) {
      system->factor.solve_rows(step, runtime_);
      VecD equation_noise = noise * row_norms(step);
      step *= system->scale.asDiagonal();
      dual = steps == 0 ? std::exchange(step, {}) : MatD(dual + step);
      if (steps > 0)
        equation_noise +=
            kDoubleNoise * row_norms(dual * system->scale.cwiseInverse().asDiagonal());
      const Expansion totals = expand(dual, kSingle, solution.coef);
      if (assess(*system, dual, equation_noise, totals, solution)) {
        solution.report.refinements = steps;
        solution.report.precision = kSingle ? "single" : "double";
        return true;
      }
      if (!kSingle) break;
      step = targets_ - lam_ * dual + totals.images.topRows(n_).transpose();
      step = (step - (step * null_).eval() * null_.transpose()).eval() * system->scale.asDiagonal();
    }
    return false;
  }

 private:
  // What a pass over the columns gives beside the coefficients w.
  struct Expansion {
    VecD squares;  // K: of w in the contract's norm.
    // −√w·(Φ − mean)·w for each target, if that is asked for.
    MatD images;
  };

  static bool in_range(const VecD& norms) {
    return (norms.array() == 0 ||
            (norms.array() < kLargestNorm && norms.array() > 1 / kLargestNorm))
        .all();
  }

  // Writes the coefficients. `dual` is K × N.
  Expansion expand(const MatD& dual, bool with_fitted, Matrix& coef) const {
    const Index k = dual.rows();
    const Index m = coef.rows();
    const bool many = k >= kManyColumns;
    const Index piece = blocking::kWidePiece * (many && m > 8 * blocking::kWidePiece ? 3 : 1);
    const Index run = piece * divide_up(m, piece * blocking::kFewestSlabs);
    const Index tasks = divide_up(m, run);
    const int threads = runtime_.threads_for(tasks, cells(n_, m) * (1 + cells(k, 1) / 8));
    MatD padded = MatD::Zero(shape_.rows, many ? 0 : k);
    if (!many) padded.topRows(n_) = dual.transpose();
    const std::optional<PanelMatrix> panels =
        many ? std::optional<PanelMatrix>(std::in_place, strided(dual.transpose())) : std::nullopt;
    std::vector<Buffer<double>> buffers(2 * static_cast<std::size_t>(threads));
    const Expansion zero{VecD::Zero(k), MatD::Zero(shape_.rows, with_fitted ? k : 0)};
    std::vector<Expansion> parts(Runtime::window(threads));
    Expansion total = zero;
    const auto work = [&](Index task, int worker) {
      Expansion& part = parts[task % std::ssize(parts)] = zero;
      for (Index first = task * run; first < std::min(m, (task + 1) * run); first += piece) {
        runtime_.poll();
        const Columns z = lay_out(buffers[worker], shape_, std::min(piece, m - first), false);
        x_.read(first, z);
        Eigen::Map<MatD> w(coef.data() + first * k, k, z.cols);
        if (panels) panels->transposed_times(z, w.data(), buffers[threads + worker]);
        for (Index j = 0; j < z.cols; ++j) {
          for (Index t = 0; t < padded.cols(); ++t)
            w(t, j) = dot<double>(columns(z, j), {&padded(0, t), nullptr, 0, z.rows, 1});
          if (scaled_) w.col(j) *= variance(first + j);
          part.squares += (w.col(j) * x_.norm[first + j]).cwiseAbs2();
        }
        std::vector<Pair> factors(z.cols);
        for (Index c = 0; c < part.images.cols(); ++c) {
          for (Index j = 0; j < z.cols; ++j) factors[j].hi = w(c, j);
          kernels().vectors.subtract_combination(z, factors.data(),
                                                 {&part.images(0, c), nullptr, 0, z.rows, 1});
        }
      }
    };
    runtime_.in_order(tasks, threads, work, [&](Index task) {
      total.squares += parts[task % std::ssize(parts)].squares;
      total.images += parts[task % std::ssize(parts)].images;
    });
    return total;
  }

  [[nodiscard]] double variance(Index j) const { return prior_scale_[j] * prior_scale_[j]; }

  // Fills in the rest of the solution, and returns whether it is within the contract.
  bool assess(const DualSystem& system, const MatD& dual, const VecD& equation_noise,
              const Expansion& totals, Solution& solution) const {
    const Index k = dual.rows();
    const VecD norms = x_.norm.cwiseProduct(prior_scale_);
    // Each coefficient is a dot product with a column as it was read, and has that rounding.
    const VecD as_read = (x_.norm + low_parts(x_.mean).cwiseAbs() * std::sqrt(total_weight_))
                             .cwiseProduct(prior_scale_);
    const double rounding = kDoubleNoise / 4 * safe_norm(norms.cwiseProduct(as_read));
    const VecD lengths = row_norms(dual);
    const double gain = norms.maxCoeff() * system.gain;
    const double rss_gain = 2 * system.inverse_norm * system.scale.maxCoeff();
    const bool centred = !null_.isZero(0);
    Report& report = solution.report;
    report.error = report.rss_error = kUnitRoundoff;
    solution.residual_norm = lam_ * lengths;  // The residuals are λ·α.
    solution.mean_response = y_.mean;
    solution.moments.mean = x_.mean;
    solution.moments.count = (root_.array() > 0).count();
    bool predicts_well = totals.squares.allFinite();
    for (Index t = 0; t < k; ++t) {
      if (y_.norm[t] == 0 && targets_.row(t).isZero(0)) continue;
      const double size = std::sqrt(totals.squares[t]);
      if (!(size > 1e-140 && lengths[t] > 0)) return false;
      const double error = gain * equation_noise[t] + rounding * lengths[t];
      report.error = std::max(report.error, kErrorMargin * error / size);
      report.rss_error = std::max(report.rss_error, rss_gain * equation_noise[t] / lengths[t]);
      // Without an intercept, a target's spread may be far below its norm.
      const double spread =
          !centred
              ? safe_norm(targets_.row(t).transpose() -
                          root_.head(n_) * (targets_.row(t).dot(root_.head(n_)) / total_weight_))
              : y_.norm[t];
      predicts_well = predicts_well && kUnitRoundoff * size <= kRoundingTolerance * spread &&
                      error <= kPredictionTolerance * spread;
    }
    report.rank = norms.size();
    report.condition = system.condition;
    return predicts_well && report.error <= kCoefTolerance && report.rss_error <= kRssTolerance;
  }

  Index n_;
  double lam_;
  Columns shape_;
  VecD root_;
  VecD prior_scale_;
  bool scaled_;
  double total_weight_;
  CentredColumns x_;
  CentredColumns y_;
  VecD null_;     // The unit vector along the roots, or zeros without an intercept.
  MatD targets_;  // K × N
  Runtime& runtime_;
};

}  // namespace

std::optional<Solution> dual_ridge(const Sample& sample, const Penalty& penalty, double lam) {
  const Design& design = *sample.given_rows();
  const Index n = design.all().count;
  const auto ordinary = [](double value) {
    return value > 1 / kLargestNorm && value < kLargestNorm;
  };
  if (is_small(design) || sample.precision == Precision::extended || sample.factors() != nullptr ||
      !design.plain() || !ordinary(lam) || !std::ranges::all_of(penalty.diagonal(), ordinary) ||
      !fits_in_memory(4 * cells(n, n) + cells(design.m() + 4 * n, design.k()))) {
    return std::nullopt;
  }
  VecD weights = VecD::Ones(n);
  if (design.weights())
    design.weights()->load(design.all(), 0, nullptr, {weights.data(), nullptr, 0, n, 1});
  Eigen::Index heaviest = 0;
  if (!std::ranges::all_of(weights,
                           [&](double weight) { return weight == 0 || ordinary(weight); }) ||
      weights.maxCoeff(&heaviest) == 0)
    return std::nullopt;
  DualRidge problem(design, penalty, lam, weights, sample.intercept ? heaviest : -1,
                    sample.runtime);
  Solution solution(design.features(), design.k(), sample.intercept);
  solution.in_double = true;
  const bool single =
      sample.precision == Precision::automatic && single_pays_for_rows(design, sample.runtime);
  const bool solved =
      Ladder{single ? Rung::single : Rung::rounded, Rung::rounded}.climb([&](Step step) {
        return step.rung == Rung::single ? problem.solve<float>(solution)
                                         : problem.solve<double>(solution);
      });
  return solved ? std::optional(std::move(solution)) : std::nullopt;
}

}  // namespace gramfit::detail
