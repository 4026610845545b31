#include "fixed_effects/absorbed.hpp"

#include "algebra/multiply.hpp"
#include "design/pass.hpp"
#include "gram/accumulate.hpp"
#include "gram/chosen_products.hpp"

namespace gramfit::detail {
namespace {

// Where the effects take all but this part of a column, they are refined at once.
constexpr double kLittleLeft = 1e-2;
// A step in double cannot show that less than this part is left.
constexpr double kLeastRemainder = 1e-7;
// Refinement ends with a step below these parts of what is left of a column, or of all of it.
constexpr double kLastStep = 1e-20;
constexpr double kLastStepOfAll = 1e-29;
constexpr int kMostRounds = 6;
// The effects that are gathered at a time, which stay in the first cache.
constexpr Index kGatheredValues = 1024;
// Squares about a provisional mean may be this many times the centred ones.
constexpr double kMostOffset = 1e3;

VecD inverse_or_zero(const VecD& values) {
  return (values.array() > 0).select(values.cwiseInverse(), 0.0);
}

}  // namespace

Absorbed::Absorbed(const Design& design, const Factors& factors, double slack, Runtime& runtime)
    : factors_(factors),
      runtime_(runtime),
      rest_(design.transformed(*this)),
      key_weights_(design.key_weights(runtime)) {
  shift_ = provisional_mean(rest_, rest_.all());
  const Index width = design.m() + design.k();
  for (std::size_t f = 0; f < tables(); ++f)
    require_memory(4 * cells(codes(f).count(), width + 1), "the effects of ", codes(f).count(),
                   " levels");
  VecD squares;
  std::vector<RowMajor> sums = sum_levels(squares);
  summary_.spread = squares.cwiseSqrt();
  if (!squares.allFinite()) {
    const ColumnNorms exact = column_norms(rest_, runtime);
    shift_ = exact.moments.mean.cast<double>();
    sums = sum_levels(squares);
    summary_.spread = exact.norms.cwiseProduct(exact.moments.unit);
  }
  const VecD& largest =
      *std::ranges::max_element(std::span(level_weights_).first(factors.codes.size()), {},
                                [](const VecD& each) { return each.size(); });
  total_weight_ = largest.sum();
  summary_.df = factors.df;
  summary_.log_det = largest.array().log().sum() - std::log(total_weight_);

  equations_.emplace(factors, key_weights_, level_weights_, runtime);
  const VecD explained =
      add_step(sums, slack * summary_.spread).cwiseProduct(inverse_or_zero(summary_.spread));
  const VecD left = (1 - explained.array().square()).max(kLeastRemainder * kLeastRemainder).sqrt();
  remaining_ = left.cwiseProduct(summary_.spread);
  summary_.error += 4 * kUnitRoundoff * summary_.spread;
  if (left.minCoeff() < kLittleLeft) refine();
}

// For each factor, the weighted sums of the centred columns. `squares` gets those columns' sums of
// squares, or NaN where double does not give them.
std::vector<RowMajor> Absorbed::sum_levels(VecD& squares) {
  const Index width = shift_.size();
  std::vector<RowMajor> sums;
  sums.reserve(tables());
  for (std::size_t f = 0; f < tables(); ++f)
    sums.emplace_back(RowMajor::Zero(codes(f).count(), width + 1));
  const Standardisation standard{shift_, {}};
  std::vector<std::int32_t> listed;
  std::vector<double> inputs;
  Pass pass = Pass::scattering(rest_, width + 1, runtime_);
  for (RowMajor& each : sums) pass.gathers(summed(each));
  const VecD about_shift = pass.scatter(
      width,
      [&](const Visit& at, double* totals, double* out) {
        rest_.pack(at.rows, standard, false, at.block);
        for (Index j = 0; j < width; ++j)
          totals[j] += dot<double>(columns(at.block.z, j), columns(at.block.z, j));
        kernels().levels.to_rows(at.block.z, at.block.root_weights().hi, at.rows.count, out,
                                 width + 1);
      },
      [&](Rows rows, const double* values) {
        for (std::size_t f = 0; f < sums.size(); ++f)
          kernels().levels.add_by_code(
              rest_.of_keys(codes(f).of_row.data(), rows, listed), rows.count, values,
              slope(f) != nullptr ? rest_.of_keys(slope(f)->high.data(), rows, inputs) : nullptr,
              sums[f].data(), width + 1);
      });
  const VecD totals = sums[0].colwise().sum();
  const VecD mean = totals.head(width) / totals[width];
  squares = about_shift - totals.head(width).cwiseProduct(mean);
  for (Index j = 0; j < width; ++j) {
    const bool zero = about_shift[j] == 0 && sums[0].col(j).isZero(0) && totals[width] > 0;
    if (!zero && !(squares[j] > 1e-200 && kMostOffset * squares[j] > about_shift[j]))
      squares[j] = kNaN;
  }
  level_weights_.clear();
  for (RowMajor& each : sums) {
    level_weights_.emplace_back(each.col(width));
    each = RowMajor(each.leftCols(width) - level_weights_.back() * mean.transpose());
  }
  return sums;
}

// The same for what the effects so far leave, in double-double until the sums are centred.
std::vector<RowMajor> Absorbed::sum_levels_exactly(VecD& remaining) {
  const Index width = shift_.size();
  std::vector<MatDd> sums;
  sums.reserve(tables());
  for (std::size_t f = 0; f < tables(); ++f)
    sums.emplace_back(MatDd::Zero(width + 1, codes(f).count()));
  const Standardisation standard{shift_, {}};
  const VecD units = summary_.spread.unaryExpr(&nearest_power);
  Pass pass = Pass::scattering(rest_, 2 * (width + 1), runtime_);
  for (MatDd& each : sums) pass.gathers(summed(each));
  const VecD squares = pass.scatter(
      width,
      [&](const Visit& at, double* totals, double* out) {
        rest_.pack(at.rows, standard, true, at.block);
        Eigen::Map<MatDd> values(reinterpret_cast<Dd*>(out), width + 1, at.rows.count);
        const Columns root = at.block.root_weights();
        for (Index j = 0; j <= width; ++j) {
          const Columns z = columns(at.block.z, j);
          for (Index i = 0; i < at.rows.count; ++i)
            values(j, i) = Dd(z.hi[i], z.lo[i]) * Dd(root.hi[i], root.lo[i]);
          if (j < width) totals[j] += (values_of(z) / units[j]).squaredNorm();
        }
      },
      [&](Rows rows, const double* out) {
        const Eigen::Map<const MatDd> values(reinterpret_cast<const Dd*>(out), width + 1,
                                             rows.count);
        for (std::size_t f = 0; f < sums.size(); ++f) {
          for (Index i = 0; i < rows.count; ++i) {
            const Index key = rest_.key_row(rows[i]);
            const std::int32_t code = codes(f).of_row[key];
            if (code >= 0 && slope(f) == nullptr) sums[f].col(code) += values.col(i);
            if (code >= 0 && slope(f) != nullptr)
              sums[f].col(code) += values.col(i) * input(f, key);
          }
        }
      });
  exact_weights_ = sums[0].row(width).transpose();
  VecDd mean = VecDd::Zero(width + 1);
  for (Index level = 0; level < sums[0].cols(); ++level) mean += sums[0].col(level);
  const Dd weight = mean[width];
  for (Dd& each : mean) each = each / weight;
  const VecD offsets = mean.head(width).cast<double>().cwiseQuotient(units) * std::sqrt(weight.hi);
  remaining = (squares - offsets.cwiseAbs2()).cwiseMax(0.0).cwiseSqrt().cwiseProduct(units);
  std::vector<RowMajor> centred;
  for (const MatDd& each : sums) {
    RowMajor& out = centred.emplace_back(each.cols(), width);
    for (Index level = 0; level < each.cols(); ++level) {
      for (Index j = 0; j < width; ++j)
        out(level, j) = (each(j, level) - mean[j] * each(width, level)).hi;
    }
  }
  return centred;
}

// Solves for the effects of these sums to a precision in proportion to `norms`, adds them to those
// so far, and returns the norms of what they explain.
VecD Absorbed::add_step(const std::vector<RowMajor>& sums, const VecD& norms) {
  std::vector<RowMajor> steps = sums;
  summary_.error = equations_->solve(steps, norms) * norms;
  const auto inverse = VecD(inverse_or_zero(norms));
  VecD explained = VecD::Zero(norms.size());
  for (std::size_t f = 0; f < steps.size(); ++f) {
    explained += (steps[f] * inverse.asDiagonal())
                     .cwiseProduct(sums[f] * inverse.asDiagonal())
                     .colwise()
                     .sum();
    const VecD shares = level_weights_[f] / level_weights_[0].sum();
    const VecD mean = (shares.asDiagonal() * steps[f]).colwise().sum();
    steps[slope(f) != nullptr ? 0 : f].rowwise() -= mean.transpose();
  }
  for (std::size_t f = 0; f < steps.size(); ++f) {
    for (Index at = 0; refined() && at < steps[f].size(); ++at) {
      const Dd sum = Dd(high_[f](at), low_[f](at)) + steps[f](at);
      high_[f](at) = sum.hi;
      low_[f](at) = sum.lo;
    }
  }
  if (!refined()) high_ = std::move(steps);
  return explained.cwiseAbs().cwiseSqrt().cwiseProduct(norms);
}

// Each step is the error of the effects before it, and so bounds that of those after it.
void Absorbed::refine() {
  if (refined()) return;
  for (const RowMajor& each : high_) low_.emplace_back(RowMajor::Zero(each.rows(), each.cols()));
  if (!factors_.slopes.empty() && factors_.has_leverages()) sum_level_grams();
  const VecD sizes =
      summary_.spread.binaryExpr(shift_ * std::sqrt(level_weights_[0].sum()), &hypotenuse);
  for (int round = 0; round < kMostRounds; ++round) {
    const std::vector<RowMajor> sums = sum_levels_exactly(remaining_);
    const VecD goal = (kLastStep * remaining_).cwiseMax(kLastStepOfAll * sizes);
    VecD norms = goal / kEffectTolerance / 4;
    for (std::size_t f = 0; f < sums.size(); ++f) {
      const VecD per_weight =
          inverse_or_zero(slope(f) != nullptr ? slope(f)->squares : level_weights_[f]).cwiseSqrt();
      for (Index j = 0; j < norms.size(); ++j)
        norms[j] = std::max(norms[j], safe_norm(sums[f].col(j).cwiseProduct(per_weight)));
    }
    const VecD step = add_step(sums, norms);
    summary_.error = summary_.error.cwiseMax(step).cwiseMax(kLastStepOfAll * sizes);
    if ((step.array() <= goal.array()).all()) return;
  }
}

void Absorbed::apply(Rows rows, const Indices& own, const double* scale, const Columns& z) const {
  if (high_.empty()) return;
  if (z.lo != nullptr) return apply_exactly(rows, own, scale, z);
  // The effects of a few rows are added up row by row, as they lie, and then turned into columns.
  const Index width = shift_.size();
  const Index most = std::clamp(kGatheredValues / width / kPad * kPad, kPad, blocking::kRows);
  std::array<double, 2 * kGatheredValues> room;
  VecD spare(most * width > kGatheredValues ? 2 * most * width : 0);
  double* sums = spare.size() > 0 ? spare.data() : room.data();
  double* turned = sums + most * width;
  std::array<std::int32_t, blocking::kRows> listed;
  std::array<double, blocking::kRows> inputs;
  for (Index first = 0; first < rows.count; first += most) {
    const Rows part = rows.slice(first, most);
    std::fill_n(sums, part.count * width, 0.0);
    for (std::size_t f = 0; f < high_.size(); ++f) {
      kernels().levels.gather(
          rest_.of_keys(codes(f).of_row.data(), part, listed.data()), part.count, high_[f].data(),
          slope(f) != nullptr ? rest_.of_keys(slope(f)->high.data(), part, inputs.data()) : nullptr,
          sums, width);
    }
    kernels().pack.to_columns(strided(Eigen::Map<const RowMajor>(sums, part.count, width)), nullptr,
                              turned, most);
    const Eigen::Map<const VecD> root(columns(z, z.cols - 1).hi + first, part.count);
    for (Index j = 0; j < std::ssize(own); ++j) {
      Eigen::Map<VecD>(columns(z, j).hi + first, part.count) -=
          root.cwiseProduct(Eigen::Map<const VecD>(turned + own[j] * most, part.count) *
                            (scale != nullptr ? scale[j] : 1.0));
    }
  }
}

void Absorbed::apply_exactly(Rows rows, const Indices& own, const double* scale,
                             const Columns& z) const {
  const Columns root = columns(z, z.cols - 1);
  for (std::size_t f = 0; f < high_.size(); ++f) {
    for (Index j = 0; j < std::ssize(own); ++j) {
      const Columns values = columns(z, j);
      for (Index i = 0; i < rows.count; ++i) {
        // A row with no code has weight 0, so any level will do for it.
        const Index key = rest_.key_row(rows[i]);
        const Index level = std::max(0, codes(f).of_row[key]);
        Dd effect(high_[f](level, own[j]), refined() ? low_[f](level, own[j]) : 0.0);
        if (slope(f) != nullptr) effect *= input(f, key);
        const Dd rest =
            Dd(values.hi[i], values.lo[i]) -
            Dd(root.hi[i], root.lo[i]) * scaled(effect, scale != nullptr ? scale[j] : 1.0);
        values.hi[i] = rest.hi;
        values.lo[i] = rest.lo;
      }
    }
  }
}

double Absorbed::relative_error() const {
  const auto left = remaining_.array();
  const auto error = summary_.error.array();
  return (left > 4 * error || (left > 0 && error > kUnitRoundoff * summary_.spread.array()))
      .select(error / left, 0.0)
      .maxCoeff();
}

double Absorbed::row_error() const {
  const VecD error = summary_.error.cwiseProduct(inverse_or_zero(summary_.spread));
  return std::min(error.maxCoeff(), relative_error()) * equations_->unevenness();
}

void Absorbed::sum_level_grams() {
  const Index size = std::ssize(factors_.slopes) + 1;
  const std::vector<std::int32_t>& levels = factors_.codes[0].of_row;
  require_memory(2 * cells(size * size, factors_.codes[0].count()), "the leverages of slopes");
  level_grams_ = MatDd::Zero(size * size, factors_.codes[0].count());
  for (Index row = 0; row < std::ssize(levels); ++row) {
    if (row % blocking::kRows == 0) runtime_.poll();
    if (levels[row] < 0) continue;
    Dd weight(1.0);
    if (key_weights_) key_weights_->load({row, 1}, 0, nullptr, {&weight.hi, &weight.lo, 0, 1, 1});
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i < size; ++i)
        level_grams_(j * size + i, levels[row]) += weight * regressor(i, row) * regressor(j, row);
    }
  }
}

