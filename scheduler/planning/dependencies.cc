#include "scheduler/planning/dependencies.h"

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <string>

#include "base/errors.h"
#include "scheduler/regions/hazard_cell.h"
#include "scheduler/regions/join_tree.h"
#include "scheduler/regions/reader_index.h"
#include "scheduler/regions/region_map.h"

namespace tideline::planning {
namespace {

struct NodeRef {
  NodeId id = kNone;
  explicit operator bool() const { return id != kNone; }
  friend bool operator==(const NodeRef&, const NodeRef&) = default;
};

struct Cell : scheduler::HazardCell<NodeRef> {
  bool is_input = false;  // The bytes have been read, and not yet written.
  friend bool operator==(const Cell&, const Cell&) = default;
};

using JoinTree = scheduler::JoinTree<NodeRef>;

/// The hazards of one resource. Once its cells have cost far more steps than there were accesses,
/// it adds a `ReaderIndex` and a `JoinTree`, so that nodes with many predecessors share joins.
class ResourceHazards {
 public:
  explicit ResourceHazards(std::size_t size) : cells_(size) {}

  const scheduler::RegionMap<Cell>& cells() const { return cells_; }

  /// Whether the cells have exceeded their budget of steps. Until then, `prepare` does nothing.
  bool is_costly() const { return credit_ < 0; }

  /// Creates the joins that an access will depend on, with `add_join(inputs)`. Joins precede their
  /// node, so call this for all of a node's accesses before the first `add`.
  template <class AddJoin, class OnInput>
  [[gnu::noinline]] void prepare(const Region& region, AccessMode mode, AddJoin add_join,
                                 OnInput on_input) {
    if (is_costly() && !indices_) build_indices();
    if (!indices_) return;
    if (mode == AccessMode::kRead)
      return prepared_.push_back(joined_writers(region, add_join, on_input));
    indices_->readers.shorten_lists(region, [&](auto& readers) {
      JoinTree::Inputs inputs;
      for (const NodeRef reader : readers) inputs.push_back({reader, {}});
      readers.reset();
      readers.push_back(add_join(inputs));
    });
  }

  /// Records an access. Calls `add_edge(earlier, bytes)` for each conflicting node, with the bytes
  /// that must move, and `on_input(part)` for the bytes that come from before the run.
  template <class AddEdge, class OnInput>
  void add(NodeRef node, const Region& region, AccessMode mode, AddEdge add_edge,
           OnInput on_input) {
    const bool reads_only = mode == AccessMode::kRead;
    const auto add_conflicts = [&](const auto& cell, const Region& part) {
      cell.for_each_conflict(mode, [&](NodeRef earlier, bool) {
        add_edge(earlier, earlier == cell.writer && needs_contents(mode) ? part.bytes() : 0);
      });
    };
    if (indices_ && reads_only) return read_by_indices(node, region, add_edge);
    if (indices_) write_in_indices(region, add_conflicts);
    const std::size_t cells_before = cells_.cells();
    std::size_t longest = 0;
    cells_.update(region, [&](Cell& cell, const Region& part) {
      const bool is_input = !cell.writer && is_reading(mode);
      // Listed apart, because a flag in the cell would keep cells with one writer from merging.
      if (!reads_only && (is_input || cell.is_input)) overwritten_inputs_.push_back(part);
      cell.is_input = reads_only && is_input;
      if (!cell.writer && needs_contents(mode)) on_input(part);
      add_conflicts(cell, part);
      longest = std::max(longest, cell.readers.size());
      if (reads_only && !cell.readers.empty()) --credit_;
      cell.note(node, mode);
    });
    // Splitting a cell copies its list of readers.
    if (cells_.cells() > cells_before) credit_ -= static_cast<std::ptrdiff_t>(longest);
    credit_ += kStepsPerAccess;
  }

  void finish(Dependencies& result) {
    result.overwritten_inputs.push_back(std::move(overwritten_inputs_));
    std::vector<Exit>& exits = result.exits.emplace_back();
    if (cells_.size() == 0) return;
    const auto add_exit = [&](const auto& cell, const Region& part) {
      if (!cell.writer && cell.readers.empty()) return;
      exits.push_back(
          {part, cell.writer.id, static_cast<std::uint32_t>(result.exit_readers.size())});
      for (const NodeRef reader : cell.readers) result.exit_readers.items.push_back(reader.id);
      result.exit_readers.close();
    };
    cells_.update(whole(), add_exit);
    if (indices_) indices_->readers.take(whole(), add_exit);
  }

