#include "inference/sandwich.hpp"

#include <algorithm>

#include "algebra/eigenvalues.hpp"
#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "gram/tolerances.hpp"
#include "inference/confined.hpp"
#include "inference/scores.hpp"
#include "results/covariance.hpp"

namespace gramfit::detail {
namespace {

// An eigenvalue is negative, and not a rounding error, below this part of the largest.
constexpr double kClearlyNegative = -1e-10;
// Below these parts of its classical value, a variance is 0: in double, and in double-double.
constexpr double kNoVariance = 1e-20;
constexpr double kNoExtendedVariance = 1e-26;
// The part of the largest eigenvalue that the rounding of a meat in double may hide.
constexpr double kMeatRounding = 1e-13;
// The cosine above which a coefficient has a part along a direction.
constexpr double kLeastCosine = 1e-6;
// With so many features for each that a row has, summing before whitening pays.
constexpr Index kMostlyZeros = 4;
// From here a factor of the meat saves more than its looser bound on the eigenvalues costs.
constexpr Index kFewestToFactor = 64;
constexpr double kSandwichTolerance = 10 * kPredictionTolerance;

// The correction for small samples, as fixest makes it.
double correction(const GaussianFit& fit, double count, double parameters) {
  if (fit.errors == Errors::hc0 || fit.errors == Errors::hc2 || fit.errors == Errors::hc3) return 1;
  if (fit.cluster_counts.empty()) return count / (count - parameters);
  const auto clusters = static_cast<double>(std::ranges::min(fit.cluster_counts));
  if (fit.errors == Errors::jackknife) return (clusters - 1) / clusters;
  return (count - 1) / (count - parameters) * clusters / (clusters - 1);
}

MatD positive_root(const Eigenpairs& pairs) {
  return pairs.vectors * pairs.values.cwiseMax(0.0).cwiseSqrt().asDiagonal();
}

// Whether a matrix is indefinite does not depend on its coordinates, but its repair does. The
// convention is that of the raw coefficients, which are `to_raw` times the whitened ones.
MatD repaired_root(const MatD& meat, const MatD& to_raw, Runtime& runtime) {
  const MatD raw = positive_root(
      eigenpairs(product(product(to_raw, meat, runtime), to_raw.transpose(), runtime), runtime));
  const MatDd wide = to_raw.cast<Dd>();
  const MatDd normal = orthonormalise(wide, runtime).root;
  const MatDd basis = product(wide, normal, runtime);
  const MatD root =
      product(normal, product(basis.transpose(), MatDd(raw.cast<Dd>()), runtime), runtime)
          .cast<double>();
  return positive_root(eigenpairs(product(root, root.transpose(), runtime), runtime));
}

// The coefficients, and below them the intercept, from one target's whitened coordinates.
MatD whitened_to_raw(const GaussianFit& fit, const CovarianceRoot& classical, Index target) {
  const Covariance& stored = fit.covariance.value();
  const Index m = classical.m();
  const Index r = classical.width();
  const Index first = classical.first(target);
  MatD to_raw = MatD::Zero(m + 1, r + (fit.predictor.has_intercept ? 1 : 0));
  to_raw.topLeftCorner(m, r) =
      classical.root().middleCols(first, r) * classical.lengths().segment(first, r).asDiagonal();
  if (!fit.predictor.has_intercept) return to_raw;
  to_raw.row(m).head(r) =
      stored.intercept_along_root.empty()
          ? VecD(-(map(fit.predictor.centre).asDiagonal() * to_raw.topLeftCorner(m, r))
                      .colwise()
                      .sum())
          : VecD(map(stored.intercept_along_root).segment(first, r));
  to_raw(m, r) = 1 / std::sqrt(stored.total_weight);
  return to_raw;
}

RowFunctions as_functions(const MatDd& values, bool extended) {
  return {to_matrix(values.cast<double>()), extended ? to_matrix(low_parts(values)) : Matrix()};
}

class Sandwich {
 public:
  Sandwich(Sample& sample, const ErrorKeys& keys, const Fitted& fitted, GaussianFit& fit)
      : runtime_(sample.runtime),
        sample_(sample),
        fitted_(fitted),
        fit_(fit),
        design_(*sample.rows(fitted.embedding != nullptr
                                 ? fitted.embedding->whole
                                 : sample.features().about(fit.predictor.layout.origin))),
        classical_(fit, runtime_),
        series_(keys.time, keys.by, design_, fit.lags, runtime_),
        careful_(sample.precision == Precision::extended),
        m_(fit.coef.rows()),
        k_(fit.coef.cols()),
        width_(classical_.width() + (fit.predictor.has_intercept ? 1 : 0)),
        raw_(m_ + 1, width_ * k_),
        along_(m_ + 1, width_ * k_),
        deviation_(width_, k_),
        unknown_(m_ + 1, k_) {
    code_clusters(keys.clusters);
    if (sample.factors() != nullptr) nested_ = sample.factors()->nested_df(clusters_);
    judged_ = clusters_.size() > 1 && sample.factors() != nullptr ? width_ - 1 : width_;
  }

