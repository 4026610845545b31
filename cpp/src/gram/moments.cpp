#include "gram/moments.hpp"

#include <gramfit/errors.hpp>

#include "basis/placement.hpp"
#include "design/model_frame.hpp"
#include "gram/accumulate.hpp"
#include "gram/conditioning.hpp"
#include "gram/online.hpp"
#include "runtime/refuse.hpp"

namespace gramfit {

using namespace detail;

namespace {

// Beyond its range a smooth is a line, which may serve for this share of the rows.
constexpr double kMostOutside = 0.01;

std::vector<const BoundTerm*> ranged_smooths(const Features& features) {
  std::vector<const BoundTerm*> found;
  for (const BoundTerm& bound : features.terms()) {
    if (!bound.term->is_smooth()) continue;
    std::ranges::copy_if(bound.leaves(), std::back_inserter(found),
                         [](const BoundTerm* leaf) { return leaf->term->range().has_value(); });
  }
  return found;
}

Sums<Dd> sum_rows(const Design& design, Precision precision, Runtime& runtime) {
  const bool too_few =
      precision == Precision::automatic && design.all().count <= design.row_width();
  if (precision != Precision::extended && !too_few) {
    const Sums<double> rounded = accumulate<double>(design, design.all(), runtime);
    if (precision == Precision::standard || is_enough(rounded, design, runtime))
      return rounded.as<Dd>();
  }
  return accumulate<Dd>(design, design.all(), runtime);
}

}  // namespace

void Moments::Impl::require_within_range() const {
  const std::vector<const BoundTerm*> smooths = ranged_smooths(total.features);
  for (std::size_t i = 0; i < std::min(smooths.size(), outside.size()); ++i) {
    if (outside[i] <= kMostOutside * total.sums.count) continue;
    const auto [origin, least, greatest] = smooths[i]->term->range().value();
    refuse(std::ceil(100 * outside[i] / total.sums.count),
           "% of the rows lie outside the range of ",
           smooths[i]->label(total.features.input_names({})), ", ", origin + least, " to ",
           origin + greatest,
           ", where it is only a line; stream them again with a Smooth(range=(low, high)) that "
           "holds them");
  }
}

void Moments::Impl::start(SumsAbout first) {
  const Sums<Dd>& sums = first.sums;
  std::vector<double> room(first.features.plain() ? online_scratch(sums.m(), sums.k()) : 0);
  row.resize(sums.m() + sums.k());
  layout = first.features.about({}).layout();
  scratch = std::move(room);
  targets = sums.k();
  total = std::move(first);
}

bool Moments::Impl::add_single(const Data& x, const Data& y, const Options& options) {
  if (!online() || !options.basis.terms().empty() || options.threads < 0 ||
      options.missing == Missing::drop)
    return false;
  const auto read = [](const Data& data, const char* role, Index count, double* out) {
    if (data.sparse || !data.dictionaries.empty()) return false;
    const Source source(data, role);
    if (source.rows() != 1 || source.cols() != count || source.has_low_parts()) return false;
    source.load({0, 1}, 0, nullptr, {out, nullptr, 1, 1, count});
    return true;
  };
  double weight = 1;
  double* values = row.data() + layout->inputs;
  return read(x, "X", layout->inputs, row.data()) && read(y, "y", targets, values) &&
         (!options.weights || read(*options.weights, "weights", 1, &weight)) &&
         detail::add_row(total.sums, row.data(), values, weight, rows_are_exact(),
                         scratch.data()) == Status::ok;
}

std::optional<Moments::Impl::Chunk> Moments::Impl::sum_chunk(const Data& x, const Data& y,
                                                             const Options& options,
                                                             bool exclusive) const {
  Runtime runtime(options.threads, &options.cancel, &options.progress);
  if (!options.basis.terms().empty())
    refuse("moments take their basis when they are made; leave it out of update");
  const ModelFrame frame(x, &y, basis, options, runtime, {}, layout ? &names_of(*layout) : nullptr);
  if (frame.x().rows() == 0 && Source(y, "y").rows() == 0) {
    runtime.finish();
    return std::nullopt;
  }
  if (!frame.emptied() && !layout) frame.require_rows();
  ColumnStatistics statistics(frame.x(), frame.weights(), runtime);
  statistics.keeps_first = true;
  const auto learnt = [&] {
    return learn(frame.basis(), layout ? names_of(*layout) : x.names, frame.x().cols(), statistics);
  };
  const Features features =
      layout ? Features(*layout) : Features(learnt(), frame.x(), shared_names(x.names));
  Design design = frame.design(features);
  if (layout && grows) design = frame.design(features.regrown(learnt()));
  if (layout && design.k() != targets) {
    refuse("y has ", design.k(), " targets and the moments have ", targets,
           "; pass the same targets as before");
  }
  // One row is its own mean. In double-double it is right about any origin, which saves moving it.
  const bool single = exclusive && !grows && design.all().count == 1 && total.sums.count > 0 &&
                      !design.features().plain();
  if (single) {
    design = Design(design.x(), total.features, design.y(), design.weights(), false);
  } else if (std::optional<Features> moved = choose_origin(design)) {
    design = design.with_features(*std::move(moved));
  }
  Sums<Dd> sums = sum_rows(design, single ? Precision::extended : precision, runtime);
  if (precision == Precision::standard && sums.count > 0)
    sums.error = std::max(sums.error, kDoubleNoise);
  std::vector<double> beyond;
  for (const BoundTerm* smooth : ranged_smooths(design.features()))
    beyond.push_back(static_cast<double>(
        statistics.count_outside(smooth->inputs[0], smooth->term->range().value())));
  if (options.cancel && options.cancel()) throw Cancelled();
  runtime.finish();
  return Chunk{
      {design.features(), std::move(sums)},
      options.missing == Missing::drop ? std::optional(frame.dropped(runtime)) : std::nullopt,
      statistics.seen(),
      std::move(beyond)};
}

void Moments::Impl::add(Chunk chunk) {
  const DefaultRounding rounding;
  LevelsByColumn both = merged(seen, chunk.seen, layout ? names_of(*layout) : Names());
  chunk.outside.resize(std::max(outside.size(), chunk.outside.size()));
  for (std::size_t i = 0; i < outside.size(); ++i) chunk.outside[i] += outside[i];
  if (!layout) {
    start(std::move(chunk.sums));
  } else if (grows) {
    const Basis grown = with_levels(basis, *layout, both, true);
    SumsAbout sum = regrown(total, grown);
    sum.add(regrown(chunk.sums, grown));
    total = std::move(sum);
  } else {
    total.add(chunk.sums);
  }
  seen = std::move(both);
  outside = std::move(chunk.outside);
  if (chunk.dropped) dropped = dropped.value_or(0) + *chunk.dropped;
}

const SumsAbout& Moments::Impl::shown(std::optional<SumsAbout>& room) const {
  if (!layout || !grows) return total;
  return room.emplace(regrown(total, with_levels(basis, *layout, seen, false)));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is public.
Moments::Moments(Basis basis, Precision precision) : impl_(std::make_unique<Impl>()) {
  for_each_term(basis, [](const PlacedTerm& placed) {
    if (placed.term->learns() != Learns::values) return;
    refuse(
        "moments need the same features for every chunk, so the data cannot place their knots, "
        "range, centres or width; fit a sample first, and give the moments its fit.basis, or give "
        "a Smooth its range");
  });
  impl_->grows = has_categories(basis);
  impl_->basis = with_all_cells(basis);
  impl_->precision = precision;
}

Moments::Moments(Index features, Index targets, Precision precision) : Moments(Basis(), precision) {
  if (features < 1 || targets < 1)
    refuse("there are ", features, " features and ", targets,
           " targets; give at least one of each");
  require_memory(4 * cells(features, features) + 4 * cells(features, targets), "moments of ",
                 features, " features and ", targets, " targets");
  impl_->start(
      {Features(Layout{Basis(), features, {}, {}, {}}), Sums<Dd>::zero(features, targets)});
}

Moments::Moments(const Moments& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}
Moments::Moments(Moments&&) noexcept = default;
Moments& Moments::operator=(Moments&&) noexcept = default;
Moments::~Moments() = default;

Moments& Moments::operator=(const Moments& other) {
  if (this != &other) impl_ = std::make_unique<Impl>(*other.impl_);
  return *this;
}

void Moments::update(const Data& x, const Data& y, const Options& options) {
  const DefaultRounding rounding;
  if (!options.progress && impl_->add_single(x, y, options)) return;
  if (auto chunk = impl_->sum_chunk(x, y, options, true)) impl_->add(*std::move(chunk));
}

std::function<void()> Moments::stage(const Data& x, const Data& y, const Options& options) {
  return [self = impl_.get(), chunk = impl_->sum_chunk(x, y, options, false)]() mutable {
    if (chunk) self->add(*std::move(chunk));
  };
}

void Moments::decay(double factor) {
  if (!(factor > 0 && factor <= 1))
    refuse("the decay factor is ", factor, "; it must be above 0 and at most 1");
  const DefaultRounding rounding;
  detail::decay(impl_->total.sums, factor);
  for (double& rows : impl_->outside) rows *= factor;
}

Moments& Moments::operator+=(const Moments& other) {
  Impl& self = *impl_;
  const Impl& more = *other.impl_;
  const auto placed = [](const Impl& part, const Impl& rest) {
    const Layout& layout = part.layout ? *part.layout : rest.layout.value();
    return place(part.basis, names_of(layout), layout.inputs);
  };
  if (self.basis != more.basis &&
      !((self.layout || more.layout) && same_features(placed(self, more), placed(more, self))))
    refuse("the moments have different bases; merge only moments of the same basis");
  if (self.layout && more.layout) {
    const auto require_same = [](Index mine, Index theirs, const char* what) {
      if (mine != theirs)
        refuse("the moments have ", mine, " and ", theirs, " ", what,
               "; merge only moments of the same shape");
    };
    require_same(self.layout->inputs, more.layout->inputs, "columns");
    if (!same_features(placed(self, more), placed(more, self)))
      refuse(
          "the moments' basis reads their columns at different positions; merge only moments of "
          "the same columns, in the same order");
    if (!self.grows) require_same(self.total.sums.m(), more.total.sums.m(), "features");
    require_same(self.total.sums.k(), more.total.sums.k(), "targets");
  }
  // The least careful of the two goes on, unless it has no rows.
  Precision precision = self.precision;
  if (other.count() > 0 &&
      (count() == 0 || precision == Precision::extended || more.precision == Precision::standard))
    precision = more.precision;
  if (more.layout) self.add({more.total, more.dropped, more.seen, more.outside});
  self.precision = precision;
  return *this;
}

Status Moments::add_row(std::span<const double> x, std::span<const double> y,
                        double weight) noexcept {
  Impl& self = *impl_;
  if (!self.online()) return Status::unprepared;
  if (std::ssize(x) != self.total.sums.m() || std::ssize(y) != self.total.sums.k())
    return Status::wrong_size;
  const DefaultRounding rounding;
  return detail::add_row(self.total.sums, x.data(), y.data(), weight, self.rows_are_exact(),
                         self.scratch.data());
}

const Basis& Moments::basis() const noexcept { return impl_->basis; }

const Layout& Moments::layout() const noexcept { return impl_->total.features.layout(); }

Precision Moments::precision() const noexcept { return impl_->precision; }
double Moments::count() const noexcept { return impl_->total.sums.count; }
Index Moments::n_dropped() const noexcept { return impl_->dropped.value_or(0); }
double Moments::total_weight() const noexcept { return impl_->total.sums.weight.hi; }
std::vector<double> Moments::x_mean() const {
  std::optional<SumsAbout> room;
  const auto& [features, sums] = impl_->shown(room);
  const VecDd mean = sums.mean.head(sums.m());
  if (features.raw()) return to_vector(mean.cast<double>());
  const DefaultRounding rounding;
  const AffineMap raw = features.map_to(features.about({}));
  return to_vector((transposed_times(raw.matrix, mean) + raw.constant).col(0).cast<double>());
}
std::vector<double> Moments::y_mean() const {
  return to_vector(impl_->total.sums.mean.tail(impl_->targets).cast<double>());
}
Matrix Moments::xx() const {
  std::optional<SumsAbout> room;
  return impl_->shown(room).raw().true_xx();
}
Matrix Moments::xy() const {
  std::optional<SumsAbout> room;
  return impl_->shown(room).raw().true_xy();
}
std::vector<double> Moments::yy() const { return impl_->total.sums.true_yy(); }

}  // namespace gramfit