 private:
  static constexpr std::ptrdiff_t kStepsPerAccess = 32;

  Region whole() const { return scheduler::linear(0, cells_.size()); }

  template <class AddEdge>
  [[gnu::noinline]] void read_by_indices(NodeRef node, const Region& region, AddEdge add_edge) {
    indices_->readers.add(node, region);
    for (const auto& [writer, part] : prepared_.front()) add_edge(writer, part.bytes());
    prepared_.pop_front();
  }

  template <class Visit>
  [[gnu::noinline]] void write_in_indices(const Region& region, Visit visit_readers) {
    indices_->writers.invalidate(region);
    indices_->readers.take(region, visit_readers);
  }

  template <class AddJoin, class OnInput>
  JoinTree::Inputs joined_writers(const Region& region, AddJoin add_join, OnInput on_input) {
    struct Source {
      void collect(const Region& bytes, JoinTree::Inputs& inputs) const {
        cells.update(bytes, [&](Cell& cell, const Region& part) {
          cell.is_input = !cell.writer;
          cell.writer ? inputs.push_back({cell.writer, part}) : on_input(part);
        });
      }
      static bool is_usable(NodeRef) { return true; }

      scheduler::RegionMap<Cell>& cells;
      AddJoin join;
      OnInput on_input;
    } source{cells_, add_join, on_input};
    return indices_->writers.read(region, cells_, source);
  }

  void build_indices() {
    indices_ = std::make_unique<Indices>(scheduler::ReaderIndex<NodeRef>(cells_.size()),
                                         JoinTree(cells_.size()));
    cells_.update(whole(), [&](Cell& cell, const Region& part) {
      for (const NodeRef reader : cell.readers) indices_->readers.add(reader, part);
      cell.readers.reset();
    });
  }

  scheduler::RegionMap<Cell> cells_;
  struct Indices {
    scheduler::ReaderIndex<NodeRef> readers;
    JoinTree writers;
  };
  std::unique_ptr<Indices> indices_;
  std::list<JoinTree::Inputs> prepared_;  // For each read of the next node.
  std::ptrdiff_t credit_ = 0;
  std::vector<Region> overwritten_inputs_;
};

/// Finds the dependencies in one pass over a graph. Each node gets its final id on the way, which
/// is its position once the added nodes are inserted.
class Analysis {
 public:
  Analysis(const Graph& graph, const AnalysisOptions& options)
      : graph_(graph),
        options_(options),
        explicit_edges_(CsrLists::group(graph.size(), [&](auto emit) {
          for (const auto& [from, to] : graph.edges) emit(to, from);
        })) {
    hazards_.reserve(graph.resources.size());
    for (const Resource& resource : graph.resources) hazards_.emplace_back(resource.size);
    final_ids_.reserve(graph.size());
    last_edge_.reserve(graph.size());
    result_.predecessors.offsets.reserve(graph.size() + 1);
  }

  Dependencies run() && {
    for (NodeId node = 0; node < graph_.size(); ++node) add(node);
    for (const std::size_t edge : backward_edges_)
      result_.predecessors.items[edge] = final_ids_[result_.predecessors.items[edge]];
    for (ResourceHazards& resource : hazards_) resource.finish(result_);
    return std::move(result_);
  }

 private:
  NodeId next_id() const { return static_cast<NodeId>(last_edge_.size()); }

  /// Adds an edge from `earlier` to the node that is being built.
  void add_edge(NodeId earlier, std::size_t bytes) {
    if (earlier == next_id()) return;
    std::uint32_t& edge = last_edge_[earlier];
    if (edge == kNone || edge < result_.predecessors.offsets.back()) edge = append_edge(earlier);
    // A fill is placed on its user's device, so its bytes never move.
    if (options_.with_data && !is_fill_[earlier]) result_.bytes[edge] += static_cast<double>(bytes);
  }

