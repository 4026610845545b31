#include "glm/glm_rows.hpp"

#include <mutex>

#include "scan/scan.hpp"

namespace gramfit::detail {
namespace {

// From here the solvers are those that read the weights at every step of their own.
constexpr Index kFewestFeaturesToStore = 1024;
constexpr double kCyclesOfALikelihood = 20;

}  // namespace

GlmRows::GlmRows(Sample& sample, Observations seen)
    : given(&sample),
      design(*sample.given_rows()),
      observations(std::move(seen)),
      space(std::make_shared<const LinkSpace>(sample)),
      factors(std::shared_ptr<void>(), sample.factors()),
      extended(sample.precision == Precision::extended) {}

GlmRows GlmRows::thinned(Index count) const {
  if (const Scan* scan = design.scan()) {
    GlmRows part = *this;
    part.design = design.with_rows(scan->sample());
    part.observations.weight_scale =
        static_cast<double>(scan->present()) / static_cast<double>(scan->sample().count);
    return part;
  }
  const Index blocks = design.all().count / blocking::kRows;
  Indices rows;
  rows.reserve(count);
  for (const Index block : sample_rows({0, blocks}, count / blocking::kRows)) {
    for (Index i = 0; i < blocking::kRows; ++i) rows.push_back(block * blocking::kRows + i);
  }
  GlmRows part = *this;
  part.listed_ = std::make_shared<const Indices>(std::move(rows));
  part.design = design.with_rows({0, std::ssize(*part.listed_), part.listed_->data()});
  part.observations.weight_scale =
      static_cast<double>(design.all().count) / static_cast<double>(part.listed_->size());
  return part;
}

// A scan cannot keep a mark for each row, so it finds them again in each pass.
void GlmRows::leave_out(Marker more) {
  Marker& left_out = observations.left_out;
  left_out = [before = left_out, more = std::move(more)](Rows rows, std::uint8_t* marks) {
    if (before) before(rows, marks);
    more(rows, marks);
  };
  if (design.scan() == nullptr) {
    const auto all = std::make_shared<std::vector<std::uint8_t>>(design.x().rows());
    pass().run([&](const Visit& at) { left_out(at.rows, &(*all)[at.rows.first]); });
    left_out = [all](Rows rows, std::uint8_t* marks) {
      for (Index i = 0; i < rows.count; ++i) marks[i] |= (*all)[rows[i]];
    };
  }
  if (factors)
    factors = std::make_shared<const Factors>(
        *space->factors, design.with_weights(observations.weights()).key_weights(runtime()),
        runtime());
}

Pass GlmRows::pass() const {
  const double cycles = cells(design.row_width() + 8 * design.band_count(), extended ? 4 : 1);
  return {design, design.all(), cycles + kCyclesOfALikelihood, runtime()};
}

Design GlmRows::stored(const Design& computed) const {
  const Index n = design.all().count;
  const Index k = computed.k();
  struct Columnar {
    Buffer<double> values;
    Data weights;
    Data y;
  };
  const auto held = std::make_shared<Columnar>();
  require_memory(cells(n, 1 + k), "the working weights of ", n, " rows");
  double* values = held->values.reserve(n * (1 + k));
  pass().run([&](const Visit& at) {
    at.block.computed.ready = false;
    const Columns out{values + at.rows.first, nullptr, n, at.rows.count, 1 + k};
    computed.weights().value().load(at.rows, 0, nullptr, columns(out, 0), &at.block.computed);
    computed.y().value().load(at.rows, 0, nullptr, columns(out, 1, k), &at.block.computed);
  });
  held->weights = view(values, n);
  held->y = view(values + n, n, k, 1, n);
  return design.with_observed(Source(std::shared_ptr<const Data>(held, &held->y), "y"),
                              Source(std::shared_ptr<const Data>(held, &held->weights), "weights"));
}

std::shared_ptr<WorkingSample> GlmRows::working(std::vector<Link> links, Index targets, Fill fill,
                                                Precision precision) const {
  const auto linked =
      std::make_shared<const LinkedRows>(space, observations, std::move(links), extended);
  Design rows = design.with_computed(
      targets, [linked, fill = std::move(fill), listed = listed_](
                   Rows block, std::shared_ptr<void>& kept, const Columns& out) {
        if (!kept) kept = std::make_shared<Scratch>();
        Scratch& scratch = *static_cast<Scratch*>(kept.get());
        linked->load(block, scratch);
        fill(block, scratch, out);
      });
  if (!listed_ && given->given_rows()->scan() == nullptr &&
      (factors || design.m() >= kFewestFeaturesToStore || !design.features().thread_safe()))
    rows = stored(rows);
  // The inputs of slopes are made orthogonal under the weights.
  auto present =
      factors && !factors->slopes.empty()
          ? std::make_shared<const Factors>(*factors, rows.key_weights(runtime()), runtime())
          : factors;
  return std::make_shared<WorkingSample>(*given, std::move(rows), std::move(present), precision);
}

VecD GlmRows::sum(std::vector<Link> links, Index size,
                  const std::function<void(Rows, Scratch&, double*)>& visit,
                  const Gatherings& gathered) const {
  const LinkedRows linked(space, observations, std::move(links), extended);
  Pass all = pass();
  for (const Gathering& each : gathered) all.gathers(each);
  std::vector<Scratch> scratch(all.threads());
  return all.sum<double>(size, [&](const Visit& at, double* sums) {
    linked.load(at.rows, scratch[at.worker]);
    visit(at.rows, scratch[at.worker], sums);
  });
}

Measured GlmRows::measure(const Link& reached, const Link& step) const {
  const FamilyKernels& families = kernels().families;
  Measured result;
  std::mutex mutex;
  const auto visit = [&](Rows, Scratch& scratch, double* out) {
    const FamilyRows rows = scratch.seen.at(scratch.link(0));
    Observed::Values unused;
    Movement own;
    families.widen_movement(rows, scratch.link(1), unused.data(), own);
    out[0] += families.deviances(rows, unused.data());
    if (family().has_dispersion()) out[1] += families.pearson(rows);
    const std::lock_guard lock(mutex);
    result.toward = std::max(result.toward, own.toward);
    result.against = std::max(result.against, own.against);
    result.relative = std::max(result.relative, own.relative);
  };
  const VecD sums = sum(
      {reached, step}, 2, visit,
      {greatest(&result.toward, 1), greatest(&result.against, 1), greatest(&result.relative, 1)});
  result.deviance = sums[0];
  result.pearson = sums[1];
  return result;
}

VecDd GlmRows::gradient(const Link& link) const {
  const LinkedRows linked(space, observations, {link}, false);
  const Index m = design.m();
  Pass all = pass();
  std::vector<Scratch> scratch(all.threads());
  return all.sum<Dd>(m + 1, [&](const Visit& at, Dd* sums) {
    Scratch& own = scratch[at.worker];
    linked.load(at.rows, own);
    Observed::Values score;
    Observed::Values curvature;
    kernels().families.derivatives(own.seen.at(own.link(0)), false, score.data(), curvature.data(),
                                   nullptr);
    linked.add_products(at.rows, own, score.data(), sums);
    sums[m] += Eigen::Map<const VecD>(score.data(), own.seen.count).sum();
  });
}

}  // namespace gramfit::detail
