// Between a struct and its stored form. A struct lists its members once, in an overload of
// fields(archive, part), which serves for writing and for reading.
#pragma once

#include <gramfit/data.hpp>
#include <gramfit/value.hpp>
#include <optional>

namespace gramfit::detail {

class Archive {
 public:
  /// For writing.
  Archive() = default;
  /// For reading. The value must outlive this object. Throws unless it is a record.
  explicit Archive(const Value& stored);

  [[nodiscard]] bool reading() const { return stored_ != nullptr; }
  /// Writing moves the member away. Reading leaves it as it is if the record lacks it, and throws
  /// if it has the wrong type.
  template <class T>
  Archive& operator()(const char* name, T& member);
  /// One field, which must be there unless T is optional.
  template <class T>
  [[nodiscard]] T get(const char* name) const;
  /// Null if it is absent.
  [[nodiscard]] const Value* find(const char* name) const;
  Record take() && { return std::move(written_); }

 private:
  const Record* stored_ = nullptr;
  Record written_;
};

/// The same text for values that are equal. Numbers count by value, and functions do not count.
std::string key_of(const Value& value);

// Each of these moves a member to a value, or if `stored` is not null, reads it from there. `name`
// is for errors.
Value transfer(Value& member, const Value* stored, const char* name);
Value transfer(bool& member, const Value* stored, const char* name);
Value transfer(int& member, const Value* stored, const char* name);
Value transfer(Index& member, const Value* stored, const char* name);
Value transfer(double& member, const Value* stored, const char* name);
Value transfer(std::string& member, const Value* stored, const char* name);
Value transfer(Level& member, const Value* stored, const char* name);
Value transfer(std::vector<double>& member, const Value* stored, const char* name);
Value transfer(std::vector<Index>& member, const Value* stored, const char* name);
Value transfer(Matrix& member, const Value* stored, const char* name);

const List& list_of(const Value& stored, const char* name);
[[noreturn]] void refuse_field(const char* name);
inline void require_field(bool possible, const char* name) {
  if (!possible) refuse_field(name);
}

template <class Part>
  requires requires(Archive& archive, Part& part) { fields(archive, part); }
Value transfer(Part& member, const Value* stored, const char* /*name*/) {
  Archive archive = stored != nullptr ? Archive(*stored) : Archive();
  fields(archive, member);
  return {std::move(archive).take()};
}

template <class T>
Value transfer(std::vector<T>& members, const Value* stored, const char* name) {
  List written;
  if (stored == nullptr) {
    written.reserve(members.size());
    for (T& member : members) written.push_back(transfer(member, nullptr, name));
  } else {
    // One at a time, so that a false list fails before it has cost much.
    members.clear();
    for (const Value& item : list_of(*stored, name)) transfer(members.emplace_back(), &item, name);
  }
  return {std::move(written)};
}

template <class T>
Value transfer(std::optional<T>& member, const Value* stored, const char* name) {
  if (stored != nullptr && stored->data.index() != 0) member.emplace();
  return member ? transfer(*member, stored, name) : Value();
}

template <class T>
Value to_value(T member) {
  return transfer(member, nullptr, "");
}

template <class T>
Archive& Archive::operator()(const char* name, T& member) {
  if (!reading()) {
    written_.push_back({name, transfer(member, nullptr, name)});
  } else if (const Value* found = find(name)) {
    transfer(member, found, name);
  }
  return *this;
}

template <class T>
T Archive::get(const char* name) const {
  const Value none;
  const Value* found = find(name);
  T member{};
  transfer(member, found != nullptr ? found : &none, name);
  return member;
}

}  // namespace gramfit::detail
