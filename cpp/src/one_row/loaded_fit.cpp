// Saving and loading for C++ programs, and the prediction of one row.
#include <deque>
#include <filesystem>
#include <fstream>
#include <gramfit/stored.hpp>

#include "io/container.hpp"
#include "one_row/folded_terms.hpp"
#include "one_row/row_band.hpp"
#include "one_row/row_link.hpp"
#include "results/response.hpp"

namespace gramfit {

using namespace detail;

namespace {

constexpr Index kMostStackDoubles = 7500;

// The fit as this type, or null.
template <class T>
T* fit_as(AnyFit& fit) {
  const auto cast = []<class Own>(Own& own) -> T* {
    if constexpr (std::is_base_of_v<T, Own>) return &own;
    return nullptr;
  };
  return std::visit(cast, fit);
}

}  // namespace

// Its parts point into each other, so it stays where it is made.
struct LoadedFit::Impl {
  Impl(StoredFit given, double level);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void fold(InputList& list);
  [[nodiscard]] Prediction through_link(Prediction linear) const;
  Prediction predict(const Cell* row, const RowOptions& options, double* memory) const;
  [[nodiscard]] Prediction predict(const Cell* row, const RowOptions& options) const;

  StoredFit stored;
  const Fit* fit = nullptr;  // Null for many fits.
  std::vector<Input> inputs;
  std::optional<RowLink> link;
  std::vector<FoldedTerms> folded;  // For each target, or empty.
  std::optional<GroupLink> group_link;
  std::deque<RowLink> escapes;
  std::optional<RowBand> band;
  std::optional<Index> offset;  // Its cell.
  Index targets = 0;
  Index space = 0;  // In doubles.
};

LoadedFit::Impl::Impl(StoredFit given, double level) : stored(std::move(given)) {
  const DefaultRounding rounding;
  kernels();  // Choosing them takes a lock.
  Fit* single = fit_as<Fit>(stored.fit);
  ManyFits* many = fit_as<ManyFits>(stored.fit);
  Predictor& predictor = single != nullptr ? single->predictor : many->predictor;
  InputList list(predictor.layout, stored.context);
  predictor.adds_offset = list.has_offset() && !predictor.response;
  fit = single;
  targets = fit != nullptr ? fit->coef.cols() : many->intercept.cols();
  if (fit != nullptr) {
    space = link.emplace(*fit, list).features().space();
    const auto* uncertain = fit_as<GaussianFit>(stored.fit);
    if (uncertain != nullptr && fit->covariance && fit->absorbed.empty() &&
        fit->absorbed_slopes.empty())
      space += band.emplace(*uncertain, link->features(), level).space();
    for (const Fit& escape : fit->escapes)
      space = std::max(space, escapes.emplace_back(escape, list).features().space());
    fold(list);
  } else if (const auto* groups = fit_as<GroupedFits>(stored.fit)) {
    space = group_link.emplace(*groups, list).features().space();
  } else {
    RowFeatures(predictor.layout, {}, list);  // NOLINT(bugprone-unused-raii): it lists the inputs.
  }
  if (predictor.adds_offset || (predictor.response && predictor.response->has_offset))
    offset = list.offset();
  inputs = std::move(list.inputs);
}

void LoadedFit::Impl::fold(InputList& list) {
  if (!fit->absorbed.empty() || !fit->absorbed_slopes.empty() || !fit->escapes.empty() ||
      fit->predictor.predictions.low.size() > 0)
    return;
  const MatD values = prediction_functions(*fit).cast<double>();
  for (Index t = 0; t < targets; ++t) {
    auto own =
        FoldedTerms::of(link->features().features(), values.col(t), fit->predictor.centre, list);
    if (!own) return;
    folded.push_back(*std::move(own));
  }
}

Prediction LoadedFit::Impl::through_link(Prediction linear) const {
  std::array<double, kPad> means{linear.value, linear.lower, linear.upper};
  kernels().families.means(fit->predictor.response->family.kind == Family::Kind::binomial,
                           means.data(), kPad);
  return {linear.status, means[0], linear.deviation, means[1], means[2]};
}

Prediction LoadedFit::Impl::predict(const Cell* row, const RowOptions& options,
                                    double* memory) const {
  double value = 0;
  for (const RowLink& escape : escapes) {
    double along = 0;
    const Status status = escape.evaluate(row, 0, escape.features().space_at(memory), along);
    if (status != Status::ok) return {status};
    if (std::abs(along) > kLeastEscape) value = kNaN;
  }
  const RowFeatures& features = link ? link->features() : group_link->features();
  const RowSpace own = features.space_at(memory);
  double linear = 0;
  const Status status = link ? link->evaluate(row, options.target, own, linear)
                             : group_link->evaluate(row, options.target, own, linear);
  if (status != Status::ok) return {status};
  if (offset && !std::isfinite(row[*offset].number)) return {Status::out_of_range};
  value += offset ? linear + row[*offset].number : linear;

  Prediction result{std::isnan(value) ? Status::singular : Status::ok, value};
  const bool generalized = fit != nullptr && fit->predictor.response;
  if (options.band && (!band || (generalized && options.band == Band::observation))) {
    result.status = Status::unprepared;
  } else if (options.band) {
    const double share = options.band == Band::observation ? 1 / options.weight : 0.0;
    result.deviation = band->deviation(own, options.target, share, memory + features.space());
    result.lower = value - band->factor(options.target) * result.deviation;
    result.upper = value + band->factor(options.target) * result.deviation;
  }
  return generalized ? through_link(result) : result;
}

Prediction LoadedFit::Impl::predict(const Cell* row, const RowOptions& options) const {
  const DefaultRounding rounding;
  if (space > kMostStackDoubles) return predict(row, options, options.scratch.data());
  return predict(row, options, static_cast<double*>(__builtin_alloca(8 * space + 8)));
}

Prediction LoadedFit::predict_row(std::span<const Cell> row,
                                  const RowOptions& options) const noexcept {
  if (!impl_ || !(impl_->link || impl_->group_link)) return {};
  const Impl& self = *impl_;
  if (row.size() != self.inputs.size() || options.scratch.size() < scratch_size())
    return {Status::wrong_size};
  if (options.target < 0 || options.target >= self.targets ||
      !(options.weight >= 0 && options.weight < kInfinity))
    return {Status::out_of_range};
  if (!options.band && !self.folded.empty()) {
    const double value = self.folded[options.target].value(row.data()) +
                         (self.offset ? row[*self.offset].number : 0.0);
    if (std::isfinite(value))
      return self.fit->predictor.response ? self.through_link({Status::ok, value})
                                          : Prediction{Status::ok, value};
  }
  return self.predict(row.data(), options);
}

std::size_t LoadedFit::scratch_size() const noexcept {
  return impl_->space <= kMostStackDoubles ? 0 : impl_->space;
}

const AnyFit& LoadedFit::fit() const noexcept { return impl_->stored.fit; }

void LoadedFit::refuse_kind() const {
  refuse("the fit is of the kind ", kind_of(fit()),
         "; ask for that type, or one that it derives from");
}

const std::vector<Input>& LoadedFit::inputs() const noexcept { return impl_->inputs; }

Index LoadedFit::input(std::string_view name) const {
  const auto found = std::ranges::find(inputs(), name, &Input::name);
  if (found != inputs().end()) return found - inputs().begin();
  Names names;
  for (const Input& each : inputs()) names.push_back(each.name);
  refuse("the fit has no input '", std::string(name), "'; choose from ", listing(names));
}

namespace {

LoadedFit loaded_from(std::string_view bytes, const std::string& source, double level) {
  if (!(level > 0 && level < 1)) refuse("level is ", level, "; it must be between 0 and 1");
  StoredFit stored = decode_fit(bytes, source, {});
  try {
    return LoadedFit(std::make_shared<const LoadedFit::Impl>(std::move(stored), level));
  } catch (const std::invalid_argument& error) {
    refuse_damaged(source, error);
  }
}

}  // namespace

std::string to_bytes(AnyFit fit) { return encode_fit({std::move(fit), {}}, {}, nullptr); }

LoadedFit from_bytes(std::string_view bytes, double level) {
  return loaded_from(bytes, "the saved fit", level);
}

void save(AnyFit fit, const std::string& path) { replace_file(path, to_bytes(std::move(fit))); }

void save(const LoadedFit& fit, const std::string& path) {
  replace_file(path, encode_fit(fit.impl().stored, {}, nullptr));
}

LoadedFit load(const std::string& path, double level) {
  const std::filesystem::path name(std::u8string(path.begin(), path.end()));
  const std::uintmax_t size = std::filesystem::file_size(name);
  require_memory(static_cast<double>(size) / 2, "the file ", path);
  std::string bytes(size, '\0');
  if (!std::ifstream(name, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    throw std::system_error(errno, std::generic_category(), path);
  return loaded_from(bytes, path, level);
}

}  // namespace gramfit
