#include "scheduler/planning/dependencies.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <queue>
#include <string>

#include "base/errors.h"
#include "scheduler/crowd.h"
#include "scheduler/hazard_cell.h"
#include "scheduler/region_map.h"

namespace tideline::planning {
namespace {

struct NodeRef {
  NodeId id = kNone;
  explicit operator bool() const { return id != kNone; }
  friend bool operator==(const NodeRef&, const NodeRef&) = default;
};

struct Cell : scheduler::HazardCell<NodeRef> {
  bool is_input = false;  // It has been read, and has no writer.
  friend bool operator==(const Cell&, const Cell&) = default;
};

/// The hazards of one slot. Its readers move to a crowd once their cells have cost far more steps
/// than there were accesses.
class SlotHazards {
 public:
  explicit SlotHazards(std::size_t size) : cells_(size) {}

  /// Notes an access, and calls `visit(cell, part, is_input)` for what was there before.
  template <class Visit>
  void add(NodeRef node, const Region& region, AccessMode mode, Visit visit) {
    const bool reads_only = mode == AccessMode::kRead;
    if (crowd_ && reads_only) crowd_->add(node, region);
    if (crowd_ && !reads_only) {
      crowd_->take(region, [&](const auto& cell, const Region& part) { visit(cell, part, false); });
    }
    const std::size_t cells_before = cells_.cells();
    std::size_t longest = 0;
    cells_.update(region, [&](Cell& cell, const Region& part) {
      const bool is_input = !cell.writer && is_reading(mode);
      // Kept in the cell, this would set apart bytes that have one writer, for all later accesses.
      if (!reads_only && (is_input || cell.is_input)) overwritten_inputs_.push_back(part);
      cell.is_input = reads_only && is_input;
      visit(cell, part, !cell.writer && needs_contents(mode));
      longest = std::max(longest, cell.readers.size());
      if (reads_only && !cell.readers.empty()) --credit_;
      cell.note(crowd_ && reads_only ? NodeRef() : node, mode);
    });
    // A cut copies a list.
    if (cells_.cells() > cells_before) credit_ -= static_cast<std::ptrdiff_t>(longest);
    credit_ += kStepsForEach;
    if (credit_ < 0 && !crowd_) gather_crowd();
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
    if (crowd_) crowd_->take(whole(), add_exit);
  }

 private:
  static constexpr std::ptrdiff_t kStepsForEach = 32;

  Region whole() const { return scheduler::linear(0, cells_.size()); }

  void gather_crowd() {
    crowd_ = std::make_unique<scheduler::Crowd<NodeRef>>(cells_.size());
    cells_.update(whole(), [&](Cell& cell, const Region& part) {
      for (const NodeRef reader : cell.readers) crowd_->add(reader, part);
      cell.readers.reset();
    });
  }

  scheduler::RegionMap<Cell> cells_;
  std::unique_ptr<scheduler::Crowd<NodeRef>> crowd_;
  std::ptrdiff_t credit_ = 0;
  std::vector<Region> overwritten_inputs_;
};

[[noreturn]] void refuse_cycle(const Graph& graph, const Lists& predecessors,
                               const std::vector<std::uint32_t>& unmet) {
  // Every node that is left has a predecessor that is left, so a walk back must come round.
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
  if (length > kMostNamed) text += concat(" through {} more", length - kMostNamed);
  refuse("the graph has a cycle: {} waits for {}", text,
         length == 1 ? "itself" : graph.label(start));
}

}  // namespace

Dependencies find_dependencies(const Graph& graph, bool with_data) {
  const Lists explicit_edges = Lists::group(graph.size(), [&](auto emit) {
    for (const auto& [from, to] : graph.edges) emit(to, from);
  });
  std::vector<SlotHazards> hazards;
  hazards.reserve(graph.slots.size());
  for (const Slot& slot : graph.slots) hazards.emplace_back(slot.size);

  Dependencies result;
  std::vector<std::uint32_t>& items = result.predecessors.items;
  result.predecessors.offsets.reserve(graph.size() + 1);
  std::vector<std::uint32_t> last_edge(graph.size(), kNone);  // From each node.
  for (NodeId node = 0; node < graph.size(); ++node) {
    const std::size_t first = items.size();
    const auto add = [&](NodeId earlier, std::size_t bytes) {
      std::uint32_t& edge = last_edge[earlier];
      if (edge == kNone || edge < first) {
        edge = static_cast<std::uint32_t>(items.size());
        items.push_back(earlier);
        if (with_data) result.bytes.push_back(0);
      }
      if (with_data) result.bytes[edge] += static_cast<double>(bytes);
    };
    for (const NodeId earlier : explicit_edges[node]) add(earlier, 0);
    graph.for_each_access(node, [&](const Operand& operand) {
      const AccessMode mode = operand.planned_mode();
      hazards[operand.slot].add(
          {node}, operand.region, mode, [&](const auto& cell, const Region& part, bool is_input) {
            if (is_input && with_data) result.inputs.push_back({node, operand.slot, part});
            cell.for_each_conflict(mode, [&](NodeRef earlier, bool) {
              const bool moves = earlier == cell.writer && needs_contents(mode);
              if (earlier.id != node) add(earlier.id, moves ? part.bytes() : 0);
            });
          });
    });
    result.predecessors.close();
  }
  for (SlotHazards& slot : hazards) slot.finish(result);
  return result;
}

std::vector<NodeId> topological_order(const Graph& graph, const Lists& predecessors) {
  const Lists successors = Lists::group(graph.size(), [&](auto emit) {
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
  if (order.size() != graph.size()) refuse_cycle(graph, predecessors, unmet);
  return order;
}

Lists without_implied_edges(const Lists& predecessors) {
  constexpr std::size_t kSteps = 256;
  Lists kept;
  kept.offsets.reserve(predecessors.offsets.size());
  std::vector<NodeId> reached_from(predecessors.size(), kNone);
  std::vector<NodeId> candidates;
  std::vector<NodeId> open;
  for (NodeId node = 0; node < predecessors.size(); ++node) {
    // Only a later predecessor can imply an earlier one.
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
  return kept;
}

}  // namespace tideline::planning
