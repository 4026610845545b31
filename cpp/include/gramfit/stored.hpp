// Fits as bytes, and back. Nothing here is part of the interface.
#pragma once

#include <gramfit/saved.hpp>
#include <gramfit/value.hpp>

namespace gramfit::detail {

/// That of all that users store. A change to a stored layout raises it, and adds fixtures.
constexpr int kFormatVersion = 3;

struct StoredFit {
  AnyFit fit;
  Value context;  // What Python knows of its inputs. It may be null.
};

GRAMFIT_API const char* kind_of(const AnyFit& fit);

/// Reads the options `threads` and `cancel`, for a path that was deferred. The description of each
/// custom basis goes to `customs`, without which there must be none.
GRAMFIT_API std::string encode_fit(StoredFit stored, const Options& options, List* customs);
/// `source` is what errors call the bytes.
GRAMFIT_API StoredFit decode_fit(std::string_view bytes, const std::string& source,
                                 const List& customs);

/// Throws std::invalid_argument unless the record has the types and shapes of a fit.
GRAMFIT_API AnyFit restore_fit(const Value& stored);

}  // namespace gramfit::detail