// A level's regressors v are orthogonal to within a rounding. So with a = v over their squares,
// 2·aᵀv − aᵀGa misses vᵀG⁻¹v only by the square of that.
Dd Absorbed::leverage_per_weight(Index row) const {
  row = rest_.key_row(row);
  if (!factors_.has_leverages()) {
    double sum = (1 - static_cast<double>(factors_.codes.size())) / total_weight_;
    for (std::size_t f = 0; f < tables(); ++f) {
      const VecD& squares = slope(f) != nullptr ? slope(f)->squares : level_weights_[f];
      if (const double own = squares[std::max(0, codes(f).of_row[row])]; own > 0)
        sum += std::pow(input(f, row).hi, 2) / own;
    }
    return sum;
  }
  const Index level = std::max(0, factors_.codes[0].of_row[row]);
  const Index size = std::ssize(factors_.slopes) + 1;
  if (size == 1 && refined()) return Dd(1.0) / exact_weights_[level];
  const auto share = [&](Index j) {
    const double squares = (j == 0 ? level_weights_[0] : factors_.slopes[j - 1]->squares)[level];
    return squares > 0 ? regressor(j, row).hi / squares : 0.0;
  };
  Dd sum;
  for (Index j = 0; j < size; ++j) {
    sum += regressor(j, row) * (refined() ? 2 * share(j) : share(j));
    for (Index i = 0; i < size && refined(); ++i)
      sum -= level_grams_(j * size + i, level) * share(i) * share(j);
  }
  return sum;
}

void Absorbed::add_effects(const MatDd& coef, const Indices& targets, Fit& fit) const {
  const Index m = coef.rows();
  const auto left = [&]<class T>(const Mat<T>& table, const Mat<T>& slopes) {
    Mat<T> effects = -product(table.leftCols(m), slopes, runtime_);
    for (Index t = 0; t < effects.cols(); ++t) {
      if (targets[t] >= 0) effects.col(t) += table.col(m + targets[t]);
    }
    return effects;
  };
  std::vector<AbsorbedFactor> all(high_.size());
  for (std::size_t f = 0; f < all.size(); ++f) {
    if (!refined()) {
      all[f].effects = to_matrix(left(MatD(high_[f]), MatD(coef.cast<double>())));
      continue;
    }
    const MatDd effects = left(from_parts(high_[f], low_[f]), coef);
    all[f].effects = to_matrix(effects.cast<double>());
    all[f].effects_low = to_matrix(low_parts(effects));
  }
  factors_.complete(std::move(all), fit);
}

}  // namespace gramfit::detail
