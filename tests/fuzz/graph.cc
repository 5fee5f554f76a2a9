// STG, and the JSON formats, which the same reader tells from it.

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "tests/fuzz/targets.h"
#include "tools/graphs/read.h"
#include "tools/graphs/text.h"

namespace tideline::fuzz {
namespace {

using graphs::TaskGraph;

void check_message(std::string_view message) {
  require(message.starts_with("file:") && graphs::printable(message) == message);
}

std::optional<TaskGraph> parse(std::string bytes) {
  try {
    return graphs::parse_graph(std::move(bytes), "file", check_message);
  } catch (const graphs::FileError& error) {
    check_message(error.what());
    return std::nullopt;
  }
}

bool is_quantity(double value) { return std::isfinite(value) && !std::signbit(value); }

/// What task_graph.h promises.
void check(const TaskGraph& graph) {
  std::set<std::string_view> ids;
  for (const graphs::Task& task : graph.tasks) {
    require(ids.insert(task.id).second);
    require(is_quantity(task.cost) && std::ranges::all_of(task.node_times, is_quantity));
    require(is_quantity(task.input_size) && is_quantity(task.output_size));
    require(task.node_times.empty() || task.node_times.size() == graph.network.nodes.size());
  }
  std::pair<graphs::TaskIndex, graphs::TaskIndex> last = {0, 0};
  for (const graphs::Edge& edge : graph.edges) {
    require(edge.source < edge.target && edge.target < graph.tasks.size());
    require(std::exchange(last, {edge.target, edge.source}) < std::pair(edge.target, edge.source));
    require(is_quantity(edge.size) && edge.size <= graph.tasks[edge.source].output_size);
  }
  // A cost or a size over a speed is a time.
  const auto is_speed = [](double speed) { return speed > 0 && std::isfinite(1e150 / speed); };
  for (const auto& node : graph.network.nodes) require(is_speed(node.speed));
  for (const auto& link : graph.network.links) {
    require(std::max(link.first, link.second) < graph.network.nodes.size() && is_speed(link.speed));
  }
}

/// ASCII `text` as Notepad saves it: in UTF-16, with a byte-order mark and CRLF.
std::string as_on_windows(std::string_view text) {
  std::string bytes = "\xff\xfe";
  for (const char c : text) {
    if (c == '\n') bytes += {'\r', '\0'};
    bytes += {c, '\0'};
  }
  return bytes;
}

}  // namespace

bool graph(std::string_view bytes) {
  const std::optional<TaskGraph> graph = parse(std::string(bytes));
  if (graph) check(*graph);
  if (std::ranges::all_of(bytes, [](char c) { return c > 0 && c != '\r'; })) {
    require(parse(as_on_windows(bytes)) == graph);
  }
  return graph.has_value();
}

}  // namespace tideline::fuzz
