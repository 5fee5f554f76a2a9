#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tools/graphs/task_graph.h"

namespace tideline::graphs {

/// A file that cannot be read, or is wrong. The message is one line that is safe to print, as in:
/// robot.stg:12: unknown task "91"
class FileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Receives a message, in the form of a `FileError`, for each place where an accepted file may not
/// say what its author meant.
using WarningHandler = std::function<void(const std::string&)>;

/// Reads an STG, WfFormat or DAGBench file, which may be a pipe. The format is detected from the
/// content.
TaskGraph read_graph(const std::string& path, const WarningHandler& warn = nullptr);

/// Like `read_graph`, for a file's bytes. Messages call the file `name`.
TaskGraph parse_graph(std::string bytes, std::string_view name,
                      const WarningHandler& warn = nullptr);

}  // namespace tideline::graphs
