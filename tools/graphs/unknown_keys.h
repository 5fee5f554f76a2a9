#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "tools/graphs/builder.h"
#include "tools/graphs/json.h"

/// A reader ignores the keys that it does not know. These checks find such keys that probably hold
/// part of the graph under another name. A reader runs the checks after it has looked up all of its
/// keys.
namespace tideline::graphs {

/// The objects of a document in which its author may have put the edges.
struct EdgePlaces {
  JsonValue parent_of_tasks;
  std::span<const JsonValue> tasks;
  std::span<const JsonValue> outer;  ///< The objects around `parent_of_tasks`.
};

/// Throws if the graph has no edges, and an unknown key may hold them: any list beside the tasks,
/// an object beside the tasks that names a task, or a list in the other places that names a task.
/// `edge_key` is the format's own key for edges.
void check_unread_edges(const GraphBuilder& builder, const EdgePlaces& places,
                        std::string_view edge_key);

enum class ValueShape { kNumber, kList, kObject };

/// Warns if none of `objects` has any of the optional `keys`, and one of them has an unknown key
/// whose value has the same shape. The warning names the first of `keys`.
void warn_if_renamed(std::span<const JsonValue> objects,
                     std::initializer_list<std::string_view> keys, ValueShape shape,
                     Warnings& warnings);

inline void warn_if_renamed(JsonValue object, std::string_view key, ValueShape shape,
                            Warnings& warnings) {
  warn_if_renamed(std::span(&object, 1), {key}, shape, warnings);
}

}  // namespace tideline::graphs