  bool run() {
    if (width_ == 0) return true;
    // Targets that share their coordinates share a pass.
    const Index together = fitted_.shrinkage.empty() && !careful_ ? k_ : 1;
    for (Index first = 0; first < k_; first += together) add_targets(first, together);
    Covariance& stored = fit_.covariance.value();
    stored.bread = std::move(bread_);
    stored.span.reset();
    stored.root = to_matrix(raw_.topRows(m_));
    stored.deviation = std::move(deviation_);
    stored.along_root = as_functions(along_, extended_);
    stored.intercept_along_root = to_vector(raw_.row(m_).transpose());
    stored.whitened = width_;
    // The mean of effects that are nested in the clusters has a score of 0 in each of them.
    stored.intercept_defined = stored.intercept_defined && judged_ == width_ && !nested_;
    if (!map(unknown_).isZero(0)) stored.unknown = {std::move(unknown_), std::move(confined_)};
    fit_.report.derived_error = std::max(fit_.report.derived_error, std::min(1.0, error_));
    return error_ <= kSandwichTolerance && !in_doubt_;
  }

 private:
  // The coordinates in which a meat is taken.
  struct Frame {
    MatDd functions;
    MatDd to_raw;
    VecD lengths;  // Of the rows of `to_raw` in whitened coordinates.
    MatD shrinkage;
    double size = 0;  // A bound on the eigenvalues of the meat in those, if this frame is another.
  };

  void code_clusters(const std::vector<Source>& keys) {
    const Factors* factors = sample_.factors();
    if (keys.empty()) return;
    const std::optional<Source> weights = design_.key_weights(runtime_);
    clusters_.reserve(keys.size());
    for (const Source& each : keys) {
      const Codes* known = factors != nullptr ? factors->codes_of(each) : nullptr;
      Codes& codes =
          clusters_.emplace_back(known != nullptr ? *known : Codes(each, weights, runtime_));
      if (factors != nullptr && factors->singletons > 0) codes = factors->without_singletons(codes);
      fit_.cluster_counts.push_back(codes.count());
      if (fit_.errors == Errors::driscoll_kraay && std::max<Index>(1, fit_.lags) >= codes.count())
        refuse("lags is ", fit_.lags, " for ", codes.count(),
               " distinct times; it must be fewer, and there must be at least 2");
      if (codes.count() < 2)
        refuse("the rows fitted make ", codes.count() == 0 ? "no" : "only 1",
               " cluster; clustered errors need at least 2, so give finer ones, or use HC1");
    }
  }

  [[nodiscard]] Meat left_out_meat(const WhitenedRows& rows, const Design& own) {
    const Factors* factors = sample_.factors();
    const bool linear = fitted_.linear && (fitted_.embedding == nullptr ||
                                           fitted_.embedding->instrumented.size() == 0);
    if (linear && (factors == nullptr || factors->all_nested_in(clusters_[0])))
      return jackknife_meat(rows, own, clusters_[0], runtime_);
    Indices lost;
    Meat meat =
        refitted_meat(rows, fit_, sample_, design_.features(), clusters_[0], fitted_.refit, lost);
    for (const Index j : lost) map(unknown_).row(j).setOnes();
    meat.of_way = {clustered_meat(rows, own, clusters_, 0, runtime_).of_target[0]};
    return meat;
  }

