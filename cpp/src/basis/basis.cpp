// Placing, joining and comparing bases. Each term's own factory is in its file.
#include "basis/placement.hpp"

namespace gramfit {

using detail::PlacedTerm;
using detail::spelled_out;

Basis detail::basis_of(std::shared_ptr<const Term> term) {
  return Basis(std::vector{std::make_shared<const PlacedTerm>(PlacedTerm{std::move(term)})});
}

Basis::Basis(std::shared_ptr<const detail::Term> term) : Basis(detail::basis_of(std::move(term))) {}

Basis Basis::on(const std::vector<Column>& columns) const {
  return detail::placed_by(*this, {detail::Placement::Kind::on, columns});
}

Basis& Basis::operator+=(const Basis& right) {
  const Basis more = spelled_out(right);
  if (terms_.empty()) *this = spelled_out(*this);
  terms_.insert(terms_.end(), more.terms_.begin(), more.terms_.end());
  return *this;
}

Basis Basis::operator+(const Basis& right) const { return Basis(*this) += right; }

Basis Basis::operator*(const Basis& right) const {
  return Basis(std::vector{std::make_shared<const PlacedTerm>(
      PlacedTerm{.term = nullptr, .factors = {spelled_out(*this), spelled_out(right)}})});
}

Basis Basis::shrunk() const {
  return Basis(std::vector{std::make_shared<const PlacedTerm>(
      PlacedTerm{.term = nullptr, .factors = {spelled_out(*this)}})});
}

// A term that was pinned on some columns equals one that was placed on them.
bool Basis::operator==(const Basis& other) const {
  const auto alike = [](const detail::Placement& a, const detail::Placement& b) {
    return a.columns == b.columns;
  };
  return std::ranges::equal(terms_, other.terms_, [&](const auto& a, const auto& b) {
    return std::ranges::equal(a->placements, b->placements, alike) && a->factors == b->factors &&
           a->cells == b->cells &&
           (a->term == b->term || a->term->identity() == b->term->identity());
  });
}

}  // namespace gramfit
