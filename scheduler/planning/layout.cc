#include "scheduler/planning/layout.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "scheduler/planning/accesses.h"
#include "scheduler/planning/joint_piece.h"
#include "scheduler/regions/region_map.h"

namespace tideline::planning {
namespace {

/// Gives each node a *cohort*, such that the nodes of one cohort follow the same numbered nodes. A
/// numbered task, such as a message, may wait for a peer that is waiting for another task of the
/// graph. So a piece must not make any of its nodes wait for one more numbered task.
std::vector<std::uint32_t> find_cohorts(const Graph& graph, const CsrLists& edges) {
  std::vector<std::uint32_t> cohorts(graph.size());
  if (!graph.any().is_numbered) return cohorts;
  std::map<std::vector<std::uint32_t>, std::uint32_t> unions;
  std::vector<std::uint32_t> earlier;
  for (NodeId node = 0; node < graph.size(); ++node) {
    earlier.clear();
    for (const NodeId other : edges[node]) {
      if (cohorts[other] != 0) earlier.push_back(cohorts[other]);
    }
    std::ranges::sort(earlier);
    earlier.erase(std::ranges::unique(earlier).begin(), earlier.end());
    if (graph.nodes[node].is_numbered) {
      cohorts[node] = node + 1;
    } else if (!earlier.empty()) {
      cohorts[node] =
          earlier.size() == 1 ? earlier[0] : unions.try_emplace(earlier, node + 1).first->second;
    }
  }
  return cohorts;
}

/// Builds a `Layout`, one part after another.
class Planner {
 public:
  Planner(const Graph& graph, const Dependencies& dependencies, const Placement& placement,
          const Machine& machine)
      : graph_(graph),
        dependencies_(dependencies),
        placement_(placement),
        machine_(machine),
        edges_(without_implied_edges(dependencies.predecessors)),
        cohorts_(find_cohorts(graph, edges_)),
        seen_(graph.operands.size(), kNone),
        leaders_(machine.devices.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    stands_alone_.reserve(graph.size());
    for (NodeId node = 0; node < graph.size(); ++node)
      stands_alone_.push_back(needs_own_piece(node));
  }

  /// Returns nothing if a joint piece cannot be planned.
  std::optional<Layout> run(bool may_join) && {
    layout_.scratch = share_scratch(graph_, dependencies_.predecessors, placement_);
    layout_.peak_memory = total_bytes();
    if (may_join) join_devices();
    cut_into_pieces();
    arrange_nodes();
    add_waits();
    if (!add_accesses()) return std::nullopt;
    add_boundary();
    add_peak_memory();
    layout_.predecessors = std::move(edges_);
    return std::move(layout_);
  }

 private:
  const DeviceModel& device_of(NodeId node) const {
    return machine_.devices[placement_.device(node)];
  }

  /// Whether `node` needs a piece of its own, because each run must call user code to enqueue it,
  /// because it must run even if other nodes fail, or because it is an op in its own right.
  bool needs_own_piece(NodeId node) const {
    const Node& task = graph_.nodes[node];
    if (task.ignores_failures || task.is_numbered || task.is_host_block()) return true;
    const DeviceModel& device = device_of(node);
    if (device.is_host()) return false;
    return device.runs_host_code ? task.is_user_code : !task.is_recordable;
  }
  bool stands_alone(NodeId node) const { return stands_alone_[node] != 0; }

  DeviceId leader_of(NodeId node) const { return leaders_[placement_.device(node)]; }

