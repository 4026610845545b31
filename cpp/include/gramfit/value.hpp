// The form in which bases, fits and moments describe themselves for storage. It has the data model
// of JSON, and arrays of numbers. Nothing here is part of the interface.
#pragma once

#include <cstdint>
#include <functional>
#include <gramfit/matrix.hpp>
#include <string>
#include <variant>
#include <vector>

namespace gramfit::detail {

struct Value;
struct Field;
using List = std::vector<Value>;
using Record = std::vector<Field>;

struct Value {
  /// The function is that of a custom basis.
  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string,
               std::vector<double>, std::vector<Index>, Matrix,
               std::function<Matrix(const Matrix&)>, List, Record>
      data;
};

struct Field {
  std::string name;
  Value value;
};

}  // namespace gramfit::detail
