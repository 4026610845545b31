// The terms as a user counts them, and the penalties that they bring.
#include <algorithm>
#include <utility>

#include "basis/features.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

class AbsentTerm : public Term {
 public:
  [[nodiscard]] std::string kind() const override { return "absent"; }
  [[nodiscard]] std::optional<double> width(Index /*inputs*/) const override { return 0; }
};

}  // namespace

std::string Features::Part::label(const Names& all) const {
  constexpr std::size_t kMostListed = 4;
  if (terms.size() > kMostListed)
    return join(terms.front().label(all), " + ... + ", terms.back().label(all));
  std::string sum;
  for (const BoundTerm& bound : terms) sum += join(sum.empty() ? "" : " + ", bound.label(all));
  return sum;
}

Indices Features::Part::inputs() const {
  Indices all;
  for (const BoundTerm& bound : terms)
    all.insert(all.end(), bound.inputs.begin(), bound.inputs.end());
  return all;
}

std::vector<Features::Part> Features::parts() const {
  std::vector<Part> result;
  const std::shared_ptr<const Term> linear = linear_term();
  Index penalty = 0;
  bool joins = false;  // Whether the next term is shrunk together with the last.
  const auto add = [&](BoundTerm bound, Index whole, bool shrunk) {
    if (!std::exchange(joins, shrunk))
      result.push_back({{}, {}, {bound.span.first, 0}, {penalty, 0}});
    result.back().span.count += bound.span.count;
    result.back().terms.push_back(std::move(bound));
    result.back().wholes.push_back(whole);
  };
  for (Index j = 0; j < count_ && plain(); ++j) add({linear, {j}, 0, {j, 1}, {}}, 0, false);
  for (Index t = 0; t < std::ssize(terms_); ++t) {
    const auto covering = [&](Index first, Index last) {
      return std::ranges::count_if(
          shrunk_, [&](Span run) { return run.first <= first && last < run.first + run.count; });
    };
    const BoundTerm& bound = terms_[t];
    const Index runs = covering(t, t);
    if (!bound.term->copies_inputs()) add(bound, t, runs > 0);
    for (Index i = 0; i < bound.span.count && bound.term->copies_inputs(); ++i)
      add({linear, {bound.inputs[i]}, 0, {bound.span.first + i, 1}, {}}, t, runs > 0);
    joins = covering(t, t + 1) > 0;
    const Index own = bound.term->penalties() + runs - covering(t, t + 1);
    result.back().penalties.count += own;
    penalty += own;
  }
  return result;
}

Features Features::only(const Part& part) const {
  Features result(Layout{Basis(), layout_.inputs, {}, {}, {}});
  result.count_ = result.input_count_ = 0;
  for (BoundTerm bound : part.terms) {
    bound.first_input = result.input_count_;
    bound.span.first = result.count_;
    result.count_ += bound.span.count;
    result.input_count_ += std::ssize(bound.inputs);
    result.thread_safe_ = result.thread_safe_ && bound.term->thread_safe();
    result.terms_.push_back(std::move(bound));
  }
  return result;
}

Features Features::of_terms(const Indices& chosen) const {
  Indices first_widths{0};
  for (const BoundTerm& bound : terms_)
    first_widths.push_back(first_widths.back() + std::ssize(bound.leaves()));
  Layout layout{Basis(), layout_.inputs, {}, {}, layout_.names};
  std::vector<std::shared_ptr<const PlacedTerm>> placed;
  std::vector<double> origin;
  for (const Index t : chosen) {
    placed.push_back(layout_.basis.terms()[t]);
    layout.widths.insert(layout.widths.end(), layout_.widths.begin() + first_widths[t],
                         layout_.widths.begin() + first_widths[t + 1]);
    if (!raw())
      std::copy_n(origin_of(terms_[t]), terms_[t].inputs.size(), std::back_inserter(origin));
  }
  layout.basis = Basis(std::move(placed));
  return Features(std::move(layout)).about(std::move(origin));
}

Features Features::without(Index term) const {
  Features rest = *this;
  const BoundTerm& gone = terms_[term];
  rest.terms_[term] = {
      std::make_shared<AbsentTerm>(), {}, gone.first_input, {gone.span.first, 0}, {}};
  for (Index t = term + 1; t < std::ssize(terms_); ++t)
    rest.terms_[t].span.first -= gone.span.count;
  rest.count_ -= gone.span.count;
  return rest;
}

Index Features::penalties() const {
  Index count = std::ssize(shrunk_);
  for (const BoundTerm& bound : terms_) count += bound.term->penalties();
  return count;
}

Smoothing Features::smoothing(Runtime& runtime, const std::map<Index, Smoothing>& replaced) const {
  require_memory(cells(count_, penalties()), "the ", penalties(), " penalties of ", count_,
                 " terms");
  Smoothing all{{}, MatD::Zero(count_, penalties())};
  Index next = 0;
  auto run = shrunk_.begin();
  for (Index t = 0; t < std::ssize(terms_); ++t) {
    const Span span = terms_[t].span;
    Smoothing own =
        replaced.contains(t) ? replaced.at(t) : terms_[t].term->smoothing(span.count, runtime);
    for (const Index j : own.removed) all.removed.push_back(span.first + j);
    all.strengths.block(span.first, next, span.count, own.strengths.cols()) = own.strengths;
    next += own.strengths.cols();
    for (Smoothing::Rotation& rotation : own.rotations) {
      for (Index& j : rotation.columns) j += span.first;
      all.rotations.push_back(std::move(rotation));
    }
    for (; run != shrunk_.end() && run->first + run->count == t + 1; ++run) {
      const Index first = terms_[run->first].span.first;
      all.strengths.col(next++).segment(first, span.first + span.count - first).setOnes();
    }
  }
  return all;
}

bool Features::is_shrunk(Index term) const {
  return std::ranges::any_of(
             shrunk_,
             [&](Span run) { return run.first <= term && term < run.first + run.count; }) ||
         std::ranges::any_of(terms_[term].term->factors(), [](const Features* factor) {
           return std::ranges::any_of(first_indices(std::ssize(factor->terms())),
                                      [&](Index t) { return factor->is_shrunk(t); });
         });
}

std::string Features::penalised_term() const {
  for (const Part& part : parts()) {
    if (part.penalties.count > 0) return part.label(input_names({}));
  }
  return {};
}

}  // namespace gramfit::detail
