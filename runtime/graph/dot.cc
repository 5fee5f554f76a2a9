// Graphs and plans in Graphviz's language.

#include <string>

#include <tideline/graph.h>
#include <tideline/plan.h>

#include "base/errors.h"
#include "base/text.h"
#include "runtime/graph/recorder.h"
#include "scheduler/planning/dependencies.h"

namespace tideline {
namespace {

std::string dot_node(std::size_t id, std::string_view name) {
  return str_format("t{} [label=\"{}\"];\n", id, dot_label(name.empty() ? "task" : name));
}

}  // namespace

std::string Graph::dot() const {
  std::unique_lock lock = recorder().lock();
  std::shared_ptr<const scheduler::Recorded> recorded = recorder_->snapshot();
  lock.unlock();
  recorded = flatten(std::move(recorded));
  const planning::Dependencies dependencies = find_dependencies(recorded->graph);
  const planning::Graph graph = recorded->graph.with(dependencies.added);
  const planning::CsrLists& edges = dependencies.predecessors;
  std::string text = "digraph tasks {\n  node [shape=box];\n";
  for (planning::NodeId node = 0; node < graph.size(); ++node) {
    text += "  " + dot_node(node, graph.name(node));
    for (const planning::NodeId earlier : edges[node])
      text += str_format("  t{} -> t{};\n", earlier, node);
  }
  return text + "}\n";
}

std::string Plan::dot() const {
  const auto [pieces, tasks, makespan] = layout();
  std::string text = "digraph plan {\n  compound=true;\n  newrank=true;\n  node [shape=box];\n";
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const PlanLayout::Piece& piece = pieces[id];
    text += str_format("  subgraph cluster_{0} {{\n    label=\"piece {0} on {1}\";\n", id,
                       piece.device->name());
    for (const std::size_t task : piece.tasks) {
      text += "    " + dot_node(task, tasks[task].name);
      for (const std::size_t earlier : tasks[task].waits)
        text += str_format("    t{} -> t{};\n", earlier, task);
    }
    text += "  }\n";
    for (const std::size_t earlier : piece.waits) {
      text += str_format("  t{} -> t{} [ltail=cluster_{}, lhead=cluster_{}, style=dashed];\n",
                         pieces[earlier].tasks.back(), piece.tasks.front(), earlier, id);
    }
  }
  return text + "}\n";
}

}  // namespace tideline
