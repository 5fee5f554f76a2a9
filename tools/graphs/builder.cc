#include "tools/graphs/builder.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <utility>

#include "tools/graphs/limits.h"
#include "tools/graphs/text.h"

namespace tideline::graphs {
namespace {

/// Sorts the edges as `TaskGraph` has them, and merges those between the same tasks.
void merge(std::vector<Edge>& edges) {
  const auto ends = [](const Edge& edge) { return std::pair(edge.target, edge.source); };
  // With the size in the key, sums are rounded alike in whatever order the file has their terms.
  std::ranges::sort(edges, {}, [&](const Edge& edge) { return std::pair(ends(edge), edge.size); });
  std::size_t kept = 0;
  for (const Edge& edge : edges) {
    if (kept != 0 && ends(edges[kept - 1]) == ends(edge)) {
      edges[kept - 1].size += edge.size;
    } else {
      edges[kept++] = edge;
    }
  }
  edges.resize(kept);
}

std::uint32_t hash_of(std::string_view id) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(id));
}

}  // namespace

std::size_t GraphBuilder::slot_of(std::string_view id, std::uint32_t hash) const {
  const std::size_t mask = by_id_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot& slot = by_id_[at];
    if (slot.task == Slot::kFree || (slot.hash == hash && tasks_[slot.task].id == id)) return at;
  }
}

void GraphBuilder::grow_table() {
  for (const Slot& slot : std::exchange(by_id_, std::vector<Slot>(2 * by_id_.size()))) {
    if (slot.task != Slot::kFree) by_id_[slot_of(tasks_[slot.task].id, slot.hash)] = slot;
  }
}

TaskIndex GraphBuilder::add_task(Task task, Line line) {
  if (tasks_.size() == kMaxTasks) throw_at(line, "it is over the limit of {} tasks", kMaxTasks);
  if (2 * tasks_.size() == by_id_.size()) grow_table();
  const std::uint32_t hash = hash_of(task.id);
  Slot& slot = by_id_[slot_of(task.id, hash)];
  if (slot.task != Slot::kFree) {
    throw_at(line, "duplicate task {}, which line {} already has", quote(task.id),
             static_cast<std::size_t>(lines_[slot.task]));
  }
  slot = {hash, static_cast<TaskIndex>(tasks_.size())};
  tasks_.push_back(std::move(task));
  lines_.push_back(line);
  return slot.task;
}

bool GraphBuilder::contains(std::string_view id) const {
  return by_id_[slot_of(id, hash_of(id))].task != Slot::kFree;
}

TaskIndex GraphBuilder::find(std::string_view id, Line line) const {
  const TaskIndex task = by_id_[slot_of(id, hash_of(id))].task;
  if (task == Slot::kFree) throw_at(line, "unknown task {}", quote(id));
  return task;
}

void GraphBuilder::add_edge(Edge edge, Line line) {
  if (edges_.size() == kMaxEdges) throw_at(line, "it is over the limit of {} edges", kMaxEdges);
  edges_.push_back(edge);
}

TaskGraph GraphBuilder::finish(Format format) && {
  TaskGraph graph{.format = format};
  graph.tasks.reserve(tasks_.size());
  std::vector<TaskIndex> position(tasks_.size());
  for (const TaskIndex task : topological_order()) {
    position[task] = static_cast<TaskIndex>(graph.tasks.size());
    graph.tasks.push_back(std::move(tasks_[task]));
  }
  graph.edges = std::move(edges_);
  for (Edge& edge : graph.edges) edge = {position[edge.source], position[edge.target], edge.size};
  merge(graph.edges);
  for (const Edge& edge : graph.edges) {
    double& output_size = graph.tasks[edge.source].output_size;
    output_size = std::max(output_size, edge.size);
  }
  return graph;
}

std::vector<TaskIndex> GraphBuilder::topological_order() const {
  // The successors of task t are successors[first[t]] up to successors[first[t + 1]].
  std::vector<std::size_t> first(tasks_.size() + 1);
  std::vector<TaskIndex> successors(edges_.size());
  std::vector<TaskIndex> unmet(tasks_.size());
  for (const Edge& edge : edges_) ++first[edge.source], ++unmet[edge.target];
  std::partial_sum(first.begin(), first.end(), first.begin());
  for (const Edge& edge : edges_) successors[--first[edge.source]] = edge.target;

  // Of the ready tasks, the least id goes first. Shorter ids are less, so that 9 precedes 10.
  const auto later = [&](TaskIndex left, TaskIndex right) {
    const std::string& a = tasks_[left].id;
    const std::string& b = tasks_[right].id;
    return a.size() != b.size() ? a.size() > b.size() : a > b;
  };
  std::priority_queue<TaskIndex, std::vector<TaskIndex>, decltype(later)> ready(later);
  for (TaskIndex task = 0; task < tasks_.size(); ++task) {
    if (unmet[task] == 0) ready.push(task);
  }
  std::vector<TaskIndex> order;
  order.reserve(tasks_.size());
  while (!ready.empty()) {
    const TaskIndex task = order.emplace_back(ready.top());
    ready.pop();
    for (std::size_t i = first[task]; i < first[task + 1]; ++i) {
      if (--unmet[successors[i]] == 0) ready.push(successors[i]);
    }
  }
  if (order.size() != tasks_.size()) throw_cycle(unmet);
  return order;
}

void GraphBuilder::throw_cycle(const std::vector<TaskIndex>& unmet) const {
  // Each stuck task waits for another one, so a walk back along them ends up on a cycle.
  std::vector<TaskIndex> waits_for(tasks_.size());
  TaskIndex start = 0;
  for (const Edge& edge : edges_) {
    if (unmet[edge.source] != 0) start = waits_for[edge.target] = edge.source;
  }
  for (std::size_t step = 0; step < tasks_.size(); ++step) start = waits_for[start];
  std::vector<TaskIndex> cycle{start};
  while (waits_for[cycle.back()] != start) cycle.push_back(waits_for[cycle.back()]);
  std::ranges::reverse(cycle);
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));

  constexpr std::size_t kShown = 8;
  std::string path;
  for (std::size_t i = 0; i < std::min(cycle.size(), kShown); ++i) {
    path += quote(tasks_[cycle[i]].id) + " -> ";
  }
  if (cycle.size() > kShown) path += std::to_string(cycle.size() - kShown) + " more -> ";
  throw_at(lines_[cycle[0]], "the tasks form a cycle: {}{}", path, quote(tasks_[cycle[0]].id));
}

}  // namespace tideline::graphs
