#include "estimators/many_call.hpp"

#include <algorithm>
#include <map>

#include "algebra/pivoted_cholesky.hpp"
#include "estimators/model.hpp"
#include "gram/accumulate.hpp"
#include "runtime/random.hpp"
#include "solvers/solve.hpp"

namespace gramfit::detail {
namespace {

// Running sums of a short run measure under 6u. They then join sums that are in double-double.
constexpr double kRunNoise = 8 * kUnitRoundoff;
constexpr Index kSensitivitySample = 128;

// The targets, gathered by the rows in which they have gaps. Those are told by a random sum over
// them.
std::vector<Indices> targets_by_gaps(const Source& y, Runtime& runtime) {
  std::vector<std::uint64_t> hashes(y.cols());
  const RandomStream stream(0);
  Buffer<double> storage;
  for (Index first = 0; first < y.rows(); first += blocking::kRows) {
    runtime.poll();
    const Rows rows = Rows{0, y.rows()}.slice(first, blocking::kRows);
    for (Index col = 0; col < y.cols(); col += blocking::kSharingTargets) {
      const Columns part = lay_out(storage, padded_columns(rows.count),
                                   std::min(blocking::kSharingTargets, y.cols() - col), false);
      y.load(rows, col, nullptr, part);
      for (Index j = 0; j < part.cols; ++j) {
        for (Index i = 0; i < rows.count; ++i) {
          if (std::isnan(part.hi[j * part.stride + i]))
            hashes[col + j] += static_cast<std::uint64_t>(0x1p53 * stream.uniform(first + i));
        }
      }
    }
  }
  std::map<std::uint64_t, Indices> alike;
  for (Index t = 0; t < y.cols(); ++t) alike[hashes[t]].push_back(t);
  std::vector<Indices> result;
  result.reserve(alike.size());
  for (auto& [hash, targets] : alike) result.push_back(std::move(targets));
  return result;
}

}  // namespace

ManyCall::ManyCall(Choices estimator, const Data& x, const Data& y, const std::vector<Source>& keys,
                   const EachFit& each, const Options& options, Runtime& runtime, ManyFits& fits)
    : each_(each), options_(options), runtime_(runtime), fits_(fits), k_(Source(y, "y").cols()) {
  require_not_negative({&each.lam, 1}, "lam");
  require_allowed(estimator | choices_of(options) |
                  (each.standard_errors ? kStandardErrors : kNoChoice) |
                  (each.lam > 0 ? kPositiveLam : kNoChoice));

  // The basis learns from the rows that any target may have.
  const ModelFrame frame(x, &y, options.basis, options, runtime,
                         {k_ == 1 ? Indices{0} : Indices(), keys});
  frame.require_rows();
  const Design design = frame.design(runtime);
  const Features& features = design.features();
  if (features.penalties() > 0) require_allowed(estimator | kOwnPenalty, features.penalised_term());
  m_ = design.m();
  intercept_ = wants_intercept(options, features);
  has_origins_ = std::ranges::any_of(features.origin_powers(), [](int power) { return power > 1; });
  fits.predictor.layout = features.layout();
  fits.predictor.has_intercept = intercept_;
  fits.predictor.drops_missing = options.missing == Missing::drop;
  fits.predictor.threads = options.threads;

  const bool apart = fits.predictor.drops_missing && k_ > 1;
  for (const Indices& alike :
       apart ? targets_by_gaps(*design.y(), runtime) : std::vector<Indices>(1, first_indices(k_))) {
    const Design whole =
        apart ? frame.watching({Indices{alike[0]}, keys}, runtime).design(features) : design;
    const Design dense = whole.densified();
    for (Index first = 0; first < std::ssize(alike); first += blocking::kSharingTargets) {
      const Indices targets(
          alike.begin() + first,
          alike.begin() + std::min(first + blocking::kSharingTargets, std::ssize(alike)));
      sets_.push_back({targets, dense.with_targets(targets), whole, SmallLayout(0, 0, false)});
    }
  }
  try {
    study_columns(design.without_targets());
  } catch (const std::invalid_argument&) {
    require_valid();
    throw;
  }
}

// A column's sensitivity is in proportion to its size, so a sample of all the rows serves every
// fit.
void ManyCall::study_columns(const Design& design) {
  const Problem problem = Sample(design, nullptr, intercept_, Precision::standard, runtime_)
                              .pose(design.features(), Penalty::none({}, m_));
  nullity_ = problem.implied_null.cols();
  sensitivity_.setOnes(m_);
  const Indices sample = sample_rows(design.all(), kSensitivitySample);
  Runtime quiet(1);
  Sums<double> sums = accumulate<double>(design, {0, std::ssize(sample), sample.data()}, quiet);
  if (sums.count == 0) return;
  problem.prepare(sums);
  for (Index j = 0; j < m_; ++j)
    sensitivity_[j] = sums.size(j) > 0 ? sums.sensitivity[j] / sums.size(j) : 1.0;
}

// Which bad value a thread meets first is a matter of timing, so the first row with one is sought.
void ManyCall::require_valid() const {
  const Rows all = sets_[0].design.all();
  for (Index first = 0; first < all.count; first += blocking::kRows) {
    runtime_.poll();
    const Rows rows = all.slice(first, blocking::kRows);
    for (const TargetSet& set : sets_) {
      Block block;
      set.design.pack_valid(rows, false, block);
    }
  }
}

double ManyCall::fewest_rows(const LevelPattern& pattern) const {
  const Index count = m_ - pattern.normals.cols() + (intercept_ ? 1 : 0);
  return static_cast<double>(
      std::max({Index{1}, min_rows_.value_or(count), each_.lam == 0 ? count : 0}));
}

void ManyCall::note(const Shortfall& shortfall, Index row, Index target) {
  const std::lock_guard lock(mutex_);
  if (std::isnan(fits_.rss(row, target))) {
    ++fits_.n_dependent;
    return;
  }
  Report& report = fits_.report;
  report.error = std::max(report.error, shortfall.error);
  report.rss_error = std::max(report.rss_error, shortfall.derived_error);
  report.derived_error = std::max(report.derived_error, shortfall.prediction_error);
}

void ManyCall::mark_lacking_levels(const LevelPattern& pattern, Index row, const Indices& targets) {
  for (const Index t : targets) {
    const auto set = [&](Index j, double coef) {
      fits_.coef(row, j * k_ + t) = coef;
      if (each_.standard_errors) fits_.standard_error(row, j * k_ + t) = kNaN;
    };
    if (std::isnan(fits_.rss(row, t))) continue;
    for (const Index j : pattern.absent) set(j, kNaN);
    for (const Index j : pattern.references) {
      set(j, 0);
      const std::lock_guard lock(mutex_);
      fits_.references.push_back((row * k_ + t) * m_ + j);
    }
  }
}

void ManyCall::run(Index fits, bool blank, bool alone, std::optional<Index> min_rows, Index tasks,
                   Index rows, const std::function<void(const TargetSet&, Index)>& work) {
  min_rows_ = min_rows;
  require_memory(cells(fits, k_ * (m_ + 5)) * (each_.standard_errors ? 2 : 1), "the results of ",
                 fits, " fits of ", k_, " targets");
  for (TargetSet& set : sets_) {
    if (!alone) set.layout = SmallLayout(m_, std::ssize(set.targets), intercept_);
  }
  const double start = blank || alone ? kNaN : 0.0;
  fits_.coef = Matrix(fits, m_ * k_, start);
  for (Matrix* each : {&fits_.intercept, &fits_.rss, &fits_.r2}) *each = Matrix(fits, k_, start);
  for (Matrix* each : {&fits_.count, &fits_.intercept_low}) *each = Matrix(fits, k_);
  if (has_origins_) {
    fits_.origins = Matrix(fits * k_, sets_[0].design.features().input_count());
    fits_.about_origin = Matrix(fits * k_, m_ + 2);
  }
  if (each_.standard_errors) {
    fits_.standard_error = Matrix(fits, m_ * k_, start);
    fits_.intercept_standard_error = Matrix(fits, k_, start);
  }
  Report& report = fits_.report;
  report.precision = precision() == Precision::extended ? "extended" : "double";
  const Index sets = std::ssize(sets_);
  const double cycles = cells(rows * sets, 4 * (alone ? m_ * m_ : sets_[0].layout.entries()));
  const int threads =
      sets_[0].design.features().thread_safe() ? runtime_.threads_for(tasks * sets, cycles) : 1;
  try {
    const Runtime::Stage stage(runtime_, tasks * sets);
    runtime_.for_each(tasks * sets, threads, [&](Index task, int) {
      work(sets_[task / tasks], task % tasks);
      runtime_.advance(1);
    });
  } catch (const std::invalid_argument&) {
    require_valid();
    throw;
  }
  std::ranges::sort(fits_.references);
  report.rank = m_ - nullity_;
  report.isa = kernels().name;
  report.threads = runtime_.threads_used();
  runtime_.finish();
}

SmallBatch::SmallBatch(ManyCall& call, const TargetSet& set, Index capacity, bool extended)
    : sums(lay_out(storage_, padded_columns(capacity), set.layout.entries(), extended)),
      count(VecD::Zero(sums.rows)),
      scale(VecD::Ones(sums.rows)),
      places(sums.rows),
      call_(call),
      set_(set),
      shift_(MatD::Zero(sums.stride, set.layout.columns())),
      excess_(shift_),
      shortfalls_(capacity * set.targets.size()),
      patterns_(set.design.features(), call.intercept_, call.each_.lam > 0) {
  if (!patterns_.vary()) common_ = &patterns_.whole();
  std::fill_n(sums.hi, sums.stride * sums.cols * (extended ? 2 : 1), 0.0);
  scratch_.reserve(set.layout.scratch());
}

void SmallBatch::set_shift(const SmallSums& about, Index first, Index length) {
  for (Index j = 0; j < shift_.cols(); ++j) {
    std::fill_n(&shift_(first, j), length, about.shift[j]);
    std::fill_n(&excess_(first, j), length, about.excess[j]);
  }
}

bool SmallBatch::overflowed(Index fit) const {
  double zero = 0;
  for (Index j = 0; j < set_.layout.columns(); ++j)
    zero += 0 * sums.hi[set_.layout.square(j) * sums.stride + fit];
  return zero != 0;
}

Index SmallBatch::solve_lanes(const Lanes& systems, const LevelPattern& pattern,
                              Shortfall* shortfalls) {
  ManyFits& out = call_.fits_;
  const auto [lam, errors] = call_.each_;
  return kernels().small.solve(
      set_.layout.shape(),
      {systems.fits, systems.sums, systems.shift, systems.excess, systems.count, systems.scale,
       systems.places, call_.sensitivity_.data(), pattern.directions.data(), pattern.normals.data(),
       pattern.normals.cols(), call_.intercept_, lam, call_.fewest_rows(pattern),
       sums.lo != nullptr ? kExtendedNoise : kRunNoise, kCoefTolerance, kRssTolerance, kNearZero},
      {call_.k_, set_.targets.data(), out.coef.data(), out.intercept.data(),
       out.intercept_low.data(), out.count.data(), out.rss.data(), out.r2.data(),
       errors ? out.standard_error.data() : nullptr,
       errors ? out.intercept_standard_error.data() : nullptr},
      scratch_.data(), shortfalls);
}

void SmallBatch::find_patterns(Index fits) {
  const SmallLayout& layout = set_.layout;
  patterns_.forget();
  pattern_of_.resize(fits);
  VecD mean(call_.m_);
  for (Index i = 0; i < fits; ++i) {
    const auto entry = [&](Index e) { return sums.hi[e * sums.stride + i]; };
    const double weight = entry(layout.weight());
    for (Index j = 0; j < mean.size(); ++j)
      mean[j] = shift_(i, j) + (weight > 0 ? entry(layout.sum(j)) / weight : 0.0);
    pattern_of_[i] = &patterns_.of(mean, [&](Index j) {
      const double of_shift = shift_(i, j) * shift_(i, j) * weight;
      return entry(layout.square(j)) + 2 * shift_(i, j) * entry(layout.sum(j)) + of_shift <=
             kRunNoise * of_shift;
    });
  }
}

// The fits that share a pattern are gathered into lanes of their own.
void SmallBatch::solve_by_pattern(Index fits) {
  find_patterns(fits);
  fell_short_ = 0;
  const Index entries = sums.cols * (sums.lo != nullptr ? 2 : 1);
  const Eigen::Map<const MatD> table(sums.hi, sums.stride, entries);
  for (Indices waiting = first_indices(fits); !waiting.empty();) {
    const LevelPattern* pattern = pattern_of_[waiting[0]];
    Indices own;
    const auto shares = [&](Index i) { return pattern_of_[i] == pattern; };
    std::ranges::copy_if(waiting, std::back_inserter(own), shares);
    std::erase_if(waiting, shares);
    const Index length = std::ssize(own);
    own.resize(round_up(length, kPad), own[0]);
    const auto gathered = [&](const auto& from) -> MatD {
      return from(own, Eigen::seqN(0, from.cols()));
    };
    MatD values = gathered(table);
    Indices rows = own;
    for (Index& row : rows) row = places[row];
    const Index found =
        solve_lanes({length,
                     {values.data(), sums.lo != nullptr ? &values(0, sums.cols) : nullptr,
                      values.rows(), values.rows(), sums.cols},
                     gathered(shift_).data(),
                     gathered(excess_).data(),
                     gathered(count).data(),
                     gathered(scale).data(),
                     rows.data()},
                    *pattern, shortfalls_.data() + fell_short_);
    for (Index s = 0; s < found; ++s, ++fell_short_)
      shortfalls_[fell_short_].fit = own[shortfalls_[fell_short_].fit];
  }
}

bool SmallBatch::solve(Index fits) {
  const bool extended = sums.lo != nullptr;
  ManyFits& out = call_.fits_;
  if (common_ != nullptr) {
    fell_short_ = solve_lanes(
        {fits, sums, shift_.data(), excess_.data(), count.data(), scale.data(), places.data()},
        *common_, shortfalls_.data());
  } else {
    solve_by_pattern(fits);
  }
  if (extended || call_.precision() == Precision::standard ||
      std::all_of(shortfalls_.begin(), shortfalls_.begin() + fell_short_,
                  [](const Shortfall& shortfall) { return shortfall.dependent; }))
    return false;
  const std::lock_guard lock(call_.mutex_);
  out.report.precision = "extended";
  return true;
}

void SmallBatch::settle(const std::function<std::optional<Design>(Index, const Design&)>& rows_of) {
  for (Shortfall shortfall : std::span(shortfalls_).first(fell_short_)) {
    const Index row = places[shortfall.fit];
    const Index target = set_.targets[shortfall.target];
    // Far from 0 the raw powers of an input only seem dependent.
    if (!shortfall.dependent || call_.has_origins_) {
      if (const std::optional<Design> own = rows_of(shortfall.fit, set_.whole)) {
        call_.runtime_.poll();
        const LevelPattern* pattern = common_ != nullptr ? common_ : pattern_of_[shortfall.fit];
        shortfall = call_.refit(*own, row, target, pattern->absent);
      }
    }
    call_.note(shortfall, row, target);
  }
  for (std::size_t i = 0; i < pattern_of_.size(); ++i)
    call_.mark_lacking_levels(*pattern_of_[i], places[i], set_.targets);
}

}  // namespace gramfit::detail