  /// Which devices can be in a joint piece of this graph. Such a piece needs all its data in
  /// memory, and has fixed transfers and no captured work, which is tied to one queue.
  std::vector<bool> find_joinable_devices() const {
    std::vector<bool> is_joinable;
    is_joinable.reserve(machine_.devices.size());
    for (const DeviceModel& device : machine_.devices) {
      is_joinable.push_back(device.joint_group != kNone &&
                            layout_.peak_memory[is_joinable.size()] <= device.capacity);
    }
    std::vector<bool> has_window(graph_.resources.size());
    std::vector<bool> is_written(graph_.resources.size());
    for (const Operand& operand : graph_.operands) {
      if (!operand.has_bytes()) continue;
      if (operand.window != kNone) has_window[operand.resource] = true;
      if (is_writing(operand.mode)) is_written[operand.resource] = true;
    }
    std::vector<DeviceId> first_users(graph_.resources.size(), kNone);
    for (NodeId node = 0; node < graph_.size(); ++node) {
      const DeviceId device = placement_.device(node);
      if (device_of(node).joint_group == kNone || stands_alone(node)) continue;
      if (graph_.nodes[node].is_user_code) is_joinable[device] = false;
      graph_.for_each_access(node, [&](const Operand& operand) {
        if (!has_window[operand.resource] || !is_written[operand.resource]) return;
        DeviceId& first = first_users[operand.resource];
        if (first == kNone) first = device;
        if (first != device) is_joinable[device] = false;
      });
    }
    return is_joinable;
  }

  /// Gives one leader to devices that have edges between them, unless their pieces are large even
  /// when apart. A large piece costs the host little for each node, and a device can run it in ways
  /// that a joint piece cannot use.
  void join_devices() {
    constexpr std::size_t kLargePiece = 64;
    const auto may_be_joined = [](const DeviceModel& device) {
      return device.joint_group != kNone;
    };
    if (std::ranges::count_if(machine_.devices, may_be_joined) < 2) return;
    const std::vector<bool> is_joinable = find_joinable_devices();
    const auto can_join = [&](NodeId node) {
      return is_joinable[placement_.device(node)] && !stands_alone(node);
    };
    std::size_t nodes = 0;
    std::set<std::pair<std::size_t, DeviceId>> pieces;
    const CsrLists stages = nodes_by_stage();
    for (std::size_t stage = 0; stage < stages.size(); ++stage) {
      for (const NodeId node : stages[stage] | std::views::filter(can_join)) {
        ++nodes;
        pieces.emplace(stage, placement_.device(node));
      }
    }
    if (nodes >= kLargePiece * pieces.size()) return;
    for (NodeId node = 0; node < graph_.size(); ++node) {
      for (const NodeId earlier : edges_[node]) {
        const auto [low, high] = std::minmax({leader_of(earlier), leader_of(node)});
        if (low != high && can_join(earlier) && can_join(node) &&
            device_of(earlier).joint_group == device_of(node).joint_group)
          std::ranges::replace(leaders_, high, low);
      }
    }
  }

  /// Groups the nodes into stages. The stage rises along each edge that must leave a piece, so
  /// pieces of one stage have no edges between them, and no path leaves a piece and comes back.
  CsrLists nodes_by_stage() const {
    std::vector<std::uint32_t> stages(graph_.size());
    std::uint32_t last = 0;
    for (NodeId node = 0; node < graph_.size(); ++node) {
      const DeviceId leader = leader_of(node);
      std::uint32_t stage = 0;
      for (const NodeId earlier : edges_[node]) {
        const bool leaves = leader_of(earlier) != leader || cohorts_[earlier] != cohorts_[node] ||
                            stands_alone(earlier) || stands_alone(node);
        stage = std::max(stage, stages[earlier] + (leaves ? 1 : 0));
      }
      last = std::max(last, stages[node] = stage);
    }
    return CsrLists::group(last + 1, [&](auto emit) {
      for (NodeId node = 0; node < graph_.size(); ++node) emit(stages[node], node);
    });
  }

  /// Marks the node's views as part of `piece`, and returns the bytes of those that are new to it.
  std::size_t add_bytes(NodeId node, PieceId piece) {
    std::size_t bytes = 0;
    for (const std::uint32_t id : graph_.operands_of[node]) {
      if (std::exchange(seen_[id], piece) != piece) bytes += graph_.operands[id].region.bytes();
    }
    return bytes;
  }

