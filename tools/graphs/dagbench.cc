// DAGBench: tasks with costs, dependencies with sizes, and a network with speeds. As an extension,
// a cost may be a list with a time for each node.

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tools/graphs/builder.h"
#include "tools/graphs/formats.h"
#include "tools/graphs/limits.h"
#include "tools/graphs/text.h"
#include "tools/graphs/unknown_keys.h"

namespace tideline::graphs {
namespace {

double read_speed(JsonValue entry, std::string_view what, std::string_view whose) {
  const JsonValue value = entry.at("speed");
  const double speed = value.quantity(what, whose);
  if (speed < kMinSpeed) {
    throw_at(value.line(), "{} {} is {}, under the limit of {}", what, quote(whose), speed,
             kMinSpeed);
  }
  return speed;
}

Network read_network(JsonValue description, Warnings& warnings) {
  Network network;
  std::unordered_map<std::string_view, std::size_t> by_name;
  for (const JsonValue& entry : description.optional_items("nodes")) {
    const std::string_view name = entry.at("name").text();
    if (!by_name.emplace(name, network.nodes.size()).second) {
      throw_at(entry.line(), "duplicate node {}", quote(name));
    }
    network.nodes.push_back({std::string(name), read_speed(entry, "the speed of node", name)});
  }
  const auto node = [&](JsonValue name) {
    const auto found = by_name.find(name.text());
    if (found == by_name.end()) throw_at(name.line(), "unknown node {}", quote(name.text()));
    return found->second;
  };
  for (const JsonValue& entry : description.optional_items("edges")) {
    const JsonValue source = entry.at("source");
    network.links.push_back({node(source), node(entry.at("target")),
                             read_speed(entry, "the speed of a link from", source.text())});
  }
  warn_if_renamed(description, network.nodes.empty() ? "nodes" : "edges", ValueShape::kList,
                  warnings);
  return network;
}

Task read_task(JsonValue entry, const Network& network) {
  Task task{.id = std::string(entry.at("name").text())};
  const JsonValue cost = entry.at("cost");
  if (!cost.is_array()) {
    task.cost = cost.quantity("the cost of task", task.id);
    return task;
  }
  for (const JsonValue& time : cost.items()) {
    task.cost += task.node_times.emplace_back(time.quantity("a cost of task", task.id));
  }
  if (task.node_times.empty() || task.node_times.size() != network.nodes.size()) {
    throw_at(cost.line(),
             "task {} lists {} costs, but needs one for each of the network's {} nodes",
             quote(task.id), task.node_times.size(), network.nodes.size());
  }
  task.cost /= static_cast<double>(task.node_times.size());
  return task;
}

}  // namespace

TaskGraph parse_dagbench(JsonValue root, Warnings& warnings) {
  const std::optional<JsonValue> description = root.find("network");
  Network network = description ? read_network(*description, warnings) : Network();

  const JsonValue task_graph = root.at("task_graph");
  GraphBuilder builder;
  const std::vector<JsonValue> tasks = task_graph.at("tasks").items();
  for (const JsonValue& entry : tasks) builder.add_task(read_task(entry, network), entry.line());
  const std::vector<JsonValue> dependencies = task_graph.optional_items("dependencies");
  for (const JsonValue& entry : dependencies) {
    const JsonValue source = entry.at("source");
    const JsonValue target = entry.at("target");
    const std::optional<JsonValue> size = entry.find("size");
    builder.add_edge(
        {builder.find(source.text(), source.line()), builder.find(target.text(), target.line()),
         size ? size->quantity("the size of a dependency of task", target.text()) : 0},
        entry.line());
  }
  check_unread_edges(builder, {task_graph, tasks, std::span(&root, 1)}, "dependencies");
  warn_if_renamed(dependencies, {"size"}, ValueShape::kNumber, warnings);
  warn_if_renamed(root, "network", ValueShape::kObject, warnings);

  TaskGraph graph = std::move(builder).finish(Format::kDagBench);
  graph.network = std::move(network);
  return graph;
}

}  // namespace tideline::graphs