  [[nodiscard]] Meat meat_of(const WhitenedRows& rows, const Design& own) {
    if (fit_.errors == Errors::jackknife) return left_out_meat(rows, own);
    if (!clusters_.empty()) return clustered_meat(rows, own, clusters_, fit_.lags, runtime_);
    if (fit_.errors == Errors::newey_west)
      return serial_meat(rows, own, series_, fit_.lags, runtime_);
    const int power = fit_.errors == Errors::hc2 ? 1 : fit_.errors == Errors::hc3 ? 2 : 0;
    const bool structured = power == 0 && !rows.extended && rows.k() == 1 &&
                            fitted_.embedding == nullptr &&
                            own.m() > kMostlyZeros * own.row_width();
    if (structured) return structured_meat(rows, own, fit_, runtime_);
    return independent_meat(rows, own, power, runtime_);
  }

  [[nodiscard]] Frame whitened_frame(const WhitenedRows& rows, Index target) const {
    Frame frame{rows.functions, whitened_to_raw(fit_, classical_, target).cast<Dd>(), VecD(m_ + 1),
                MatD::Zero(width_, width_)};
    if (careful_ && fit_.predictor.layout.origin.empty()) {
      frame.to_raw = rows.functions;
      frame.to_raw.row(m_) -= product(MatDd(map(fit_.predictor.centre).transpose().cast<Dd>()),
                                      MatDd(rows.functions.topRows(m_)), runtime_);
    }
    for (Index j = 0; j <= m_; ++j)
      frame.lengths[j] = safe_norm(frame.to_raw.row(j).cast<double>());
    if (!fitted_.shrinkage.empty()) {
      const Index r = classical_.width();
      frame.shrinkage.topLeftCorner(r, r) =
          fitted_.shrinkage[target] * (fit_.noise_var[target] / std::pow(deviation_(0, target), 2));
    }
    return frame;
  }

  [[nodiscard]] WhitenedRows whitened(const Design& own, Span targets) const {
    return {fit_,    own,      sample_.absorbed(design_.features().layout()),
            targets, careful_, fitted_.embedding,
            runtime_};
  }

  void add_targets(Index first, Index count) {
    const Design own =
        count == k_ || fitted_.embedding != nullptr ? design_ : design_.with_targets({first});
    WhitenedRows rows = whitened(own, {first, count});
    extended_ = rows.extended;
    for (Index t = first; t < first + count; ++t) {
      const double parameters = fitted_.count - fitted_.df_resid[t] -
                                (fit_.errors == Errors::clustered ? nested_.value_or(0) : 0);
      const double factor =
          fitted_.df_resid[t] > 0 ? correction(fit_, fitted_.count, parameters) : kNaN;
      map(deviation_).col(t).setConstant(std::sqrt(factor) * rows.unit[t - first]);
    }
    Frame frame = whitened_frame(rows, first);
    Meat meat = meat_of(rows, own);
    fit_.unit_leverages = meat.unit_leverages;
    meat_noise_ = meat.noise;
    if (first == 0) find_confined(rows, own, meat, frame);
    if (first == 0 && fitted_.shrinkage.empty())
      bread_ = {to_matrix(frame.to_raw.topLeftCorner(m_, classical_.width()).cast<double>()),
                as_functions(rows.functions, extended_)};
    // In double, a leverage that is merely near 1 looks like one that is.
    in_doubt_ = in_doubt_ || (!careful_ && meat.unit_leverages > singletons());
    // The jackknife needs the rows orthonormal.
    const bool jackknife = fit_.errors == Errors::jackknife;
    if (careful_ && !jackknife && turn(meat.of_target[0] + frame.shrinkage, rows, frame))
      meat = meat_of(rows, own);
    const bool by_leverage = jackknife || fit_.errors == Errors::hc2 || fit_.errors == Errors::hc3;
    for (Index t = first; t < first + count; ++t) {
      add_root(t, (meat.of_target[t - first] + frame.shrinkage).topLeftCorner(judged_, judged_),
               frame, by_leverage ? rows.leverage_error() / meat.least_complement : 0.0);
    }
  }

  [[nodiscard]] Index singletons() const {
    return sample_.factors() != nullptr ? sample_.factors()->singletons : 0;
  }

