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
           planning::Options options, const ReplayOptions& replay, std::size_t max_in_flight)
    : scheduler_(std::move(scheduler)),
      recorded_(std::move(recorded)),
      // Runs that overlap make a pipeline of the devices only if each device has its own pieces.
      compiled_({recorded_, &recorded_->graph},
                describe_machine(*scheduler_, *recorded_,
                                 max_in_flight == 1 && replay.method != ReplayMethod::kResident),
                with_added_bodies(std::move(options))),
      replay_(replay),
      max_in_flight_(max_in_flight),
      ignores_failures_(std::ranges::any_of(
          graph().nodes, [](const planning::Node& node) { return node.ignores_failures; })),
      in_flight_slots_(max_in_flight, *scheduler_, [this] { return make_slot(); }),
      windows_(graph().resources.size()),
      view_counts_(graph().resources.size()),
      accesses_(graph().resources.size()) {
  const std::vector<std::shared_ptr<BufferState>>& scratch = in_flight_slots_.first().scratch;
  for (const auto& block : scratch) scratch_blocks_.emplace(block.get(), scratch_blocks_.size());
  std::vector<BindingTable::Target> targets;
  for (const std::uint32_t block : layout().scratch.of_resource)
    targets.push_back(
        {(block != kNone ? scratch[block] : recorded_->buffers[targets.size()]).get(), 0});
  default_table_ = std::make_shared<BindingTable>(*recorded_, std::move(targets));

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
                               ? ""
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
    if (is_replayed(id)) record(in_flight_slots_.first(), id);
  }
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
  return layout().pieces[piece].size() == 1 ? "one task" : "lanes of threads";
}

std::array<NodeId, 3> Plan::find_priority_nodes(const planning::Piece& piece) const {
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
  return {.context = *scheduler_,
          .device = &device,
          .route = task.is_user_code && device.executor() != nullptr ? Route::kWorker
                                                                     : device.compute_route(),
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
    if (graph().operands[id].param == kNone) uses.push_back(table.use_of(graph().operands[id]));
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
