#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "scheduler/planning/compiled_graph.h"
#include "scheduler/regions/region_finder.h"
#include "scheduler/replay/binding_table.h"
#include "scheduler/replay/control/inner_plan.h"
#include "scheduler/replay/in_flight_slots.h"
#include "scheduler/replay/piece_contents.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {

/// A compiled graph for the devices of one runtime, with the state that its runs share.
/// Thread-safe.
class Plan {
 public:
  /// One access of one piece.
  struct PieceAccess {
    planning::PieceId piece;
    const planning::Operand* operand;
  };

  /// As `max_in_flight`, for the plan of a block. The outer plan limits its runs.
  static constexpr std::size_t kInner = 0;

  Plan(std::shared_ptr<Scheduler> scheduler, std::shared_ptr<const Recorded> recorded,
       const planning::Options& options, const ReplayOptions& replay, std::size_t max_in_flight);

  Scheduler& scheduler() const { return *scheduler_; }
  const Recorded& recorded() const { return *recorded_; }
  const planning::CompiledGraph& compiled() const { return compiled_; }
  const planning::Graph& graph() const { return compiled_.graph(); }
  const planning::Layout& layout() const { return compiled_.layout(); }
  std::size_t max_in_flight() const { return max_in_flight_; }
  InFlightSlots& in_flight_slots() { return in_flight_slots_; }
  /// Held while a run of a plan with numbered tasks is submitted.
  std::unique_lock<std::mutex> lock_numbering() { return std::unique_lock(numbering_); }
  /// For a run with no substitutions.
  const std::shared_ptr<const BindingTable>& default_table() const { return default_table_; }

  /// Throws if a window is out of range or a copy does not fit, in any of so many rounds.
  void check(const BindingTable& table, std::size_t rounds) const;
  /// As the API's `Plan::peak_memory`.
  std::size_t peak_memory(planning::DeviceId id) const;

  /// Only for a node that is a block.
  const InnerPlan& inner_plan(planning::NodeId node) const {
    return inner_plans_.at(Block::of(graph().nodes[node]));
  }
  std::string describe_block(planning::NodeId node) const;
  /// Whether a block at any depth has a count.
  bool has_counts() const { return has_counts_; }

  /// Whether any of the plan's tasks is marked `.always()`.
  bool ignores_failures() const { return graph().any().ignores_failures; }
  /// Whether planning has added the node, as a zero fill or a join.
  bool is_added(planning::NodeId node) const {
    return compiled_.recorded_id(node) >= recorded_->graph.size();
  }
  bool has_several_views(planning::ResourceId resource) const { return view_counts_[resource] > 1; }
  bool has_windows(planning::ResourceId resource) const {
    return windows_[resource] != Windows::kNone;
  }

  Device& device(planning::DeviceId id) const { return *scheduler_->devices()[id]; }
  /// The device to which the piece is submitted.
  Device& device_of(planning::PieceId piece) const { return device(layout().pieces[piece].device); }
  /// As `Body::devices_of_uses`, for `uses_of_piece`.
  std::span<Device* const> devices_of_uses(planning::PieceId piece) const {
    return devices_of_uses_[piece];
  }
  /// Whether the piece's op is that of its one task. A block for which the device decides needs a
  /// recording even if it is alone.
  bool is_single_task(planning::PieceId id) const {
    const planning::Piece& piece = layout().pieces[id];
    if (piece.size() != 1) return false;
    const planning::Node& node = graph().nodes[layout().order[piece.begin]];
    return !node.is_block || node.is_host_block();
  }
  /// Whether the piece is a recording in its device's queue, and not one task or lanes of threads.
  bool is_replayed(planning::PieceId piece) const {
    return !is_single_task(piece) && is_queued(device_of(piece).compute_route());
  }
  /// How the piece runs, as in "a CUDA Graph".
  std::string method_of(planning::PieceId piece) const;
  int priority_of(planning::NodeId node, int run_priority) const {
    return graph().nodes[node].priority != 0 ? graph().nodes[node].priority : run_priority;
  }
  /// The lowest and the highest priority among the piece's tasks.
  std::pair<int, int> priorities_of(planning::PieceId piece, int run_priority) const;
  /// For a trace of a piece that `is_replayed`. The first call finds those of all pieces.
  const PieceContents& contents_of(planning::PieceId piece) const;

  /// The op of a task or of a piece of several tasks, apart from its uses.
  OpSpec spec_of_task(planning::NodeId node, int run_priority) const;
  OpSpec spec_of_piece(planning::PieceId id, int run_priority) const;
  SmallVector<Use, 8> uses_of_task(planning::NodeId node, const BindingTable& table) const;
  /// The piece's places come first, and then its accesses.
  SmallVector<Use, 8> uses_of_piece(planning::PieceId id, const BindingTable& table) const;
  /// Points the op's uses of scratch at the buffers of `slot`.
  void bind_scratch(Op& op, const InFlightSlot& slot) const;

  /// These two visit a resource's accesses or exits that overlap `region`, and perhaps others.
  template <class Visit>
  void for_each_access_near(planning::ResourceId resource, const Region& region,
                            Visit visit) const {
    access_finders_[resource].for_each_near(region,
                                            [&](std::size_t i) { visit(accesses_[resource][i]); });
  }
  template <class Visit>
  void for_each_exit_near(planning::ResourceId resource, const Region& region, Visit visit) const {
    const std::vector<planning::Exit>& exits = compiled_.dependencies().exits[resource];
    exit_finders_[resource].for_each_near(region, [&](std::size_t i) { visit(exits[i]); });
  }

  /// Records a piece that `is_replayed` for `slot`, which may wait for the driver.
  void record(InFlightSlot& slot, planning::PieceId piece) const;
  /// The constructor does this, unless the plan is that of a block.
  void record_first_slot();

 private:
  enum class Windows : std::uint8_t { kNone, kAllDiscard, kNeedContents };

  std::unique_ptr<InFlightSlot> make_slot() const;
  std::shared_ptr<const planning::Graph> plan_blocks(const planning::Options& options);
  std::array<planning::NodeId, 3> find_priority_nodes(const planning::Piece& piece) const;

  const std::shared_ptr<Scheduler> scheduler_;
  const std::shared_ptr<const Recorded> recorded_;
  const ReplayOptions replay_;
  std::unordered_map<const Block*, InnerPlan> inner_plans_;
  const planning::CompiledGraph compiled_;
  std::vector<planning::NodeId> blocks_to_check_;  // Those with windows at any depth.
  bool has_counts_ = false;
  const std::size_t max_in_flight_;
  InFlightSlots in_flight_slots_;
  std::mutex numbering_;
  std::shared_ptr<const BindingTable> default_table_;
  std::unordered_map<const BufferState*, std::size_t> scratch_blocks_;  // Of the first slot.
  std::vector<std::string> piece_names_;
  /// By piece: a node that has the run's priority, and those with the lowest and the highest of
  /// their own. Each may be `kNone`.
  std::vector<std::array<planning::NodeId, 3>> priority_nodes_;
  mutable std::once_flag has_contents_;
  mutable std::vector<PieceContents> contents_;
  std::vector<std::vector<Device*>> devices_of_uses_;  // By piece.
  // By resource.
  std::vector<Windows> windows_;
  std::vector<std::uint32_t> view_counts_;
  std::vector<std::vector<PieceAccess>> accesses_;
  std::deque<RegionFinder> access_finders_;
  std::deque<RegionFinder> exit_finders_;
};

}  // namespace tideline::scheduler
