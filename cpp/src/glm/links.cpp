#include "glm/links.hpp"

#include "gram/accumulate.hpp"
#include "results/predict.hpp"

namespace gramfit::detail {

LinkSpace::LinkSpace(Sample& given)
    : design(given.given_rows()->with_features(given.about_origin()).without_targets()),
      standard{provisional_mean(design, design.all()), {}},
      factors(given.factors()),
      starts_{design.m() + 1} {
  design = design.with_observed({}, {});
  if (factors == nullptr) return;
  for (const Codes* codes : factors->given()) starts_.push_back(starts_.back() + codes->count());
  if (!factors->slopes.empty()) starts_.push_back(starts_.back() + design.key_count());
}

Link LinkSpace::constant(double value) const {
  Link link = Link::Zero(starts_.back());
  link[design.m()] = value;
  return link;
}

Link LinkSpace::link_of(const Fit& fit) const {
  const Index m = design.m();
  const VecDd functions = prediction_functions(fit).col(0);
  Link link = constant(0);
  link.head(m + 1) = functions;
  VecDd at_zero = -map(fit.predictor.centre).cast<Dd>();  // The fit's columns, where these are 0.
  if (const std::vector<double>& origin = fit.predictor.layout.origin;
      origin != design.features().layout().origin) {
    const AffineMap moved = design.features().map_to(design.features().about(origin));
    link.head(m) = times(moved.matrix, MatDd(functions.head(m)));
    at_zero += moved.constant;
  }
  for (Index j = 0; j < m; ++j) link[m] += functions[j] * at_zero[j] + link[j] * standard.shift[j];

  for (std::size_t f = 0; f < fit.absorbed.size(); ++f) {
    const AbsorbedFactor& own = fit.absorbed[f];
    for (Index level = 0; level < own.effects.rows(); ++level)
      link[starts_[f] + factors->given()[f]->of_row[own.first_rows[level]]] =
          Dd(own.effects(level), own.effects_low.size() > 0 ? own.effects_low(level) : 0.0);
  }
  if (fit.absorbed_slopes.empty()) return link;
  Fit whole;
  whole.absorbed_slopes = fit.absorbed_slopes;
  factors->add_lacking_levels(whole, true);
  const std::vector<std::int32_t>& codes = factors->given()[0]->of_row;
  Matrix high(std::ssize(codes), 1);
  Matrix low = high;
  for (Index row = 0; row < high.rows(); ++row) high(row) = codes[row] < 0 ? kNaN : 0.0;
  const FactorKeys& keys = factors->keys();
  for (std::size_t s = 0; s < keys.inputs.size(); ++s)
    add_slopes(whole.absorbed_slopes[s], keys.of_slopes[s], keys.inputs[s], true, high, low);
  for (Index row = 0; row < high.rows(); ++row)
    link[link.size() - high.rows() + row] = codes[row] < 0 ? Dd() : Dd(high(row), low(row));
  return link;
}

LinkedRows::LinkedRows(std::shared_ptr<const LinkSpace> space, Observations observations,
                       std::vector<Link> links, bool extended)
    : space_(std::move(space)),
      observations_(std::move(observations)),
      links_(std::move(links)),
      negated_(space_->design.m(), std::ssize(links_)),
      extended_(extended) {
  for (Index c = 0; c < negated_.cols(); ++c) negated_.col(c) = -links_[c].head(negated_.rows());
  rounded_ = -negated_.cast<double>();
}

void LinkedRows::add_effects(const Link& link, Rows rows, const Columns& out) const {
  for (std::size_t part = 0; part + 1 < space_->starts_.size(); ++part) {
    const std::vector<const Codes*>& given = space_->factors->given();
    const std::int32_t* codes = part < given.size() ? given[part]->of_row.data() : nullptr;
    const Dd* effects = &link[space_->starts_[part]];
    for (Index i = 0; i < rows.count; ++i) {
      const Index key = space_->design.key_row(rows[i]);
      const Dd effect = effects[codes != nullptr ? std::max(0, codes[key]) : key];
      if (!extended_) {
        out.hi[i] += effect.hi;
        continue;
      }
      const Dd sum = Dd(out.hi[i], out.lo[i]) + effect;
      out.hi[i] = sum.hi;
      out.lo[i] = sum.lo;
    }
  }
}

void LinkedRows::load(Rows rows, Scratch& scratch) const {
  const Design& design = space_->design;
  const Index m = design.m();
  rows = rows.unlisted();
  observations_.load(rows, scratch.seen);
  if (links_.empty()) return;
  const std::optional<Strided> in_place =
      extended_ || m < kernels().lanes ? std::nullopt : design.in_place(rows, space_->standard);
  scratch.packed = !in_place;
  if (scratch.packed) design.pack(rows, space_->standard, extended_, scratch.block);
  scratch.links = lay_out(scratch.storage, padded_columns(rows.count), negated_.cols(), extended_);
  for (Index c = 0; c < negated_.cols(); ++c) {
    const Columns out = columns(scratch.links, c);
    const Dd constant = links_[c][m];
    std::fill_n(out.hi, out.rows, constant.hi);
    if (extended_) std::fill_n(out.lo, out.rows, constant.lo);
    if (in_place) {
      kernels().vectors.row_dots(*in_place, space_->standard.shift.data(), rounded_.data() + c * m,
                                 constant.hi, out.hi);
    } else {
      subtract_product(design, scratch.block, negated_.data() + c * m, out);
    }
    add_effects(links_[c], rows, out);
  }
}

void LinkedRows::add_products(Rows rows, Scratch& scratch, double* factors, Dd* sums) const {
  const Design& design = space_->design;
  const Index height = scratch.seen.count;
  const auto weights = std::span(scratch.seen.weights).first(rows.count);
  const bool whole = std::ranges::find(weights, 0.0) == weights.end();
  if (!scratch.packed && whole) {
    VecD own = VecD::Zero(design.m());
    kernels().vectors.add_rows(design.in_place(rows, space_->standard).value(),
                               space_->standard.shift.data(), factors, own.data());
    for (Index j = 0; j < own.size(); ++j) sums[j] += own[j];
    return;
  }
  Block& block = scratch.block;
  if (!scratch.packed) design.pack(rows, space_->standard, false, block);
  if (!whole) {
    // An absent row may hold NaN, which a factor of 0 would not clear.
    Observed::Values present{};
    for (Index i = 0; i < rows.count; ++i) present[i] = weights[i] != 0 ? 1 : 0;
    const Columns mask{present.data(), nullptr, 0, height, 1};
    kernels().pack.standardise(columns(block.z, 0, block.dense), nullptr, &mask, nullptr);
    for (const BandedRows& band : block.bands) kernels().bands.weigh(band, mask);
  }
  add_transposed_product(design, block, {factors, nullptr, 0, height, 1}, sums);
}

}  // namespace gramfit::detail