  std::uint32_t append_edge(NodeId earlier) {
    result_.predecessors.items.push_back(earlier);
    if (options_.with_data) result_.bytes.push_back(0);
    return static_cast<std::uint32_t>(result_.predecessors.items.size() - 1);
  }

  NodeRef close_node(bool is_fill = false) {
    result_.predecessors.close();
    if (options_.with_data) is_fill_.push_back(is_fill);
    last_edge_.push_back(kNone);
    return {next_id() - 1};
  }

  [[gnu::flatten]] void add(NodeId node) {
    if (options_.zeroes_scratch) add_zero_fills(node);
    const std::size_t first_input = result_.inputs.size();
    const auto note_inputs_of = [&](const Operand& operand) {
      return [this, resource = operand.resource](const Region& part) {
        if (options_.with_data) result_.inputs.push_back({kNone, resource, part});
      };
    };
    const auto add_join = [&](const JoinTree::Inputs& inputs) {
      for (const auto& [earlier, part] : inputs) add_edge(earlier.id, part.bytes());
      result_.added.push_back({node});
      return close_node();
    };
    if (may_need_joins_) {
      graph_.for_each_access(node, [&](const Operand& operand) {
        hazards_[operand.resource].prepare(operand.region, operand.planned_mode(), add_join,
                                           note_inputs_of(operand));
      });
    }
    final_ids_.push_back(next_id());
    for (const NodeId earlier : explicit_edges_[node]) {
      earlier < node ? add_edge(final_ids_[earlier], 0)
                     : backward_edges_.push_back(append_edge(earlier));
    }
    graph_.for_each_access(node, [&](const Operand& operand) {
      hazards_[operand.resource].add(
          {next_id()}, operand.region, operand.planned_mode(),
          [&](NodeRef earlier, std::size_t bytes) { add_edge(earlier.id, bytes); },
          note_inputs_of(operand));
      may_need_joins_ |= hazards_[operand.resource].is_costly();
    });
    for (Dependencies::Input& input : std::span(result_.inputs).subspan(first_input))
      input.node = next_id();
    close_node();
  }

  [[gnu::noinline]] void add_zero_fills(NodeId node) {
    std::vector<Operand> fills;
    graph_.for_each_access(node, [&](const Operand& operand) {
      if (!graph_.resources[operand.resource].is_scratch) return;
      auto& is_used =
          used_scratch_.try_emplace(operand.resource, graph_.resources[operand.resource].size)
              .first->second;
      is_used.update(operand.region, [&](bool& was_used, const Region& part) {
        if (!std::exchange(was_used, true) && needs_contents(operand.planned_mode()))
          fills.push_back(
              {.region = part, .resource = operand.resource, .mode = AccessMode::kDiscard});
      });
      is_used.tidy([](bool&) {});
    });
    if (fills.empty()) return;
    const std::vector<NodeId> earlier = some_predecessors(node);
    for (const Operand& fill : fills) {
      for (const NodeId other : earlier) add_edge(other, 0);
      hazards_[fill.resource].add(
          {next_id()}, fill.region, fill.mode, [](NodeRef, std::size_t) {}, [](const Region&) {});
      result_.added.push_back({node, fill});
      close_node(/*is_fill=*/true);
    }
  }

  /// Returns up to `kFewJoinInputs` of the predecessors that `node` is about to get.
  std::vector<NodeId> some_predecessors(NodeId node) const {
    std::vector<NodeId> found;
    const auto note = [&](NodeId earlier) {
      if (found.size() < scheduler::kFewJoinInputs) found.push_back(earlier);
    };
    for (const NodeId earlier : explicit_edges_[node]) note(final_ids_[earlier]);
    graph_.for_each_access(node, [&](const Operand& operand) {
      std::size_t cells = 0;
      hazards_[operand.resource].cells().any_of(
          operand.region, [&](const Cell& cell, const Region&) {
            cell.for_each_conflict(operand.planned_mode(),
                                   [&](NodeRef earlier, bool) { note(earlier.id); });
            return ++cells == scheduler::kFewJoinInputs;
          });
    });
    return found;
  }

