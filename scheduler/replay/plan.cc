#include "scheduler/replay/plan.h"

#include <algorithm>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/replay/piece_commands.h"

namespace tideline::scheduler {

using planning::kNone;
using planning::NodeId;
using planning::PieceId;

namespace {

planning::Options with_added_bodies(planning::Options options) {
  static constexpr std::byte kZero[1] = {};
  // Never destroyed, as a runtime may be a static object.
  static const planning::AddedBodies kBodies{new FillBody(kZero), new Body};
  options.bodies = kBodies;
  return options;
}

/// Puts each device into the first group with all of whose members it can share a piece.
void add_joint_groups(const Scheduler& scheduler, planning::Machine& machine) {
  std::vector<std::vector<Device*>> groups;
  for (const std::unique_ptr<Device>& device : scheduler.devices()) {
    if (!is_queued(device->compute_route()) || device->is_lost()) continue;
    const auto is_peer = [&](Device* other) {
      return device->can_read(*other) && other->can_read(*device) &&
             device->core().backend().can_replay_for(other->core().backend());
    };
    auto group = std::ranges::find_if(
        groups, [&](const auto& members) { return std::ranges::all_of(members, is_peer); });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(device.get());
    machine.devices[device->index()].joint_group =
        static_cast<std::uint32_t>(group - groups.begin());
  }
}

planning::Machine describe_machine(Scheduler& scheduler, const Recorded& recorded,
                                   bool has_joint_pieces) {
  planning::Machine machine;
  for (const std::unique_ptr<Device>& device : scheduler.devices()) {
    planning::DeviceModel& model = machine.devices.emplace_back(planning::DeviceModel{
        .name = device->name(),
        .memory = device->memory_set(),
        .capacity = device->has_own_memory() ? scheduler.memory_space(*device)->capacity() : 0,
        .runs_host_code = device->executor() != nullptr,
        .speed = device->speed(),
        .is_lost = device->is_lost()});
    for (const std::unique_ptr<Device>& other : scheduler.devices()) {
      model.can_read.push_back(device->has_own_memory() && other->has_own_memory() &&
                               device->can_read(*other));
      model.links.push_back(device->link_from(*other));
    }
  }
  if (has_joint_pieces) add_joint_groups(scheduler, machine);
  machine.estimate = [&](const Workload& workload, planning::DeviceId device) {
    const auto [seconds, occupancy, basis] = workload.on(*scheduler.devices()[device]);
    return planning::Estimate{seconds, occupancy, basis >= Basis::kTwin, basis == Basis::kAssumed};
  };
  machine.holders = [&](planning::ResourceId resource, const Region& region) {
    BufferState& buffer = *recorded.buffers[resource];
    MemorySet holders = ~MemorySet{0};
    const std::lock_guard lock(buffer.lock());
    buffer.hazards().cells().inspect(
        region, [&](const Hazards::Cell& cell, std::size_t) { holders &= cell.holders; });
    return holders;
  };
  return machine;
}

}  // namespace

Plan::Plan(std::shared_ptr<Scheduler> scheduler, std::shared_ptr<const Recorded> recorded,
           const planning::Options& options, const ReplayOptions& replay, std::size_t max_in_flight)
    : scheduler_(std::move(scheduler)),
      recorded_(std::move(recorded)),
      replay_(replay),
      // Runs that overlap make a pipeline of the devices only if each device has its own pieces.
      compiled_(plan_blocks(options),
                describe_machine(*scheduler_, *recorded_,
                                 max_in_flight <= 1 && replay.method != ReplayMethod::kResident),
                with_added_bodies(options)),
      max_in_flight_(max_in_flight != kInner ? max_in_flight : SIZE_MAX),
      in_flight_slots_(max_in_flight_, *scheduler_, [this] { return make_slot(); }),
      windows_(graph().resources.size()),
      view_counts_(graph().resources.size()),
      accesses_(graph().resources.size()) {
  const std::vector<std::shared_ptr<BufferState>>& scratch = in_flight_slots_.first().scratch;
  for (const auto& block : scratch) scratch_blocks_.emplace(block.get(), scratch_blocks_.size());
  std::vector<BindingTable::Target> targets;
  for (const std::uint32_t block : layout().scratch.of_resource)
    targets.push_back(
        {(block != kNone ? scratch[block] : recorded_->buffers[targets.size()]).get(), 0});
  default_table_ = std::make_shared<BindingTable>(*recorded_, targets);

  for (const planning::Operand& operand : graph().operands) {
    if (operand.has_bytes()) ++view_counts_[operand.resource];
  }
  for (PieceId id = 0; id < layout().pieces.size(); ++id) {
    const planning::Piece& piece = layout().pieces[id];
    for (const planning::Operand& operand : piece.accesses) {
      accesses_[operand.resource].push_back({id, &operand});
      if (operand.window == kNone) continue;
      windows_[operand.resource] =
          std::max(windows_[operand.resource],
                   needs_contents(operand.mode) ? Windows::kNeedContents : Windows::kAllDiscard);
    }
    piece_names_.push_back(piece.size() == 1
                               ? graph().label(layout().order[piece.begin])
                               : str_format("{} and {} more of a plan",
                                            graph().label(layout().order[piece.begin]),
                                            piece.size() - 1));
    priority_nodes_.push_back(find_priority_nodes(piece));
    std::vector<Device*>& devices = devices_of_uses_.emplace_back();
    if (const planning::JointPiece* joint = piece.joint.get()) {
      for (const planning::JointPiece::Share& share : joint->shares)
        devices.insert(devices.end(), share.places, &device(share.device));
      for (const std::uint32_t share : joint->access_shares)
        devices.push_back(&device(joint->shares[share].device));
    }
  }
  for (NodeId node = 0; node < graph().size() && !inner_plans_.empty(); ++node) {
    if (!graph().nodes[node].is_block) continue;
    const Plan& inner = *inner_plan(node).plan();
    has_counts_ |= inner.has_counts_ || inner_plan(node).block().count_param != kNone;
    if (!inner.recorded().windows.empty() || !inner.blocks_to_check_.empty())
      blocks_to_check_.push_back(node);
  }
  if (max_in_flight != kInner) record_first_slot();
  std::vector<Region> regions;
  for (planning::ResourceId resource = 0; resource < graph().resources.size(); ++resource) {
    regions.clear();
    for (const PieceAccess& entry : accesses_[resource]) regions.push_back(entry.operand->region);
    access_finders_.emplace_back(regions);
    regions.clear();
    for (const planning::Exit& exit : compiled_.dependencies().exits[resource])
      regions.push_back(exit.region);
    exit_finders_.emplace_back(regions);
  }
}

/// Plans the inner graphs, and returns the graph with its blocks adapted to those plans.
std::shared_ptr<const planning::Graph> Plan::plan_blocks(const planning::Options& options) {
  const planning::Graph& recorded = recorded_->graph;
  if (!recorded.any().is_block) return {recorded_, &recorded};
  const auto graph = std::make_shared<planning::Graph>();
  graph->resources = recorded.resources;
  graph->choices = recorded.choices;
  graph->edges = recorded.edges;
  std::vector<planning::Operand> operands;
  for (NodeId id = 0; id < recorded.size(); ++id) {
    planning::Node node = recorded.nodes[id];
    operands.clear();
    for (const std::uint32_t operand : recorded.operands_of[id])
      operands.push_back(recorded.operands[operand]);
    if (const Block* const block = Block::of(node)) {
      inner_plans_.try_emplace(block, scheduler_, *block, options, replay_)
          .first->second.adapt(*graph, node, operands);
    }
    graph->add(node, recorded.name(id), operands);
  }
  return graph;
}

void Plan::check(const BindingTable& table, std::size_t rounds) const {
  const auto check_round = [&](const BindingTable& of_round) {
    of_round.check(*recorded_);
    for (const NodeId node : blocks_to_check_) {
      const InnerPlan& inner = inner_plan(node);
      inner.plan()->check(*inner.table_for(graph(), node, of_round),
                          inner.block().stop_flag ? inner.block().rounds : 1);
    }
  };
  check_round(table);
  const std::uint32_t round = rounds > 1 ? recorded_->round_id() : kNone;
  if (round == kNone) return;
  if (rounds - 1 > UINT32_MAX)
    throw_invalid("round() has 32 bits, so it cannot count {} rounds", rounds);
  // Offsets and sizes only grow from the first round to the last.
  check_round(*table.with_value(*recorded_, round, rounds - 1));
}

std::size_t Plan::peak_memory(planning::DeviceId id) const {
  std::size_t bytes = layout().peak_memory[id];
  for (const auto& [block, inner] : inner_plans_) {
    if (!inner.obstacle().empty()) bytes += inner.plan()->peak_memory(id);
  }
  const MemorySpace* const space = scheduler_->memory_space(device(id));
  return space != nullptr ? std::min(bytes, space->capacity()) : 0;
}

std::string Plan::describe_block(NodeId node) const {
  const InnerPlan& inner = inner_plan(node);
  const planning::Node& task = graph().nodes[node];
  const std::size_t tasks = inner.block().inner->graph.size();
  const std::string what =
      str_format("a {} of {} task{}", inner.block().stop_flag ? "loop" : "block", tasks,
                 tasks == 1 ? "" : "s");
  if (!task.is_host_block()) return what + ", for which the device decides";
  return str_format("{}, for which the host decides, because {}", what, inner.obstacle());
}

void Plan::record_first_slot() {
  for (PieceId id = 0; id < layout().pieces.size(); ++id) {
    if (is_replayed(id)) record(in_flight_slots_.first(), id);
  }
}

std::unique_ptr<InFlightSlot> Plan::make_slot() const {
  auto slot = std::make_unique<InFlightSlot>();
  for (const planning::Resource& block : layout().scratch.blocks) {
    slot->scratch.push_back(BufferState::create(
        scheduler_->buffers(),
        {.size = block.size, .alignment = block.alignment, .is_zeroed = false}));
  }
  slot->pieces = std::vector<PieceCache>(layout().pieces.size());
  slot->host_addresses = std::vector<std::atomic<std::uintptr_t>>(graph().resources.size());
  return slot;
}

void Plan::record(InFlightSlot& slot, PieceId piece) const {
  PieceCommands::prepare(*this, piece, default_table_, replay_, slot.pieces[piece]);
}

std::string Plan::method_of(PieceId piece) const {
  if (is_replayed(piece)) return in_flight_slots_.first().pieces[piece].recording->method();
  return is_single_task(piece) ? "one task" : "lanes of threads";
}

std::array<NodeId, 3> Plan::find_priority_nodes(const planning::Piece& piece) const {
  if (!graph().any().has_priority) return {kNone, kNone, kNone};
  NodeId plain = kNone, lowest = kNone, highest = kNone;
  for (const NodeId node : std::span(layout().order).subspan(piece.begin, piece.size())) {
    const int priority = graph().nodes[node].priority;
    if (priority == 0) {
      if (!is_added(node)) plain = node;
      continue;
    }
    if (lowest == kNone || priority < graph().nodes[lowest].priority) lowest = node;
    if (highest == kNone || priority > graph().nodes[highest].priority) highest = node;
  }
  return {plain, lowest, highest};
}

std::pair<int, int> Plan::priorities_of(PieceId piece, int run_priority) const {
  const auto [plain, lowest, highest] = priority_nodes_[piece];
  if (lowest == kNone) return {run_priority, run_priority};
  const int low = graph().nodes[lowest].priority, high = graph().nodes[highest].priority;
  if (plain == kNone) return {low, high};
  return {std::min(low, run_priority), std::max(high, run_priority)};
}

const PieceContents& Plan::contents_of(PieceId piece) const {
  std::call_once(has_contents_, [this] {
    contents_.resize(layout().pieces.size());
    for (PieceId id = 0; id < contents_.size(); ++id) {
      if (is_replayed(id))
        contents_[id] = PieceContents::of(graph(), layout(), id, scheduler_->devices());
    }
  });
  return contents_[piece];
}

OpSpec Plan::spec_of_task(NodeId node, int run_priority) const {
  const planning::Node& task = graph().nodes[node];
  Device& device = this->device(layout().device_of(node));
  const Route route =
      task.is_user_code && device.executor() != nullptr ? Route::kWorker : device.compute_route();
  return {.context = *scheduler_,
          .device = task.is_block ? nullptr : &device,
          .route = task.is_block ? Route::kInline : route,
          .is_task = true,
          .name = graph().name(node),
          .location = task.location,
          .priority = priority_of(node, run_priority),
          .asks_admission = true};
}

OpSpec Plan::spec_of_piece(PieceId id, int run_priority) const {
  const planning::Piece& piece = layout().pieces[id];
  return {.context = *scheduler_,
          .device = &device_of(id),
          .route = device_of(id).compute_route(),
          .name = scheduler_->tracer().is_on() && is_replayed(id) ? contents_of(id).title
                                                                  : piece_names_[id],
          .priority = priorities_of(id, run_priority).second,
          .asks_admission = true,
          .traffic = {.tasks = piece.joint ? piece.joint->shares[0].nodes : piece.size()}};
}

SmallVector<Use, 8> Plan::uses_of_task(NodeId node, const BindingTable& table) const {
  SmallVector<Use, 8> uses;
  for (const std::uint32_t id : graph().operands_of[node]) {
    const planning::Operand& operand = graph().operands[id];
    if (operand.param != kNone || operand.is_extent) continue;
    uses.push_back(table.use_of(operand));
    // The pieces of the inner plan move the data.
    if (graph().nodes[node].is_block) uses.back().role = Use::Role::kNoData;
  }
  return uses;
}

SmallVector<Use, 8> Plan::uses_of_piece(PieceId id, const BindingTable& table) const {
  const planning::Piece& piece = layout().pieces[id];
  SmallVector<Use, 8> uses;
  uses.reserve(piece.places.size() + piece.accesses.size());
  for (const planning::Access& place : piece.places) {
    uses.push_back(table.use_of(place.resource, place.region, AccessMode::kRead));
    uses.back().role = windows_[place.resource] == Windows::kNeedContents ? Use::Role::kWindowRange
                                                                          : Use::Role::kNoData;
  }
  for (const planning::Operand& access : piece.accesses) uses.push_back(table.use_of(access));
  return uses;
}

void Plan::bind_scratch(Op& op, const InFlightSlot& slot) const {
  if (&slot == &in_flight_slots_.first() || scratch_blocks_.empty()) return;
  for (std::size_t index = 0; index < op.use_count(); ++index) {
    const auto block = scratch_blocks_.find(op.use(index).buffer);
    if (block != scratch_blocks_.end()) op.replace_buffer(index, *slot.scratch[block->second]);
  }
}

}  // namespace tideline::scheduler