  void find_confined(const WhitenedRows& rows, const Design& own, const Meat& meat,
                     const Frame& frame) {
    MatD all(width_, 0);
    for (std::size_t way = 0; way < std::max<std::size_t>(1, clusters_.size()); ++way) {
      const Codes* codes = clusters_.empty() ? nullptr : &clusters_[way];
      MatD middle = (meat.of_way.empty() ? meat.of_target[0] : meat.of_way[way]) + frame.shrinkage;
      // Beside nested effects the intercept is known to have no variance, so no pass need show it.
      if (nested_) middle(width_ - 1, width_ - 1) += std::max(1.0, middle.diagonal().maxCoeff());
      const MatD found = confined_directions(
          fit_, [&] { return whitened(own, {0, rows.k()}); }, own, codes, middle,
          fit_.report.derived_error, runtime_);
      all.conservativeResize(width_, all.cols() + found.cols());
      all.rightCols(found.cols()) = found;
      if (sample_.factors() == nullptr || !fitted_.shrinkage.empty()) continue;
      const Indices each =
          fitted_.embedding != nullptr ? fitted_.embedding->own : first_indices(m_);
      const Indices confined =
          confined_features(*sample_.given_rows(), *sample_.factors(), codes, runtime_);
      for (Index j = 0; j < m_; ++j) {
        if (std::ranges::binary_search(confined, each[j])) map(unknown_).row(j).setOnes();
      }
    }
    if (all.cols() == 0) return;
    const MatD parts = product(MatD(frame.to_raw.cast<double>()), all, runtime_);
    for (Index j = 0; j <= m_; ++j) {
      if (safe_norm(parts.row(j)) > kLeastCosine * frame.lengths[j]) map(unknown_).row(j).setOnes();
    }
    confined_ = as_functions(product(rows.functions, MatDd(all.cast<Dd>()), runtime_), extended_);
  }

  // A meat in double has errors in proportion to its largest eigenvalue. So the rows are taken on,
  // in double-double, to coordinates in which it is near the identity.
  bool turn(const MatD& middle, WhitenedRows& rows, Frame& frame) const {
    if (judged_ == 0 || !middle.allFinite()) return false;
    const Eigenpairs pairs = eigenpairs(middle.topLeftCorner(judged_, judged_), runtime_);
    const double size = pairs.values.cwiseAbs().maxCoeff();
    if (size == 0) return false;
    const VecD roots = (pairs.values.array().abs() + kMeatRounding * size).sqrt();
    const MatDd half = (pairs.vectors * roots.asDiagonal()).cast<Dd>();
    MatDd near = MatDd::Identity(width_, width_);
    near.topLeftCorner(judged_, judged_) = product(half, half.transpose(), runtime_);
    const PivotedCholesky factor =
        pivoted_cholesky(near.topLeftCorner(judged_, judged_), {}, {}, runtime_);
    if (factor.null.cols() > 0) return false;
    MatDd root = near;
    root.topLeftCorner(judged_, judged_) = factor.root;
    near.topLeftCorner(judged_, judged_) = factor.lower;
    rows.turn(fit_, root, runtime_);
    frame.functions = product(frame.functions, near, runtime_);
    frame.to_raw = product(frame.to_raw, near, runtime_);
    frame.shrinkage = product(root.transpose(),
                              product(MatDd(frame.shrinkage.cast<Dd>()), root, runtime_), runtime_)
                          .cast<double>();
    frame.size = size;
    return true;
  }