  const Graph& graph_;
  const AnalysisOptions options_;
  const CsrLists explicit_edges_;
  std::vector<ResourceHazards> hazards_;
  std::map<ResourceId, scheduler::RegionMap<bool>> used_scratch_;
  std::vector<NodeId> final_ids_;            // By original id.
  std::vector<std::uint32_t> last_edge_;     // By final id: the last edge from that node.
  std::vector<bool> is_fill_;                // By final id.
  std::vector<std::size_t> backward_edges_;  // Edges whose source still has its original id.
  bool may_need_joins_ = false;
  Dependencies result_;
};

[[noreturn]] void throw_cycle_error(const Graph& graph, const CsrLists& predecessors,
                                    const std::vector<std::uint32_t>& unmet) {
  // Each unsorted node has an unsorted predecessor, so walking backwards must reach a cycle.
  const auto is_left = [&](NodeId node) { return unmet[node] != 0; };
  const auto back = [&](NodeId node) { return *std::ranges::find_if(predecessors[node], is_left); };
  std::vector<bool> seen(graph.size());
  NodeId start = 0;
  while (!is_left(start)) ++start;
  for (; !seen[start]; start = back(start)) seen[start] = true;

  constexpr std::size_t kMostNamed = 20;
  std::string text = graph.label(start);
  std::size_t length = 1;
  for (NodeId node = back(start); node != start; node = back(node)) {
    if (++length <= kMostNamed) text += " waits for " + graph.label(node) + ", which";
  }
  if (length > kMostNamed) text += str_format(" through {} more", length - kMostNamed);
  throw_invalid("the graph has a cycle: {} waits for {}", text,
                length == 1 ? "itself" : graph.label(start));
}

}  // namespace

Dependencies find_dependencies(const Graph& graph, const AnalysisOptions& options) {
  return Analysis(graph, options).run();
}

std::vector<NodeId> topological_order(const Graph& graph, const CsrLists& predecessors) {
  const CsrLists successors = CsrLists::group(graph.size(), [&](auto emit) {
    for (NodeId node = 0; node < graph.size(); ++node) {
      for (const NodeId earlier : predecessors[node]) emit(earlier, node);
    }
  });
  std::vector<std::uint32_t> unmet(graph.size());
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (NodeId node = 0; node < graph.size(); ++node) {
    unmet[node] = static_cast<std::uint32_t>(predecessors[node].size());
    if (unmet[node] == 0) ready.push(node);
  }
  std::vector<NodeId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const NodeId later : successors[order.back()]) {
      if (--unmet[later] == 0) ready.push(later);
    }
  }
  if (order.size() != graph.size()) throw_cycle_error(graph, predecessors, unmet);
  return order;
}

[[gnu::flatten]] CsrLists without_implied_edges(const CsrLists& predecessors) {
  constexpr std::size_t kSteps = 256;
  CsrLists kept;
  kept.offsets.reserve(predecessors.offsets.size());
  kept.items.reserve(predecessors.items.size());
  std::vector<NodeId> reached_from(predecessors.size(), kNone);
  std::vector<NodeId> candidates;
  std::vector<NodeId> open;
  for (NodeId node = 0; node < predecessors.size(); ++node) {
    // Only a path through a later predecessor can imply the edge from an earlier one.
    candidates.assign(predecessors[node].begin(), predecessors[node].end());
    std::ranges::sort(candidates, std::greater());
    const auto is_reached = [&](NodeId other) { return reached_from[other] == node; };
    std::size_t steps = kSteps + 4 * candidates.size();
    for (std::size_t index = 0; index < candidates.size(); ++index) {
      if (is_reached(candidates[index])) continue;
      kept.items.push_back(candidates[index]);
      open.assign(1, candidates[index]);
      for (std::size_t next = 0; next < open.size() && steps != 0; ++next) {
        while (candidates.size() > index + 1 && is_reached(candidates.back()))
          candidates.pop_back();
        if (open[next] <= candidates.back()) continue;
        for (const NodeId earlier : kept[open[next]]) {
          if (earlier < candidates.back() || steps == 0) break;
          --steps;
          if (std::exchange(reached_from[earlier], node) != node) open.push_back(earlier);
        }
      }
    }
    kept.close();
  }
  if (kept.items.size() < predecessors.items.size() / 4 * 3) kept.items.shrink_to_fit();
  return kept;
}

}  // namespace tideline::planning
