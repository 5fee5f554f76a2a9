#include "tools/cli/graph_input.h"

#include <fmt/format.h>

#include "tools/cli/command.h"
#include "tools/graphs/read.h"

namespace tideline::cli {

graphs::TaskGraph read_graph_input(const std::string& path) {
  try {
    return graphs::read_graph(
        path, [](const std::string& text) { fmt::print(stderr, "tideline: warning: {}\n", text); });
  } catch (const graphs::FileError& error) {
    throw UsageError(error.what());
  }
}

}  // namespace tideline::cli