  void add_root(Index t, const MatD& middle, const Frame& frame, double leverage_error) {
    const MatD to_raw = frame.to_raw.cast<double>();
    MatD root = MatD::Zero(width_, width_);
    double size = 0;
    bool indefinite = false;
    const double mean = middle.diagonal().sum() / static_cast<double>(judged_);
    if (const auto factor = judged_ >= kFewestToFactor && mean > 0 && middle.allFinite()
                                ? Ldlt::factor(middle / mean, runtime_)
                                : std::nullopt) {
      size = std::min(middle.norm(), middle.cwiseAbs().colwise().sum().maxCoeff());
      root.topLeftCorner(judged_, judged_) = factor->lower() * std::sqrt(mean);
    } else if (judged_ > 0 && middle.allFinite()) {
      const Eigenpairs pairs = eigenpairs(middle, runtime_);
      size = pairs.values.cwiseAbs().maxCoeff();
      indefinite = clusters_.size() > 1 && pairs.values.minCoeff() < kClearlyNegative * size;
      root.topLeftCorner(judged_, judged_) =
          indefinite
              ? repaired_root(middle, to_raw.topLeftCorner(judged_ < width_ ? m_ : m_ + 1, judged_),
                              runtime_)
              : positive_root(pairs);
    }
    fit_.repaired = fit_.repaired || indefinite;
    raw_.middleCols(t * width_, width_) = product(to_raw, root, runtime_);
    along_.middleCols(t * width_, width_) =
        extended_ ? product(frame.functions, MatDd(root.cast<Dd>()), runtime_)
                  : product(MatD(frame.functions.cast<double>()), root, runtime_).cast<Dd>().eval();
    if (!(fitted_.df_resid[t] > 0 && fitted_.total_norm[t] > 0)) return;
    const bool perfect = fit_.rss[t] == 0;
    in_doubt_ = in_doubt_ || (perfect && !careful_);
    if (!perfect) judge(t, frame, size, indefinite, leverage_error);
  }

  // A standard error feels errors in the rows by the ratio of the largest scores to its own, and
  // those of the meat by the square of that.
  void judge(Index t, const Frame& frame, double size, bool indefinite, double leverage_error) {
    const Report& report = fit_.report;
    const double signal = fitted_.total_norm[t] / std::sqrt(fit_.rss[t]);
    const double in_rows =
        report.derived_error + (careful_
                                    ? (fit_.predictor.layout.origin.empty() ? 0.0 : kUnitRoundoff) +
                                          kExtendedNoise * signal
                                    : std::max(report.error, kUnitRoundoff) * (1 + signal));
    const bool intercept = fit_.predictor.has_intercept && judged_ == width_ && !nested_;
    for (Index j = 0; j < m_ + (intercept ? 1 : 0); ++j) {
      if (unknown_(j, t) != 0 || frame.lengths[j] == 0 ||
          std::ranges::binary_search(report.dependent, j))
        continue;
      const double deviation = safe_norm(raw_.row(j).segment(t * width_, width_));
      const double in_meat =
          size * std::pow(safe_norm(frame.to_raw.row(j).cast<double>()) / deviation, 2);
      const double relative = std::pow(deviation / frame.lengths[j], 2);
      if (relative <= (careful_ ? kNoExtendedVariance : kNoVariance) ||
          (indefinite && in_meat * kMeatRounding > 1)) {
        unknown_(j, t) = 1;
        in_doubt_ = in_doubt_ || (!careful_ && !indefinite);
        continue;
      }
      const double ratio = std::sqrt((frame.size > 0 ? frame.size : size) / relative);
      error_ = std::max(error_, leverage_error + in_rows * ratio + meat_noise_ * in_meat);
    }
  }

  Runtime& runtime_;
  Sample& sample_;
  const Fitted& fitted_;
  GaussianFit& fit_;
  const Design& design_;
  CovarianceRoot classical_;
  Series series_;
  std::vector<Codes> clusters_;
  std::optional<double> nested_;
  bool careful_;
  Index m_;
  Index k_;
  Index width_;       // The whitened coordinates, with the intercept's.
  Index judged_ = 0;  // The first of those, for which there is a meat.

  MatD raw_;  // (M + 1) × (width·K): the roots for the coefficients and the intercept.
  MatDd along_;
  Matrix deviation_;
  Matrix unknown_;
  RowFunctions confined_;
  Bread bread_;
  bool extended_ = false;
  double meat_noise_ = 0;
  double error_ = 0;
  bool in_doubt_ = false;  // Whether something is 0, which only double-double can tell.
};

}  // namespace

bool set_robust_covariance(Sample& sample, const Inference& inference, const ErrorKeys& keys,
                           const Fitted& fitted, GaussianFit& fit) {
  if (inference.lags > 0 && static_cast<double>(inference.lags) >= fitted.count)
    refuse("lags is ", inference.lags, " for ", fitted.count, " rows; it must be fewer");
  fit.errors = inference.errors;
  fit.lags = inference.lags;
  return Sandwich(sample, keys, fitted, fit).run();
}

}  // namespace gramfit::detail