  /// Makes one piece for each stage, leader and cohort. A piece needs all its data in memory at
  /// once, so if a device cannot hold all of the plan's data, its pieces are limited to a third of
  /// its capacity. That leaves room for the pieces before and after.
  void cut_into_pieces() {
    struct Open {
      PieceId piece = kNone;
      std::size_t bytes = 0;
    };
    const std::vector<std::size_t>& totals = layout_.peak_memory;
    const CsrLists stages = nodes_by_stage();
    layout_.piece_of.resize(graph_.size());
    for (std::size_t stage = 0; stage < stages.size(); ++stage) {
      std::map<std::pair<DeviceId, std::uint32_t>, Open> open;
      for (const NodeId node : stages[stage]) {
        const DeviceId device = placement_.device(node);
        const std::size_t capacity = machine_.devices[device].capacity;
        Open alone;
        Open& current = stands_alone(node) ? alone : open[{leader_of(node), cohorts_[node]}];
        const bool is_tight = totals[device] > capacity;
        if (is_tight && current.piece != kNone) current.bytes += add_bytes(node, current.piece);
        if (current.piece == kNone || (is_tight && current.bytes > capacity / 3)) {
          current.piece = static_cast<PieceId>(layout_.pieces.size());
          current.bytes = add_bytes(node, current.piece);
          layout_.pieces.push_back({.device = device});
        }
        layout_.piece_of[node] = current.piece;
      }
    }
    std::ranges::fill(seen_, kNone);
  }

  /// What each device would hold if it evicted nothing.
  std::vector<std::size_t> total_bytes() const {
    std::vector<std::size_t> totals(machine_.devices.size());
    std::vector<Resource> resources = graph_.resources;
    resources.insert(resources.end(), layout_.scratch.blocks.begin(), layout_.scratch.blocks.end());
    const CsrLists nodes = CsrLists::group(totals.size(), [&](auto emit) {
      for (NodeId node = 0; node < graph_.size(); ++node) {
        if (!device_of(node).is_host() && !graph_.nodes[node].is_host_block())
          emit(placement_.device(node), node);
      }
    });
    std::vector<DeviceId> seen(graph_.operands.size(), kNone);
    for (DeviceId device = 0; device < totals.size(); ++device) {
      std::vector<Operand> operands = distinct_operands(nodes[device], device, seen);
      for (Operand& operand : operands) {
        const std::uint32_t block = layout_.scratch.of_resource[operand.resource];
        if (block != kNone)
          operand.resource = static_cast<ResourceId>(graph_.resources.size() + block);
      }
      totals[device] = bytes_of(places_for(operands, resources));
    }
    return totals;
  }

  /// The views of `nodes`, in order. Repeats are left out, because they do not change the combined
  /// accesses. `seen` has `stamp` for each operand that was found.
  std::vector<Operand> distinct_operands(std::span<const NodeId> nodes, std::uint32_t stamp,
                                         std::vector<std::uint32_t>& seen) const {
    std::vector<Operand> operands;
    const auto is_seen = [&](std::uint32_t id) { return seen[id] == stamp; };
    for (const NodeId node : nodes) {
      if (std::ranges::all_of(graph_.operands_of[node], is_seen)) continue;
      graph_.for_each_access(node, [&](const Operand& operand) {
        if (std::exchange(seen[&operand - graph_.operands.data()], stamp) != stamp)
          operands.push_back(operand);
      });
    }
    return operands;
  }

  void arrange_nodes() {
    const policies::Schedule& schedule = placement_.schedule();
    const std::vector<NodeId> by_time = policies::execution_order(schedule);
    const std::size_t processors =
        graph_.size() == 0 ? 0 : std::ranges::max(schedule.processors) + 1;
    const CsrLists by_processor = CsrLists::group(processors, [&](auto emit) {
      for (const NodeId node : by_time) emit(schedule.processors[node], node);
    });
    CsrLists by_piece = CsrLists::group(layout_.pieces.size(), [&](auto emit) {
      for (const NodeId node : by_processor.items) emit(layout_.piece_of[node], node);
    });
    layout_.order = std::move(by_piece.items);
    layout_.position_of.resize(graph_.size());
    for (PieceId id = 0; id < layout_.pieces.size(); ++id) {
      Piece& piece = layout_.pieces[id];
      piece.begin = by_piece.offsets[id];
      piece.end = by_piece.offsets[id + 1];
      for (std::uint32_t position = piece.begin, lane = kNone; position < piece.end; ++position) {
        const NodeId node = layout_.order[position];
        layout_.position_of[node] = position;
        if (std::exchange(lane, schedule.processors[node]) != schedule.processors[node]) {
          piece.lanes.push_back(position - piece.begin);
        }
      }
      piece.lanes.push_back(piece.size());
    }
  }

