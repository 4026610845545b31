#include "data/archive.hpp"

#include <algorithm>
#include <utility>

#include "data/levels.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

template <class T>
Value transfer_as_is(T& member, const Value* stored, const char* name) {
  if (stored == nullptr) return {std::move(member)};
  const T* found = std::get_if<T>(&stored->data);
  if (found == nullptr) refuse_field(name);
  member = *found;
  return {};
}

// JSON has no arrays, so a list of numbers stands for one.
template <class T>
Value transfer_numbers(std::vector<T>& members, const Value* stored, const char* name) {
  const bool listed = stored != nullptr && std::holds_alternative<List>(stored->data);
  return listed ? transfer<T>(members, stored, name) : transfer_as_is(members, stored, name);
}

template <class T>
std::string bytes_of(const T& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(*numbers.data())};
}

Matrix stacked(const List& blocks, const char* name) {
  const Index cols = std::get<Matrix>(blocks.front().data).cols();
  Index rows = 0;
  for (const Value& each : blocks) {
    const auto* block = std::get_if<Matrix>(&each.data);
    if (block == nullptr || block->size() == 0 || block->cols() != cols) refuse_field(name);
    rows += block->rows();
  }
  Matrix whole(rows, cols);
  for (double* next = whole.data(); const Value& each : blocks)
    next =
        std::copy_n(std::get<Matrix>(each.data).data(), std::get<Matrix>(each.data).size(), next);
  return whole;
}

}  // namespace

Archive::Archive(const Value& stored) : stored_(std::get_if<Record>(&stored.data)) {
  if (stored_ == nullptr) refuse_field("record");
}

const Value* Archive::find(const char* name) const {
  const auto found = std::ranges::find(*stored_, name, &Field::name);
  return found != stored_->end() ? &found->value : nullptr;
}

void refuse_field(const char* name) {
  refuse("the stored state is damaged: its '", name, "' is impossible");
}

const List& list_of(const Value& stored, const char* name) {
  const List* found = std::get_if<List>(&stored.data);
  if (found == nullptr) refuse_field(name);
  return *found;
}

std::string key_of(const Value& value) {
  std::string key;
  std::visit(
      [&]<class T>(const T& data) {
        if constexpr (std::is_same_v<T, List>) {
          for (const Value& item : data) key += key_of(item);
        } else if constexpr (std::is_same_v<T, Record>) {
          for (const Field& field : data) key += field.name + key_of(field.value);
        } else if constexpr (std::is_constructible_v<Level, T>) {
          key = level_key(data);
        } else if constexpr (std::is_same_v<T, Matrix>) {
          key = join(data.cols(), " ", bytes_of(data));
        } else if constexpr (requires { data.size(); }) {
          key = bytes_of(data);
        }
      },
      value.data);
  return join(key.size(), ":", key);
}

Value transfer(Value& member, const Value* stored, const char* /*name*/) {
  return stored != nullptr ? (member = *stored, Value()) : std::move(member);
}

Value transfer(bool& member, const Value* stored, const char* name) {
  return transfer_as_is(member, stored, name);
}

Value transfer(Index& member, const Value* stored, const char* name) {
  std::int64_t whole = member;
  Value written = transfer_as_is(whole, stored, name);
  member = whole;
  return written;
}

Value transfer(int& member, const Value* stored, const char* name) {
  Index whole = member;
  Value written = transfer(whole, stored, name);
  if (!std::in_range<int>(whole)) refuse_field(name);
  member = static_cast<int>(whole);
  return written;
}

Value transfer(double& member, const Value* stored, const char* name) {
  const auto* whole = stored != nullptr ? std::get_if<std::int64_t>(&stored->data) : nullptr;
  if (whole == nullptr) return transfer_as_is(member, stored, name);
  member = static_cast<double>(*whole);
  return {};
}

Value transfer(std::string& member, const Value* stored, const char* name) {
  return transfer_as_is(member, stored, name);
}

Value transfer(Level& member, const Value* stored, const char* name) {
  if (stored == nullptr)
    return std::visit([](auto& data) { return Value{std::move(data)}; }, member);
  std::visit(
      [&]<class T>(const T& data) {
        if constexpr (std::is_constructible_v<Level, T>) {
          member = data;
        } else {
          refuse_field(name);
        }
      },
      stored->data);
  return {};
}

Value transfer(std::vector<double>& member, const Value* stored, const char* name) {
  return transfer_numbers(member, stored, name);
}

Value transfer(std::vector<Index>& member, const Value* stored, const char* name) {
  return transfer_numbers(member, stored, name);
}

// A list of rows, or of blocks of rows, stands for a matrix, and a flat one for a column.
Value transfer(Matrix& member, const Value* stored, const char* name) {
  if (stored == nullptr || std::holds_alternative<Matrix>(stored->data))
    return transfer_as_is(member, stored, name);
  const List* listed = std::get_if<List>(&stored->data);
  if (listed != nullptr && !listed->empty() &&
      std::holds_alternative<Matrix>(listed->front().data)) {
    member = stacked(*listed, name);
    return {};
  }
  std::vector<std::vector<double>> rows(1);
  if (listed == nullptr || listed->empty() || !std::holds_alternative<List>(listed->front().data)) {
    transfer(rows[0], stored, name);
    member = to_matrix(map(rows[0]));
    return {};
  }
  transfer(rows, stored, name);
  if (std::ranges::any_of(rows, [&](const auto& row) { return row.size() != rows[0].size(); }))
    refuse_field(name);
  member = Matrix(std::ssize(rows), std::ssize(rows[0]));
  for (Index i = 0; i < member.rows(); ++i) map(member).row(i) = map(rows[i]);
  return {};
}

}  // namespace gramfit::detail
