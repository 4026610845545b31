// Finding the columns of X that each term of a basis was placed on.
#pragma once

#include "basis/term.hpp"

namespace gramfit::detail {

/// The basis with the `columns` of its terms filled in, for an X of so many. Throws for a column
/// that is not there.
Basis place(const Basis& basis, const Names& names, Index inputs);

/// The same basis, with a term even if it is the inputs themselves.
Basis spelled_out(const Basis& basis);

/// The basis with this choice made around all of its own.
Basis placed_by(const Basis& basis, const Placement& placement);

/// Whether the features of a placed basis are X itself.
bool is_plain(const Basis& basis);
/// Whether two placed bases have the same terms on the same columns, however those were named.
bool same_features(const Basis& a, const Basis& b);

/// A position from 0 on. Throws unless it is among so many columns.
Index require_column(Index column, Index available);

inline const Names& names_of(const Layout& layout) {
  static const Names kNone;
  return layout.names ? *layout.names : kNone;
}
inline std::shared_ptr<const Names> shared_names(Names names) {
  return names.empty() ? nullptr : std::make_shared<const Names>(std::move(names));
}

}  // namespace gramfit::detail
