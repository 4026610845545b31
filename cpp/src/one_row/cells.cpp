#include "one_row/cells.hpp"

#include "basis/placement.hpp"
#include "runtime/refuse.hpp"

namespace gramfit::detail {
namespace {

// Python names a column by its name or position, and a combined key by a list of those.
std::string label_text(const Value* label, const std::string& otherwise) {
  if (label == nullptr) return otherwise;
  if (const auto* name = std::get_if<std::string>(&label->data)) return *name;
  if (const auto* position = std::get_if<std::int64_t>(&label->data)) return join("x", *position);
  const auto* parts = std::get_if<List>(&label->data);
  if (parts == nullptr || parts->empty()) return otherwise;
  std::string name;
  for (const Value& part : *parts) name += join(name.empty() ? "" : ":", label_text(&part, "?"));
  return name;
}

const Value* item_of(const List& list, Index place) {
  return place < std::ssize(list) ? &list[place] : nullptr;
}

}  // namespace

InputList::InputList(const Layout& layout, const Value& context) : layout_(layout) {
  if (std::holds_alternative<std::monostate>(context.data)) return;
  std::vector<Names> derived;
  Archive given(context);
  given("derived", derived)("factors", factors_)("slopes", slopes_)("by", by_)("offset", offset_);
  for (const Names& pair : derived) {
    require_field(pair.size() == 2, "derived");
    derived_[pair[0]] = pair[1];
  }
  for (const List& parts : slopes_) require_field(parts.size() >= 2, "slopes");
}

Index InputList::named(const std::string& name, const Levels* levels) {
  const bool text = levels != nullptr && levels->texts() > 0;
  const auto [place, added] = of_name_.try_emplace({name, text}, std::ssize(inputs));
  if (added) inputs.push_back({name, {}, derived_.contains(name) ? derived_[name] : ""});
  if (levels != nullptr && inputs[place->second].levels.empty())
    inputs[place->second].levels = levels->list();
  return place->second;
}

Index InputList::column(Index column, const Levels* levels) {
  return named(layout_.names ? layout_.names->at(column) : join("x", column), levels);
}

Index InputList::factor(Index number, const Levels& levels) {
  const Value* label = item_of(factors_, number);
  const bool counted = label != nullptr && std::holds_alternative<std::int64_t>(label->data);
  return named(label_text(counted ? nullptr : label, join("absorb", number)), &levels);
}

Index InputList::slope_key(Index number, const Levels& levels) {
  const Value* label = number < std::ssize(slopes_) ? slopes_[number].data() : nullptr;
  return named(label_text(label, join("key", number)), &levels);
}

Index InputList::slope_input(Index number, Index input) {
  const Value* label = number < std::ssize(slopes_)
                           ? item_of(list_of(slopes_[number][1], "slopes"), input)
                           : nullptr;
  return named(label_text(label, join("slope", number, "_", input)), nullptr);
}

Index InputList::group(const Levels& levels) { return named(label_text(&by_, "by"), &levels); }

Index InputList::offset() { return named(has_offset() ? offset_ : "(offset)", nullptr); }

}  // namespace gramfit::detail
