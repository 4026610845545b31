// The stored form of sums, which docs/saving.md describes.
#pragma once

#include "gram/sums.hpp"
#include "scan/gathering.hpp"

namespace gramfit::detail {

Record describe(const Sums<Dd>& sums);
/// Throws unless they are possible sums of M features.
Sums<Dd> read_sums(const Archive& stored, Index m);

/// They must stay in place until the pass ends.
template <class T>
Gathering merged(Sums<T>& sums) {
  return {
      [&] { return Value{describe(sums.template as<Dd>())}; },
      [&](const Value& part) { sums.add(read_sums(Archive(part), sums.m()).template as<T>()); }};
}

}  // namespace gramfit::detail
