#pragma once

#include <string_view>

#include "tools/graphs/json.h"
#include "tools/graphs/task_graph.h"

/// A reader for each format. Each throws a `Problem` for a file that is wrong.
namespace tideline::graphs {

/// `text` is the result of `decode_text`.
TaskGraph parse_stg(std::string_view text, Warnings& warnings);

/// The next three take the whole document. `parse_wfformat` reads WfFormat 1.5.
TaskGraph parse_wfformat(JsonValue root, Warnings& warnings);

/// Reads WfFormat 1.0 to 1.4.
TaskGraph parse_legacy_wfformat(JsonValue root, Warnings& warnings);

TaskGraph parse_dagbench(JsonValue root, Warnings& warnings);

}  // namespace tideline::graphs
