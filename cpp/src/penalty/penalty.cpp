#include "penalty/penalty.hpp"

#include "algebra/ldlt.hpp"
#include "penalty/penalty_root.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Only a fault this large, relative to the diagonal, counts as asymmetry or a negative eigenvalue.
constexpr double kFault = 1e-10;

// Read along whichever side is contiguous, since P is about to be found symmetric or refused.
SparseDd read_symmetric(const View& given) {
  const bool turned = std::abs(given.col_stride) < std::abs(given.row_stride);
  View view = given;
  if (turned) std::swap(view.row_stride, view.col_stride);
  const Source source(view, "penalty");
  const Index m = view.rows;
  std::vector<Entry> entries;
  VecD column(m);
  for (Index j = 0; j < m; ++j) {
    source.load({0, m}, j, nullptr, {column.data(), nullptr, m, m, 1});
    for (Index i = 0; i < m; ++i) {
      if (column[i] == 0) continue;
      if (!std::isfinite(column[i])) Source(given, "penalty").require_finite(turned ? j : i);
      entries.emplace_back(turned ? j : i, turned ? i : j, column[i]);
    }
  }
  const SparseDd p = sparse_of(m, m, entries);
  entries.clear();
  for_each_entry(p, [&](Index i, Index j, Dd value) {
    const double mirrored = p.coeff(j, i).hi;
    if (value.hi != mirrored && std::abs(value.hi - mirrored) > kFault *
                                                                    std::sqrt(p.coeff(i, i).hi) *
                                                                    std::sqrt(p.coeff(j, j).hi)) {
      refuse("penalty has ", value.hi, " at (", i, ", ", j, ") and ", mirrored, " at (", j, ", ", i,
             "); it must be symmetric");
    }
    entries.emplace_back(i, j, value.hi / 2);
    entries.emplace_back(j, i, value.hi / 2);
  });
  return sparse_of(m, m, entries);
}

// Whether a band matrix has an LDLᵀ with positive pivots. Column j holds the entries from (j, j)
// down.
bool band_is_positive(MatD band) {
  for (Index k = 0; k < band.cols(); ++k) {
    if (!(band(0, k) > 0)) return false;
    for (Index d = 1; d < std::min<Index>(band.rows(), band.cols() - k); ++d) {
      band.col(k + d).head(band.rows() - d) -=
          band(d, k) / band(0, k) * band.col(k).tail(band.rows() - d);
    }
  }
  return true;
}

// With its diagonal scaled to 1 and raised by the allowed fault, P must be positive definite.
bool is_semi_definite(const SparseDd& p, const VecD& diagonal, Runtime& runtime) {
  const Index m = p.rows();
  Index width = 0;
  for_each_entry(p, [&](Index i, Index j, Dd) { width = std::max(width, i - j); });
  const bool narrow = 4 * width < m;
  MatD lower = MatD::Zero(narrow ? width + 1 : m, m);
  const VecD root = diagonal.cwiseSqrt();
  for (Index j = 0; j < m; ++j) lower(narrow ? 0 : j, j) = 1 + kFault;
  for_each_entry(p, [&](Index i, Index j, Dd value) {
    if (i > j) lower(narrow ? i - j : i, j) = value.hi / root[i] / root[j];
  });
  return narrow ? band_is_positive(std::move(lower))
                : Ldlt::factor(std::move(lower), runtime).has_value();
}

VecD read_bounds(const std::vector<double>& given, const char* side, double none, Index m) {
  if (given.size() > 1 && std::ssize(given) != m) {
    refuse("bounds has ", given.size(), " ", side, " limits for ", m,
           " features; give one, or one for each");
  }
  VecD limits = VecD::Constant(m, given.empty() ? none : given[0]);
  if (given.size() > 1) limits = map(given);
  for (Index j = 0; j < m; ++j) {
    if (std::isnan(limits[j]) || limits[j] == -none) {
      refuse("bounds has ", limits[j], " as the ", side, " limit of feature ", j,
             "; give a finite number, or ", none, " for no limit");
    }
  }
  return limits;
}

}  // namespace

