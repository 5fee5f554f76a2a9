#include "scheduler/replay/plan.h"

#include <algorithm>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/bodies/memory.h"
#include "scheduler/replay/piece_commands.h"

namespace tideline::scheduler {
namespace {

planning::Options with_added_bodies(planning::Options options) {
  static constexpr std::byte kZero[1] = {};
  // Never destroyed, as a runtime may be a static object.
  static const planning::AddedBodies kBodies{new FillBody(kZero), new Body};
  options.bodies = kBodies;
  return options;
}

planning::Machine describe_machine(Scheduler& scheduler, const Recorded& recorded) {
  const bool has_choice = std::ranges::any_of(recorded.graph.choices,
                                              [](const auto& choice) { return choice.size() > 1; });
  planning::Machine machine;
  for (const std::unique_ptr<Device>& device : scheduler.devices()) {
    if (has_choice) device->measure_link();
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
    }
  }
  machine.holders = [&](planning::SlotId slot, const Region& region) {
    BufferState& buffer = *recorded.buffers[slot];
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
           planning::Options options, const ReplayOptions& replay, std::size_t max_in_flight,
           std::source_location location)
    : scheduler_(std::move(scheduler)),
      recorded_(std::move(recorded)),
      compiled_({recorded_, &recorded_->graph}, describe_machine(*scheduler_, *recorded_),
                with_added_bodies(std::move(options))),
      location_(location),
      replay_(replay),
      max_in_flight_(max_in_flight),
      ignores_failures_(std::ranges::any_of(
          graph().nodes, [](const planning::Node& node) { return node.ignores_failures; })),
      accesses_(graph().slots.size()) {
  for (planning::PieceId id = 0; id < layout().pieces.size(); ++id) {
    const planning::Piece& piece = layout().pieces[id];
    for (const planning::Access& access : piece.accesses)
      accesses_[access.slot].push_back({id, &access});
    piece_names_.push_back(piece.size() == 1
                               ? ""
                               : str_format("{} and {} more of a plan",
                                            graph().label(layout().order[piece.begin]),
                                            piece.size() - 1));
  }
  std::vector<Region> regions;
  for (planning::SlotId slot = 0; slot < graph().slots.size(); ++slot) {
    regions.clear();
    for (const PieceAccess& entry : accesses_[slot]) regions.push_back(entry.access->region);
    access_finders_.emplace_back(regions);
    regions.clear();
    for (const planning::Exit& exit : compiled_.dependencies().exits[slot])
      regions.push_back(exit.region);
    exit_finders_.emplace_back(regions);
  }
  InFlightSlot& first = next_slot();
  for (planning::PieceId id = 0; id < layout().pieces.size(); ++id) {
    if (layout().pieces[id].size() != 1 && device_of(id).has_own_memory()) prepare(first, id);
  }
}

void Plan::prepare(InFlightSlot& in_flight, planning::PieceId piece) const {
  PieceCommands::prepare(*this, piece, in_flight.table, replay_, in_flight.pieces[piece]);
}

std::string Plan::method_of(planning::PieceId piece) const {
  if (layout().pieces[piece].size() == 1) return "one task";
  std::unique_lock lock(mutex_);
  const Recording* const recording = in_flight_slots_.front()->pieces[piece].recording.get();
  lock.unlock();
  return recording != nullptr ? recording->method() : "lanes of threads";
}

InFlightSlot& Plan::next_slot() {
  const auto is_free = [](const auto& in_flight) {
    return !in_flight->last || in_flight->last->is_retired() ||
           in_flight->last_handle->has_succeeded();
  };
  if (const auto free = std::ranges::find_if(in_flight_slots_, is_free);
      free != in_flight_slots_.end())
    return **free;
  if (in_flight_slots_.size() == max_in_flight_)
    return **std::ranges::min_element(in_flight_slots_, {}, &InFlightSlot::last_run);
  auto in_flight = std::make_unique<InFlightSlot>();
  const planning::ScratchBlocks& scratch = layout().scratch;
  for (const planning::Slot& block : scratch.blocks) {
    in_flight->scratch.push_back(BufferState::create(
        scheduler_->buffers(),
        {.size = block.size, .alignment = block.alignment, .is_zeroed = false}));
  }
  std::vector<BindingTable::Target> targets;
  targets.reserve(scratch.of_slot.size());
  for (const std::uint32_t block : scratch.of_slot) {
    targets.push_back(
        {(block != planning::kNone ? in_flight->scratch[block] : recorded_->buffers[targets.size()])
             .get(),
         0});
  }
  in_flight->table = std::make_shared<BindingTable>(*recorded_, std::move(targets));
  in_flight->pieces = std::vector<PieceCache>(layout().pieces.size());
  return *in_flight_slots_.emplace_back(std::move(in_flight));
}

}  // namespace tideline::scheduler
