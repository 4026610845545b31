// Every product of a column of one basis and a column of another.
#pragma once

#include "basis/features.hpp"

namespace gramfit::detail {

/// Its inputs are those of the left factor's terms, and then those of the right one's.
/// The factors are those of `placed`, bound to the data.
std::shared_ptr<const Term> product_term(Features left, Features right, const PlacedTerm& placed);

/// Whether these are one set of indicators, of which each row has at most one.
bool is_category(const Features& factor);

}  // namespace gramfit::detail
