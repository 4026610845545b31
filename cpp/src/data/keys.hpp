// The keys of a call: what it absorbs, clusters, groups or folds by.
#pragma once

#include "data/groups.hpp"

namespace gramfit::detail {

/// Throws unless there is a key for each of the rows of X. Several columns become one, whose levels
/// are their combinations, as in "(2020, 'Oslo')". A row that lacks any part lacks the whole.
Source key_column(const Data& data, const char* role, Index rows, Runtime& runtime);
std::vector<Source> key_columns(const std::vector<Data>& given, const char* role, Index rows,
                                Runtime& runtime);

}  // namespace gramfit::detail
