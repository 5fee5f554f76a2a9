#pragma once

#include <string>

#include "tools/graphs/task_graph.h"

namespace tideline::cli {

/// Reads the graph file that a command was given, and prints its warnings on standard error. Throws
/// a `UsageError` if the file is wrong.
graphs::TaskGraph read_graph_input(const std::string& path);

}  // namespace tideline::cli
