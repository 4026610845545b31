// Passes over rows that are spread over machines in parts.
//
// No pass's job is ever sent anywhere. Each machine runs the whole estimator, and takes the results
// of the earlier passes from a log. As the arithmetic is repeatable to the bit, all arrive at the
// same next pass, which they run on their own part before they stop. Those results are merged in
// the same way, and join the log. So a pass must declare all that it gathers from the rows.
#pragma once

#include "algebra/dense.hpp"
#include "data/archive.hpp"

namespace gramfit::detail {

/// Something that a pass gathers. Before the pass it must hold what no rows would give.
struct Gathering {
  std::function<Value()> write;  // It is the last use of what was gathered.
  std::function<void(const Value&)> merge;
};
using Gatherings = std::vector<Gathering>;

// The values must stay in place until the pass ends.

Gathering summed(double* values, Index count);
Gathering summed(Dd* values, Index count);
Gathering greatest(double* values, Index count);
Gathering appended(std::vector<double>& values);
Gathering appended(Indices& values);

template <class Values>
Gathering summed(Values& values) {
  return summed(values.data(), static_cast<Index>(values.size()));
}

/// Throws unless a gathering has written so many doubles.
const std::vector<double>& gathered_doubles(const Value& part, Index count);

}  // namespace gramfit::detail
