#include "runtime/graph/descriptions.h"

#include <tideline/device_context.h>

#include "base/errors.h"
#include "base/label.h"
#include "base/text.h"
#include "scheduler/planning/dependencies.h"

namespace tideline {
namespace {

std::string join(const std::vector<std::size_t>& numbers) {
  std::string text;
  for (const std::size_t number : numbers)
    text += str_format("{}{}", text.empty() ? "" : ", ", number);
  return text;
}

std::string dot_node(std::size_t id, std::string_view name) {
  return str_format("t{} [label=\"{}\"];\n", id, dot_label(name.empty() ? "task" : name));
}

}  // namespace

std::string to_dot(const planning::Graph& recorded) {
  const planning::Dependencies dependencies = find_dependencies(recorded);
  const planning::Graph graph = recorded.with(dependencies.added);
  const planning::CsrLists& edges = dependencies.predecessors;
  std::string text = "digraph tasks {\n  node [shape=box];\n";
  for (planning::NodeId node = 0; node < graph.size(); ++node) {
    text += "  " + dot_node(node, graph.name(node));
    for (const planning::NodeId earlier : edges[node])
      text += str_format("  t{} -> t{};\n", earlier, node);
  }
  return text + "}\n";
}

std::string to_dot(const PlanLayout& layout) {
  const auto& [pieces, tasks, makespan] = layout;
  std::string text = "digraph plan {\n  compound=true;\n  newrank=true;\n  node [shape=box];\n";
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const PlanLayout::Piece& piece = pieces[id];
    text += str_format("  subgraph cluster_{0} {{\n    label=\"piece {0} on {1}\";\n", id,
                       piece.device->name());
    for (const std::size_t task : piece.tasks) text += "    " + dot_node(task, tasks[task].name);
    text += "  }\n";
    for (const std::size_t task : piece.tasks) {
      for (const std::size_t earlier : tasks[task].waits)
        text += str_format("  t{} -> t{};\n", earlier, task);
    }
    for (const std::size_t earlier : piece.waits) {
      text += str_format("  t{} -> t{} [ltail=cluster_{}, lhead=cluster_{}, style=dashed];\n",
                         pieces[earlier].tasks.back(), piece.tasks.front(), earlier, id);
    }
  }
  return text + "}\n";
}

std::string describe_pieces(const PlanLayout& layout) {
  const auto& [pieces, tasks, makespan] = layout;
  std::string text;
  for (const PlanLayout::Piece& piece : pieces) {
    text += str_format("piece {} on {}", &piece - pieces.data(), piece.device->name());
    if (&piece != &pieces[piece.leader]) text += str_format(", with piece {}", piece.leader);
    if (!piece.waits.empty()) text += ", after piece " + join(piece.waits);
    if (piece.incoming_bytes != 0) text += str_format(", receives {} bytes", piece.incoming_bytes);
    text += str_format(": {}\n", piece.method);
    for (const std::size_t index : piece.tasks) {
      const PlanLayout::Task& task = tasks[index];
      text += str_format("  {}: {}, in lane {}", index,
                         scheduler::task_label(task.name, task.location), task.lane);
      if (!task.waits.empty()) text += ", after " + join(task.waits);
      text += str_format("; {}\n", task.reason);
    }
  }
  return text;
}

}  // namespace tideline
