#include "equations/sample.hpp"

#include "basis/implied.hpp"
#include "gram/accumulate.hpp"

namespace gramfit::detail {
namespace {

bool is_same_choice(const Features& a, const Features& b) {
  return a.count() == b.count() && a.layout().origin == b.layout().origin;
}

}  // namespace

Sample::Sample(const Design& rows, const Factors* factors, bool has_intercept, Precision asked,
               Runtime& threads)
    : intercept(has_intercept),
      precision(asked),
      runtime(threads),
      rows_(&rows),
      factors_(factors) {}

Sample::Sample(Sample& given, const Design& rows, const Factors* factors, Precision asked)
    : Sample(rows, factors, given.intercept, asked, given.runtime) {
  centring_ = given.centring_;
  origin_chosen_ = true;
  moved_ = given.about_origin();
}

Sample::Sample(const SumsAbout& sums, bool has_intercept, Runtime& threads, Absorption taken)
    : intercept(has_intercept),
      precision(sums.sums.error < kUnitRoundoff ? Precision::extended : Precision::standard),
      runtime(threads),
      sums_(&sums),
      taken_(std::move(taken)) {}

const Features& Sample::about_origin() {
  if (rows_ != nullptr && !std::exchange(origin_chosen_, true)) moved_ = choose_origin(*rows_);
  return moved_ ? *moved_ : features();
}

const Design* Sample::rows(const Features& chosen) {
  if (rows_ == nullptr || (factors_ == nullptr && is_same_choice(chosen, features()))) return rows_;
  auto found = std::ranges::find_if(
      variants_, [&](const Variant& each) { return is_same_choice(chosen, each.rows.features()); });
  if (found == variants_.end()) {
    Variant variant{rows_->with_features(chosen), nullptr};
    if (factors_ != nullptr)
      variant.absorbed =
          std::make_unique<Absorbed>(variant.rows, *factors_, slack_of_effects, runtime);
    variants_.push_front(std::move(variant));
    found = variants_.begin();
  }
  if (!found->absorbed) return &found->rows;
  if (precision == Precision::extended) found->absorbed->refine();
  return &found->absorbed->rest();
}

Sums<Dd> Sample::sums(const Features& chosen, bool extended) {
  if (const Design* design = rows(chosen)) {
    return extended ? accumulate<Dd>(*design, design->all(), runtime)
                    : accumulate<double>(*design, design->all(), runtime).as<Dd>();
  }
  return is_same_choice(chosen, features()) ? sums_->sums
                                            : sums_->sums.mapped(features().map_to(chosen));
}

Problem Sample::pose(const Features& chosen, Penalty penalty) {
  const Design* design = rows(chosen);
  const Absorbed* effects = absorbed(chosen.layout());
  return {chosen,
          design,
          k(),
          intercept,
          precision,
          effects != nullptr ? effects->summary() : taken_,
          implied_null(chosen, intercept),
          std::move(penalty)};
}

VecD Sample::means_of(const BoundTerm& term) const {
  if (centring_ == nullptr) return {};
  const Design own =
      centring_->with_features(features().only({{term}, {}, {}, {}})).without_targets();
  return accumulate<double>(own, own.all(), runtime).mean.cast<double>();
}

Hierarchy Sample::hierarchy(const Features& chosen) const {
  const auto means = [this](const BoundTerm& spline) { return means_of(spline); };
  return Hierarchy(chosen, means,
                   sums_ != nullptr ? VecD(sums_->sums.mean.cast<double>()) : VecD());
}

const Absorbed* Sample::absorbed(const Layout& layout) const {
  for (const Variant& each : variants_) {
    if (each.rows.features().layout().origin == layout.origin) return each.absorbed.get();
  }
  return nullptr;
}

}  // namespace gramfit::detail