  [[gnu::flatten]] void add_waits() {
    CsrLists between;
    std::vector<PieceId> last_waiter(layout_.pieces.size(), kNone);
    layout_.waits.offsets.reserve(graph_.size() + 1);
    layout_.waits.items.reserve(edges_.items.size());
    for (PieceId id = 0; id < layout_.pieces.size(); ++id) {
      Piece& piece = layout_.pieces[id];
      for (const NodeId node : std::span(layout_.order).subspan(piece.begin, piece.size())) {
        for (const NodeId earlier : edges_[node]) {
          const PieceId other = layout_.piece_of[earlier];
          if (other == id) {
            layout_.waits.items.push_back(layout_.position_of[earlier] - piece.begin);
          } else if (std::exchange(last_waiter[other], id) != id) {
            between.items.push_back(other);
            layout_.pieces[other].is_last = false;
          }
        }
        layout_.waits.close();
        piece.incoming_bytes += incoming_bytes(node);
      }
      between.close();
    }
    layout_.piece_waits = without_implied_edges(between);
  }

  std::size_t incoming_bytes(NodeId node) const {
    if (dependencies_.bytes.empty()) return 0;
    const CsrLists& predecessors = dependencies_.predecessors;
    double bytes = 0;
    for (std::size_t edge = predecessors.offsets[node]; edge < predecessors.offsets[node + 1];
         ++edge) {
      if (device_of(predecessors.items[edge]).memory != device_of(node).memory)
        bytes += dependencies_.bytes[edge];
    }
    return static_cast<std::size_t>(bytes);
  }

  bool add_accesses() {
    const CsrLists nodes = CsrLists::group(layout_.pieces.size(), [&](auto emit) {
      for (NodeId node = 0; node < graph_.size(); ++node) emit(layout_.piece_of[node], node);
    });
    for (PieceId id = 0; id < layout_.pieces.size(); ++id) {
      Piece& piece = layout_.pieces[id];
      const auto is_elsewhere = [&](NodeId node) {
        return placement_.device(node) != piece.device;
      };
      if (std::ranges::any_of(nodes[id], is_elsewhere)) {
        if (!plan_joint_piece(graph_, placement_, edges_, nodes[id], piece)) return false;
        keep_scratch_inputs(piece);
        continue;
      }
      std::vector<Operand> operands = distinct_operands(nodes[id], id, seen_);
      piece.accesses = with_fixed_views_combined(operands, graph_.resources);
      for (const NodeId node : nodes[id]) graph_.add_extents(node, operands);
      if (!machine_.devices[piece.device].is_host())
        piece.places = places_for(operands, graph_.resources);
    }
    if (std::ranges::any_of(layout_.pieces,
                            [](const Piece& piece) { return piece.joint != nullptr; })) {
      for (NodeId node = 0; node < graph_.size(); ++node)
        layout_.devices.push_back(placement_.device(node));
    }
    return true;
  }

  /// A fallback may withdraw a piece that has claimed its outputs, and its tasks then need their
  /// inputs. If an output has the scratch block of an input, it may claim the input's bytes on
  /// another device. So such an output must fetch the old contents first.
  void keep_scratch_inputs(Piece& piece) const {
    std::map<std::uint32_t, ResourceId> inputs;  // By block.
    for (Operand& access : piece.accesses) {
      const std::uint32_t block = layout_.scratch.of_resource[access.resource];
      if (block == kNone) continue;
      if (needs_contents(access.mode)) inputs.emplace(block, access.resource);
      // The accesses are in the order of their resources' first use, so the input has come first.
      if (const auto input = inputs.find(block); access.mode == AccessMode::kDiscard &&
                                                 input != inputs.end() &&
                                                 input->second != access.resource)
        access.mode = AccessMode::kWrite;
    }
  }

