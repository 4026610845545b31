#include "solvers/dual/reduction.hpp"

#include "algebra/ldlt.hpp"
#include "algebra/multiply.hpp"
#include "algebra/pivoted_cholesky.hpp"
#include "design/pass.hpp"
#include "gram/sums.hpp"
#include "runtime/refuse.hpp"
#include "solvers/dual/row_gram.hpp"

namespace gramfit::detail {
namespace {

// A column this much smaller than the rows is not resolved once the factor has dropped a pivot.
constexpr double kLostColumn = 1e-9;

}  // namespace

DualReduction::DualReduction(const Design& design, const Penalty& penalty, bool intercept,
                             Runtime& runtime)
    : design_(design),
      penalty_(penalty),
      runtime_(runtime),
      phi_(design.x()),
      prior_scale_(design.m()) {
  const Index n = design.all().count;
  require_memory(16 * cells(n, n), "the system of ", n, " rows and ", design.m(), " terms");
  weights_.setOnes(n);
  if (design.weights())
    design.weights()->load(design.all(), 0, nullptr, {weights_.data(), nullptr, 0, n, 1});
  if (!design.plain() || !weights_.allFinite() || weights_.minCoeff() < 0) materialise();
  require_weight(weights_.sum());
  for (Index i = 0; i < n; ++i) {
    if (weights_[i] == 0) absent_.push_back(i);
  }
  if (intercept) weights_.maxCoeff(&reference_row_);
  for (Index j = 0; j < design.m(); ++j) {
    prior_scale_[j] = penalty.diagonal()[j] > 0 ? 1 / std::sqrt(penalty.diagonal()[j]) : 0.0;
    if (prior_scale_[j] == 0) free_.push_back(j);
  }
  survey(penalty.mean);
}

// Checks every row. A basis is evaluated by rows but is needed here by columns, so [Φ T] is kept.
void DualReduction::materialise() {
  const bool keep = !design_.plain();
  const Index n = weights_.size();
  if (keep) {
    require_memory(2 * cells(n, design_.m()), "a basis of ", design_.m(), " terms on ", n, " rows");
    stored_.resize(n, design_.m() + design_.k());
  }
  const Design dense = design_.densified();
  Pass::in_order(dense, dense.all(), runtime_).run([&](const Visit& at) {
    dense.pack_valid(at.rows, true, at.block);
    for (Index j = 0; j < stored_.cols(); ++j) {
      const Columns values = columns(at.block.z, j);
      for (Index i = 0; i < at.rows.count; ++i)
        stored_(at.rows.first + i, j) = {values.hi[i], values.lo[i]};
    }
  });
  if (keep) phi_ = Source(stored_, "X");
}

MatDd DualReduction::column(const Source& source, Index j) const {
  MatDd values(weights_.size(), 1);
  for (Index i = 0; i < values.size(); ++i) values(i) = weights_[i] > 0 ? source.at(i, j) : Dd();
  return values;
}

// Some columns of (Φ − reference row)·P^(−1/2) / unit, with zeros in absent rows.
void DualReduction::read(Index first, const Columns& out) const {
  const Index n = weights_.size();
  const bool low = out.lo != nullptr || phi_.has_low_parts();
  VecD low_storage(low && out.lo == nullptr ? out.stride * out.cols : 0);
  const Columns loaded{out.hi, low_storage.size() > 0 ? low_storage.data() : out.lo, out.stride,
                       out.rows, out.cols};
  phi_.load({0, n}, first, nullptr, loaded);
  for (Index j = 0; j < out.cols; ++j) {
    const Columns column = columns(loaded, j);
    const double p = penalty_.diagonal()[first + j];
    const Dd factor = p == 1 ? Dd(1 / unit_) : p > 0 ? Dd(1 / unit_) / square_root(p) : Dd();
    const Dd reference = reference_row_ < 0
                             ? Dd()
                             : Dd(column.hi[reference_row_], low ? column.lo[reference_row_] : 0.0);
    Eigen::Map<Eigen::ArrayXd> values(column.hi, n);
    if (!low) values = (values - reference.hi) * factor.hi;
    for (Index i = 0; i < n && low; ++i) {
      const Dd value = (Dd(column.hi[i], column.lo[i]) - reference) * factor;
      column.hi[i] = value.hi;
      column.lo[i] = value.lo;
    }
    for (const Index i : absent_) {
      column.hi[i] = 0;
      if (low) column.lo[i] = 0;
    }
  }
}

template <class T>
Mat<T> DualReduction::strip(Index first) const {
  const Index n = weights_.size();
  MatD hi(n, std::min(blocking::kDepth, design_.m() - first));
  MatD lo(n, kExtended<T> ? hi.cols() : 0);
  read(first, {hi.data(), kExtended<T> ? lo.data() : nullptr, n, n, hi.cols()});
  if constexpr (kExtended<T>) {
    return from_parts(hi, lo);
  } else {
    return hi;
  }
}

// One look at every column, for its mean and magnitude, and the targets less the prior's
// prediction.
void DualReduction::survey(const MatD& prior_mean) {
  const Index m = design_.m();
  const Index n = weights_.size();
  const VecD fractions = weights_ / weights_.sum();
  VecD norms(m);
  mean_.setZero(m + design_.k());
  const Index strips = divide_up(m, blocking::kDepth);
  runtime_.for_each(strips, runtime_.threads_for(strips, 4 * cells(n, m)), [&](Index s, int) {
    const MatD values = strip<double>(s * blocking::kDepth);
    for (Index c = 0, j = s * blocking::kDepth; c < values.cols(); ++c, ++j) {
      norms[j] = safe_norm(values.col(c));
      if (reference_row_ >= 0 && prior_scale_[j] > 0)
        mean_[j] = phi_.at(reference_row_, j) + fractions.dot(values.col(c)) / prior_scale_[j];
    }
  });
  if (!norms.allFinite()) {
    materialise();
    refuse("the magnitudes in X are out of range; rescale them to between 1e-150 and 1e150");
  }
  unit_ = unit_for(norms.maxCoeff());
  for (const double norm : norms) weakest_ = norm > 0 ? std::min(weakest_, norm / unit_) : weakest_;

  const auto mean_of = [&](const MatDd& values) {
    if (reference_row_ < 0) return Dd();
    return values(reference_row_) +
           fractions.dot((values.col(0).array() - values(reference_row_)).cast<double>().matrix());
  };
  for (const Index j : free_) mean_[j] = mean_of(column(phi_, j));
  targets_.resize(n, design_.k());
  for (Index k = 0; k < design_.k(); ++k) {
    targets_.col(k) = stored_.size() > 0 ? column(phi_, m + k) : column(design_.y().value(), k);
    mean_[m + k] = mean_of(targets_.col(k));
  }
  if (!targets_.cast<double>().allFinite()) materialise();
  for (Index j = 0; j < prior_mean.rows(); ++j) {
    runtime_.poll();
    const MatDd values = column(phi_, j);
    for (Index k = 0; k < design_.k(); ++k) targets_.col(k) -= values * Dd(prior_mean(j, k));
  }
}

template <class T>
bool DualReduction::reduce() {
  const Index n = weights_.size();
  const StripReader reader = [&](Index first, const Columns& out) { read(first, out); };
  MatDd kernel = row_gram<T>(n, design_.m(), reader, runtime_).template cast<Dd>();
  const VecD norms = kernel.diagonal().cast<double>().cwiseSqrt();
  const VecD scale = norms.unaryExpr([](double norm) { return 1 / nearest_power(norm); });
  kernel = scale_rows(scale, scale_rows(scale, std::move(kernel)).transpose());
  Indices active;
  for (Index i = 0; i < n; ++i) {
    if (norms[i] > 0) active.push_back(i);
  }
  MatDd lower;
  if constexpr (kExtended<T>) {
    const PivotOrder longest_first{-scale.array().log2(), {}};
    PivotedCholesky factor = pivoted_cholesky(kernel.transpose(), {norms.cwiseProduct(scale), {}},
                                              longest_first, runtime_);
    lower = std::move(factor.lower);
    root_ = std::move(factor.root);
  } else {
    const std::optional<Ldlt> factor =
        Ldlt::factor(kernel(active, active).cast<double>(), runtime_);
    if (!factor) return false;
    const auto all = Eigen::seqN(0, std::ssize(active));
    lower.setZero(n, std::ssize(active))(active, all) = factor->lower().cast<Dd>();
    root_.setZero(n, std::ssize(active))(active, all) = factor->root(runtime_).cast<Dd>();
  }
  exact_ = kExtended<T>;
  largest_ = norms.maxCoeff();
  const MatD root = root_.cast<double>();
  inverse_norm_ = product(root.transpose(), root, runtime_).norm();
  if (root.cols() < std::ssize(active) && weakest_ < kLostColumn * largest_)
    inverse_norm_ = kInfinity;
  root_ = scale_rows(scale, std::move(root_));

  // One column of zeros stands in where there would be none.
  const Index r = root_.cols();
  columns_.setZero(n, std::max<Index>(r, 1) + std::ssize(free_));
  columns_.leftCols(r) = scale_rows(unit_ * scale.cwiseInverse(), std::move(lower));
  for (Index f = 0; f < std::ssize(free_); ++f)
    columns_.col(std::max<Index>(r, 1) + f) = column(phi_, free_[f]);
  return true;
}

template bool DualReduction::reduce<double>();
template bool DualReduction::reduce<Dd>();

Design DualReduction::design() const {
  const Source x(columns_, "X");
  return {x, Features(Basis(), x), Source(targets_, "y"), design_.weights()};
}

Penalty DualReduction::penalty() const {
  VecD diagonal = VecD::Ones(columns_.cols());
  diagonal.tail(std::ssize(free_)).setZero();
  return Penalty(std::move(diagonal));
}

double DualReduction::error(double lam) const {
  // A penalty bounds the inverse that matters, however singular the matrix is.
  const double longest = largest_ * unit_ * std::sqrt(weights_.maxCoeff()) / std::sqrt(lam);
  const double penalised = longest * longest * std::sqrt(static_cast<double>(weights_.size()));
  const double gain = lam > 0 ? std::min(inverse_norm_, penalised) : inverse_norm_;
  // Mapping back goes through the root of the plain inverse, whatever the penalty.
  const double mapping = exact_ ? 0.0 : std::sqrt(inverse_norm_);
  return std::min(1.0, 2 * (exact_ ? 8 * kExtendedNoise : kDoubleNoise) * (gain + mapping));
}

template <class T>
MatDd DualReduction::expand_in(const MatDd& reduced) const {
  const Index m = design_.m();
  require_memory(3 * cells(m, reduced.cols()), "a result of ", m, " x ", reduced.cols());
  const Mat<T> dual =
      product(Mat<T>(root_.cast<T>()), Mat<T>(reduced.topRows(root_.cols()).cast<T>()), runtime_);
  MatDd result(m, reduced.cols());
  const Index strips = divide_up(m, blocking::kDepth);
  runtime_.for_each(strips, runtime_.threads_for(strips, 4 * cells(dual.size(), m)),
                    [&](Index s, int) {
                      const Index first = s * blocking::kDepth;
                      Mat<T> part = product(strip<T>(first).transpose(), dual, runtime_);
                      for (Index j = 0; j < part.rows(); ++j) {
                        const double p = penalty_.diagonal()[first + j];
                        if (p != 1)
                          part.row(j) *= static_cast<T>(p > 0 ? Dd(1.0) / square_root(p) : Dd());
                      }
                      result.middleRows(first, part.rows()) = part.template cast<Dd>();
                    });
  result(free_, Eigen::seqN(0, reduced.cols())) = reduced.bottomRows(std::ssize(free_));
  return result;
}

MatDd DualReduction::expand(const MatDd& reduced) const {
  return exact_ ? expand_in<Dd>(reduced) : expand_in<double>(reduced);
}

}  // namespace gramfit::detail
