// A record as the bytes of a file, in MessagePack, and back. docs/saving.md describes them.
#pragma once

#include <stdexcept>
#include <string_view>

#include "data/archive.hpp"

namespace gramfit::detail {

/// Adds the format's name and version before the fields, and the checksum after them. A record that
/// holds a function goes to `customs`, and only its place is written. Throws if that is null.
std::string pack_file(const Record& fields, List* customs);

/// Throws for bytes that are foreign, newer, truncated or damaged, and says which.
Value unpack_file(std::string_view bytes, const std::string& source, const List& customs);

/// Throws again what a reader of the fields threw, as a fault of the file.
[[noreturn]] void refuse_damaged(const std::string& source, const std::invalid_argument& error);

/// Replaces the checksum at the end by that of the bytes before it.
void seal_file(std::string& bytes);

}  // namespace gramfit::detail
