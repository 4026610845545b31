// Exact leave-one-out: a row's held-out residual is its residual over 1 − its leverage. With u the
// row in the spectrum's directions, q the loadings and f the filter factors, the fit is Σ uᵢqᵢfᵢ
// and the leverage is w/W + Σ uᵢ²fᵢ, so a block of rows takes three products for all λ together.
#include <map>
#include <memory>
#include <mutex>

#include "algebra/multiply.hpp"
#include "design/pass.hpp"
#include "gram/tolerances.hpp"
#include "runtime/refuse.hpp"
#include "tuning/filtered_fits.hpp"
#include "tuning/influential.hpp"
#include "tuning/leverage_table.hpp"
#include "tuning/validation.hpp"

namespace gramfit::detail {
namespace {

// 1 − leverage must stand this far above the leverage's noise to be taken by subtraction.
constexpr double kDigitsKept = 1e9;
constexpr double kLeastSlack = 1e-5;
// Doubtful rows are refitted if there are no more than two, or that takes no more operations than
// this.
constexpr double kMostRefitWork = 4e9;
constexpr double kMostFittedValues = 2e6;  // In the tables of a banded design's fitted values.

// What is kept from one set of λ to the next.
struct Memory {
  std::optional<Spectrum> extended;
  std::map<Index, Refit> refits;
};

// Whether rows must be multiplied in double-double: for their leverages, or for their residuals.
bool needs_extended_rows(const Spectrum& spectrum) {
  if (!spectrum.extended || spectrum.moments.error >= kUnitRoundoff) return false;
  const VecD signal = spectrum.loadings.colwise().norm();
  const double rounding = std::max(spectrum.noise, kUnitRoundoff);
  return spectrum.noise > kRoundingTolerance ||
         (spectrum.residual_df > 0 &&
          (rounding * signal.array() > kRssTolerance / 10 * spectrum.rss.array().sqrt()).any());
}

// How far a filter factor may move without changing the twelfth digit of a typical residual.
double filter_tolerance(const Spectrum& spectrum) {
  const VecD signal = spectrum.loadings.colwise().norm();
  return 1e-12 * (signal.array() > 0)
                     .select(spectrum.rss.array().sqrt() / signal.array(), 1.0)
                     .min(1.0)
                     .minCoeff();
}

class Scorer {
 public:
  Scorer(NormalEquations& equations, const Spectrum& spectrum, const std::vector<double>& lams,
         Memory& memory, Matrix* residuals)
      : problem_(equations.problem),
        design_(*equations.problem.rows),
        spectrum_(spectrum),
        runtime_(equations.runtime),
        lams_(lams),
        memory_(memory),
        residuals_(residuals),
        coordinates_(problem_, design_, spectrum.moments.mean, spectrum.moments.unit),
        filter_(spectrum.filter(lams)),
        r_(spectrum.rank()),
        count_(std::ssize(lams)),
        extended_(needs_extended_rows(spectrum)),
        least_slack_(extended_ ? kLeastSlack
                               : std::clamp(spectrum.noise * kDigitsKept, kLeastSlack, 0.5)),
        factors_(RowMajor::Ones(r_, count_ + 1)) {
    factors_.leftCols(count_) = filter_.factor;  // The last column is λ = 0.
    const Index k = design_.k();
    MatDd directions =
        scale_rows(spectrum.moments.unit.head(spectrum.m()), spectrum.precise_directions());
    if (!extended_ && LeverageTable::pays(design_, r_, count_) &&
        cells(design_.m() * k, count_ + kPad) < kMostFittedValues) {
      prepare_tables(directions);
      return;
    }
    if (extended_) {  // The least-squares fit rides along, and each λ then adds what it takes off.
      directions.conservativeResize(Eigen::NoChange, r_ + k);
      directions.rightCols(k) =
          product(spectrum.extended->root, spectrum.extended->loadings, runtime_);
    }
    multipliers_.push_back(multiplier(directions));
    packed_factors_.emplace(factors_);
    fits_.emplace(spectrum.loadings, extended_ ? MatD(-filter_.complement) : filter_.factor,
                  extended_ ? 0.0 : filter_tolerance(spectrum));
  }