Penalty::Penalty(const Options& options, const Features& features, Runtime& runtime)
    : diagonal_(VecD::Ones(features.count())) {
  const Index m = features.count();
  const std::optional<View>& given = options.penalty;
  set_bounds(options.bounds);
  if (!given) return;
  if (given->rows != m || (given->cols != 1 && given->cols != m)) {
    refuse("penalty has shape (", given->rows, ", ", given->cols, ") for ", m, " features; give ",
           m, " values or a ", m, " x ", m, " matrix");
  }
  if (given->cols == 1) {
    diagonal_ = Source(*given, "penalty").read_all();
  } else {
    SparseDd matrix = read_symmetric(*given);
    restore_multiples(matrix);
    set_matrix(matrix);
  }
  for (Index j = 0; j < m; ++j) {
    if (diagonal_[j] < 0)
      refuse("penalty has ", diagonal_[j], " for feature ", j,
             "; it must be positive semi-definite");
  }
  if (!is_diagonal() && !is_semi_definite(matrix_, diagonal_, runtime)) {
    refuse(
        "penalty is indefinite: it has a negative eigenvalue; give a positive semi-definite matrix "
        "in float64, such as D.T @ D");
  }
}

Penalty Penalty::none(const Bounds& bounds, Index m) {
  Penalty penalty(VecD::Zero(m));
  penalty.absent = true;
  penalty.set_bounds(bounds);
  return penalty;
}

void Penalty::set_bounds(const Bounds& bounds) {
  if (bounds.empty()) return;
  lower = read_bounds(bounds.lower, "lower", -kInfinity, diagonal_.size());
  upper = read_bounds(bounds.upper, "upper", kInfinity, diagonal_.size());
  for (Index j = 0; j < lower.size(); ++j) {
    if (lower[j] > upper[j]) {
      refuse("bounds cross for feature ", j, ": the lower limit ", lower[j],
             " is above the upper limit ", upper[j], "; give (lower, upper)");
    }
  }
}

void Penalty::set_matrix(const SparseDd& matrix) {
  diagonal_.setZero(matrix.rows());
  bool diagonal = true;
  for_each_entry(matrix, [&](Index i, Index j, Dd value) {
    if (i == j) diagonal_[j] = value.hi;
    diagonal = diagonal && (i == j || value.hi == 0);
  });
  if (!diagonal) matrix_ = matrix;
}

Penalty Penalty::in_coordinates(const SparseDd& to_raw) const {
  Penalty result{VecD()};
  const SparseDd own = is_diagonal() ? sparse_diagonal(diagonal_.cast<Dd>()) : matrix();
  result.raw_matrix_ = to_raw_.empty() ? SharedSparse(own) : raw_matrix_;
  result.to_raw_ = to_raw_.empty() ? to_raw : times(to_raw_, to_raw);
  result.set_matrix(times(SparseDd(to_raw.transpose()), times(own, to_raw)));
  return result;
}

Penalty Penalty::standardized(const VecD& scales) const {
  Penalty result = is_diagonal() ? Penalty(diagonal_.cwiseProduct(scales.cwiseAbs2()))
                                 : in_coordinates(sparse_diagonal(scales.cast<Dd>()));
  result.l1_ratio = l1_ratio;
  result.lower = lower;
  result.upper = upper;
  return result;
}

const MatDd& Penalty::root(Runtime& runtime) const {
  if (root_) return *root_;
  if (is_diagonal())
    return root_.emplace(penalty_root(sparse_diagonal(diagonal_.cast<Dd>()), runtime));
  if (to_raw_.empty()) return root_.emplace(penalty_root(matrix_, runtime));
  return root_.emplace(
      transposed_times(to_raw_, penalty_root(raw_matrix_, runtime).transpose()).transpose());
}

}  // namespace gramfit::detail