  /// Adds the boundary of the resources that have windows, and returns which resources those are.
  /// The exits are of no use for them, because exits count a window as its largest range.
  std::vector<bool> add_boundary_with_windows() {
    std::vector<bool> has_window(graph_.resources.size());
    for (const Operand& operand : graph_.operands) {
      if (operand.window != kNone)
        has_window[operand.resource] = !graph_.resources[operand.resource].is_scratch;
    }
    if (std::ranges::count(has_window, true) == 0) return has_window;
    std::vector<Operand> operands;
    std::vector<MemorySet> last_memory(graph_.resources.size());
    for (NodeId node = 0; node < graph_.size(); ++node) {
      graph_.for_each_access(node, [&](const Operand& operand) {
        if (!has_window[operand.resource]) return;
        operands.push_back(operand);
        last_memory[operand.resource] = device_of(node).memory;
      });
    }
    for (const Operand& access : with_fixed_views_combined(operands, graph_.resources))
      layout_.boundary.emplace_back(access, last_memory[access.resource]);
    return has_window;
  }

  void add_boundary() {
    const std::vector<bool> has_window = add_boundary_with_windows();
    using Cell = std::pair<AccessMode, MemorySet>;
    for (ResourceId resource = 0; resource < graph_.resources.size(); ++resource) {
      if (graph_.resources[resource].is_scratch || has_window[resource] ||
          dependencies_.exits[resource].empty())
        continue;
      scheduler::RegionMap<Cell> cells(graph_.resources[resource].size);
      for (const Exit& exit : dependencies_.exits[resource]) {
        const bool writes = exit.writer != kNone;
        const NodeId last = writes ? exit.writer : dependencies_.exit_readers[exit.readers].back();
        cells.update(exit.region, [&](Cell& cell, const Region&) {
          if (writes || cell.second == 0)
            cell = {writes ? AccessMode::kWrite : AccessMode::kRead, device_of(last).memory};
        });
        cells.tidy([](Cell&) {});
      }
      for (const Region& input : dependencies_.overwritten_inputs[resource])
        cells.update(input, [](Cell& cell, const Region&) { cell.first = AccessMode::kReadWrite; });
      cells.for_each_merged([&](const Cell& cell, const Region& part) {
        if (cell.second != 0)
          layout_.boundary.emplace_back(
              Operand{.region = part, .resource = resource, .mode = cell.first}, cell.second);
      });
    }
  }

  void add_peak_memory() {
    for (DeviceId device = 0; device < machine_.devices.size(); ++device) {
      std::size_t& peak = layout_.peak_memory[device];
      peak = std::min(peak, machine_.devices[device].capacity);
    }
  }

  const Graph& graph_;
  const Dependencies& dependencies_;
  const Placement& placement_;
  const Machine& machine_;
  CsrLists edges_;
  const std::vector<std::uint32_t> cohorts_;
  std::vector<std::uint8_t> stands_alone_;  // By node: `needs_own_piece`.
  std::vector<PieceId> seen_;               // By operand: the last piece that was found to use it.
  /// By device: the first of the devices whose nodes may share pieces with its own, or itself.
  std::vector<DeviceId> leaders_;
  Layout layout_;
};

}  // namespace

Layout lay_out(const Graph& graph, const Dependencies& dependencies, const Placement& placement,
               const Machine& machine) {
  // The second try has no joint piece, and so cannot fail.
  for (bool may_join = true;; may_join = false) {
    if (std::optional<Layout> layout =
            Planner(graph, dependencies, placement, machine).run(may_join))
      return std::move(*layout);
  }
}

}  // namespace tideline::planning