  MatD errors() {
    const Index k = design_.k();
    const double cycles =
        multipliers_[0].cycles_per_row() + cells(table_ ? 32 : r_, count_ * (k + 1)) / 8;
    Pass pass(design_, design_.all(), cycles, runtime_,
              cells(count_, k + r_) + 2 * cells(blocking::kRows, r_ + count_));
    std::vector<Scratch> scratch(pass.threads());
    const VecD sums = pass.sum<double>(count_ * k + 1, [&](const Visit& at, double* out) {
      try {
        visit(at, scratch[at.worker], out);
      } catch (const NeedsExtended&) {
        if (design_.scan() == nullptr) throw;
        ++out[count_ * k];  // All parts of spread rows must learn of it.
      }
    });
    if (sums[count_ * k] > 0) throw NeedsExtended();
    MatD total = sums.head(count_ * k).reshaped(count_, k);
    const double work = cells(design_.m(), design_.m()) *
                        static_cast<double>(design_.all().count + 30 * design_.m());
    const bool refit =
        static_cast<double>(doubtful_.size()) <= std::max(2.0, kMostRefitWork / work);
    for (const auto& [row, residuals] : doubtful_) {
      const auto refitted = [&](Index i) {
        return memory_.refits.try_emplace(i, problem_, spectrum_, i, runtime_)
            .first->second.residuals(lams_);
      };
      add_row(row, refit ? refitted(row) : residuals, total.data());
    }
    return total;
  }

 private:
  struct alignas(kCacheLine) Scratch {
    BlockMultiplier::Scratch product;
    LeverageTable::Scratch table;
    Buffer<double> squares;
    Buffer<double> leverages;
    Buffer<double> room;
    FilteredFits::Scratch fits;
  };

  [[nodiscard]] BlockMultiplier multiplier(const MatDd& x) const {
    return {design_, coordinates_.weights(x), coordinates_.offset(x), extended_};
  }

  void prepare_tables(const MatDd& directions) {
    MatD with_offset(design_.m() + 1, r_);
    with_offset << coordinates_.weights(directions).cast<double>(),
        coordinates_.offset(directions).transpose().cast<double>();
    table_.emplace(design_, with_offset, factors_, runtime_);
    const MatD rounded = directions.cast<double>();
    for (Index k = 0; k < design_.k(); ++k) {
      const MatD filtered = spectrum_.loadings.col(k).asDiagonal() * filter_.factor;
      multipliers_.push_back(multiplier(product(rounded, filtered, runtime_).cast<Dd>()));
    }
  }

  Columns leverages_of(const Columns& u, Scratch& scratch) const {
    const Columns squares = lay_out(scratch.squares, u, r_, false);
    for (Index i = 0; i < r_; ++i)
      kernels().vectors.square(columns(u, i).hi, columns(squares, i).hi, u.rows);
    return packed_factors_->times(squares, scratch.leverages);
  }

  // Finishes centring the block's target k, and returns what each λ takes from it.
  Columns fitted_values(const Block& block, const Columns& u, Index k, Scratch& scratch) const {
    const Dd offset = coordinates_.target_offset(k);
    const Pair rest{offset.hi, offset.lo};
    const Pair one{1, 0};
    if (rest.hi != 0)
      kernels().vectors.subtract_combination(block.root_weights(), &rest, block.target(k));
    if (table_) return multipliers_[k](block, scratch.product);
    if (extended_)
      kernels().vectors.subtract_combination(columns(u, r_ + k), &one, block.target(k));
    return (*fits_)(u, k, scratch.fits);
  }

