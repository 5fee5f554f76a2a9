#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tools/graphs/problem.h"
#include "tools/graphs/task_graph.h"

namespace tideline::graphs {

/// Takes tasks and edges in a file's order, and makes the checks that all formats share. Each
/// failed check throws a `Problem`. Task indices here follow the order of `add_task`.
class GraphBuilder {
 public:
  TaskIndex add_task(Task task, Line line);
  Task& task(TaskIndex index) { return tasks_[index]; }
  std::size_t size() const { return tasks_.size(); }
  bool has_edges() const { return !edges_.empty(); }
  bool contains(std::string_view id) const;

  /// The task that an earlier `add_task` gave this id.
  TaskIndex find(std::string_view id, Line line) const;

  /// Edges between the same two tasks become one, with the sum of their sizes.
  void add_edge(Edge edge, Line line);

  /// Sorts the tasks topologically, or throws a `Problem` that names a cycle.
  TaskGraph finish(Format format) &&;

 private:
  /// A slot of a hash table with open addressing. With a node-based map, cache misses took half of
  /// the time.
  struct Slot {
    static constexpr TaskIndex kFree = ~TaskIndex{0};

    std::uint32_t hash = 0;
    TaskIndex task = kFree;
  };

  /// The slot that has this id, or the free slot where the id belongs.
  std::size_t slot_of(std::string_view id, std::uint32_t hash) const;
  void grow_table();
  std::vector<TaskIndex> topological_order() const;
  [[noreturn]] void throw_cycle(const std::vector<TaskIndex>& unmet) const;

  std::vector<Task> tasks_;
  std::vector<Line> lines_;  // By task.
  std::vector<Edge> edges_;
  std::vector<Slot> by_id_ = std::vector<Slot>(16);  // A power of two, and at most half full.
};

}  // namespace tideline::graphs
