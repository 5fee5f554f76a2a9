#include "tools/graphs/unknown_keys.h"

#include <algorithm>

#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

/// An empty list or object has no shape, since ignoring it loses nothing.
bool has_shape(JsonValue value, ValueShape shape) {
  if (shape == ValueShape::kNumber) return value.is_number();
  return value.has_children() && value.is_array() == (shape == ValueShape::kList);
}

}  // namespace

void check_unread_edges(const GraphBuilder& builder, const EdgePlaces& places,
                        std::string_view edge_key) {
  if (builder.has_edges()) return;
  const auto names_a_task = [&](JsonValue value) {
    return value.contains_text([&](std::string_view text) { return builder.contains(text); });
  };
  const auto throw_for = [&](JsonValue member) {
    throw_at(member.line(),
             "the graph has no edges, and has the unknown key {}; give edges as {}, or remove that "
             "key if it holds none",
             quote(member.key()), quote(edge_key));
  };
  for (const JsonValue& member : places.parent_of_tasks.unknown_members()) {
    if (has_shape(member, ValueShape::kList) || names_a_task(member)) throw_for(member);
  }
  for (const std::span<const JsonValue> objects : {places.tasks, places.outer}) {
    for (const JsonValue& object : objects) {
      for (const JsonValue& member : object.unknown_members()) {
        if (member.is_array() && names_a_task(member)) throw_for(member);
      }
    }
  }
}

void warn_if_renamed(std::span<const JsonValue> objects,
                     std::initializer_list<std::string_view> keys, ValueShape shape,
                     Warnings& warnings) {
  for (const std::string_view key : keys) {
    if (std::ranges::any_of(objects, [&](JsonValue in) { return in.find(key).has_value(); }))
      return;
  }
  for (const JsonValue& object : objects) {
    for (const JsonValue& member : object.unknown_members()) {
      if (!has_shape(member, shape)) continue;
      return warnings.add(member.line(), "there is no {} here, and the unknown key {} is ignored",
                          quote(*keys.begin()), quote(member.key()));
    }
  }
}

}  // namespace tideline::graphs
