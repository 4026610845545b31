#include "scan/gathering.hpp"

namespace gramfit::detail {
namespace {

Gathering of_doubles(double* values, Index count, std::function<void(const double*)> merge) {
  return {[=] { return Value{std::vector(values, values + count)}; },
          [count, merge = std::move(merge)](const Value& part) {
            merge(gathered_doubles(part, count).data());
          }};
}

template <class T>
Gathering appended_to(std::vector<T>& values) {
  return {[&] { return Value{std::move(values)}; },
          [&](const Value& part) {
            const auto& more = std::get<std::vector<T>>(part.data);
            values.insert(values.end(), more.begin(), more.end());
          }};
}

}  // namespace

const std::vector<double>& gathered_doubles(const Value& part, Index count) {
  const auto* values = std::get_if<std::vector<double>>(&part.data);
  if (values == nullptr || std::ssize(*values) != count) refuse_field("pass");
  return *values;
}

Gathering summed(double* values, Index count) {
  return of_doubles(values, count, [=](const double* part) {
    for (Index i = 0; i < count; ++i) values[i] += part[i];
  });
}

Gathering summed(Dd* values, Index count) {
  return of_doubles(reinterpret_cast<double*>(values), 2 * count, [=](const double* part) {
    for (Index i = 0; i < count; ++i) values[i] += Dd(part[2 * i], part[2 * i + 1]);
  });
}

Gathering greatest(double* values, Index count) {
  return of_doubles(values, count, [=](const double* part) {
    for (Index i = 0; i < count; ++i) values[i] = std::max(values[i], part[i]);
  });
}

Gathering appended(std::vector<double>& values) { return appended_to(values); }
Gathering appended(Indices& values) { return appended_to(values); }

}  // namespace gramfit::detail