  void visit(const Visit& at, Scratch& scratch, double* sums) {
    Block& block = at.block;
    design_.pack(at.rows, coordinates_.standard(), extended_, block);
    const Columns u =
        table_ ? Columns{} : multipliers_[0](block, scratch.product, design_.ahead(at.next, block));
    const Columns leverages = table_ ? (*table_)(block, scratch.table) : leverages_of(u, scratch);

    // 1 less the intercept's part of the leverage. Infinity takes a row out of the sums below.
    double* room = scratch.room.reserve(block.z.rows);
    const double* root = block.root_weights().hi;
    const double* greatest = columns(leverages, count_).hi;
    const double* cancelled = table_ ? columns(leverages, count_ + 1).hi : greatest;
    const double per_weight = problem_.intercept ? 1 / spectrum_.moments.weight.hi : 0.0;
    for (Index i = 0; i < block.z.rows; ++i) {
      room[i] = 1 - root[i] * root[i] * per_weight;
      if (room[i] - greatest[i] >=
          std::max(least_slack_, kDigitsKept * kUnitRoundoff * cancelled[i]))
        continue;
      add_influential(at.rows[i], sums);
      room[i] = kInfinity;
    }
    for (Index k = 0; k < design_.k(); ++k) {
      const Columns fitted = fitted_values(block, u, k, scratch);
      const double* target = block.target(k).hi;
      for (Index l = 0; l < count_; ++l) {
        const double* fit = columns(fitted, l).hi;
        const double* leverage = columns(leverages, l).hi;
        sums[k * count_ + l] +=
            kernels().vectors.squared_ratios(target, fit, room, leverage, block.z.rows);
        for (Index i = 0; i < at.rows.count && residuals_ != nullptr; ++i) {
          if (room[i] < kInfinity && root[i] > 0)
            record(at.rows[i], k, l, (target[i] - fit[i]) / (room[i] - leverage[i]) / root[i]);
        }
      }
    }
  }

  void record(Index row, Index k, Index l, double residual) const {
    (*residuals_)(row, k* count_ + l) = residual * spectrum_.moments.unit[design_.m() + k];
  }

  void add_influential(Index row, double* sums) {
    InfluentialRow found =
        hold_out(problem_, spectrum_, coordinates_, filter_, row, least_slack_, runtime_);
    // A scan cannot come back to a row.
    if (!found.doubtful || design_.scan() != nullptr) return add_row(row, found.residuals, sums);
    const std::lock_guard lock(mutex_);
    doubtful_.emplace(row, std::move(found.residuals));
  }

  void add_row(Index row, const MatD& residuals, double* sums) const {
    if (residuals.size() == 0) {
      refuse("row ", design_.x().row_number(row),
             " alone decides an unpenalised parameter, so it cannot be left out; penalise that "
             "feature, add rows, or use cv='gcv'");
    }
    Eigen::Map<MatD>(sums, count_, design_.k()) += residuals.cwiseAbs2();
    if (residuals_ == nullptr) return;
    const double root = design_.weights() ? std::sqrt(design_.weights()->at(row, 0).hi) : 1.0;
    for (Index k = 0; k < residuals.cols(); ++k) {
      for (Index l = 0; l < count_; ++l) record(row, k, l, residuals(l, k) / root);
    }
  }

  const Problem& problem_;
  const Design& design_;
  const Spectrum& spectrum_;
  Runtime& runtime_;
  const std::vector<double>& lams_;
  Memory& memory_;
  Matrix* residuals_;
  RowCoordinates coordinates_;
  Spectrum::Filter filter_;
  Index r_;
  Index count_;
  bool extended_;
  double least_slack_;
  RowMajor factors_;
  // One onto the directions; or with a table, one onto each target's fitted values.
  std::vector<BlockMultiplier> multipliers_;
  std::optional<LeverageTable> table_;
  std::optional<PanelMatrix> packed_factors_;
  std::optional<FilteredFits> fits_;
  std::mutex mutex_;
  std::map<Index, MatD> doubtful_;
};

}  // namespace

Validator leave_one_out(NormalEquations& equations, Matrix* residuals) {
  return {spectrum_of(equations), [&equations, memory = std::make_shared<Memory>(), residuals](
                                      const Spectrum& first, const std::vector<double>& lams) {
            try {
              if (!memory->extended)
                return Scorer(equations, first, lams, *memory, residuals).errors();
            } catch (const NeedsExtended&) {
              memory->extended = spectrum_of(equations, Rung::extended);
            }
            const Spectrum& second = memory->extended.value();
            const VecD ratio = second.target_units().cwiseQuotient(first.target_units());
            return MatD(Scorer(equations, second, lams, *memory, residuals).errors() *
                        ratio.cwiseAbs2().asDiagonal());
          }};
}

}  // namespace gramfit::detail
