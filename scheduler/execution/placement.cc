#include "scheduler/execution/placement.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/block_distribution.h"
#include "scheduler/execution/dispatcher.h"
#include "scheduler/execution/open_choices.h"
#include "scheduler/execution/ranking.h"

namespace tideline::scheduler {
namespace {

bool is_used_only_on(const Device& device, std::span<const Use> uses) {
  return !uses.empty() && std::ranges::all_of(uses, [&](const Use& use) {
    return use.buffer->hazards().sole_memory() == device.memory_set();
  });
}

/// The device that follows from `habit`, the kernel's last choice, or null.
const Device* habitual_device(const Device& habit, std::span<Device* const> candidates,
                              std::span<const Use> uses) {
  if (is_used_only_on(habit, uses)) return &habit;
  const Use* const slice = written_slice(uses);
  return slice != nullptr && slice->buffer->lies_in_blocks()
             ? block_owner(*slice, habit, candidates)
             : nullptr;
}

/// Lets the kernel's next launches skip the ranking, if the data has settled.
void form_habit(const Ranking& ranking, std::span<Device* const> candidates, const Demand& demand) {
  const Device& chosen = *ranking.chosen().device;
  if (const Use* const slice = written_slice(demand.uses))
    slice->buffer->note_slice(slice->region.bytes(),
                              block_owner(*slice, chosen, candidates) == &chosen);
  const bool is_settled =
      habitual_device(chosen, candidates, demand.uses) == &chosen && !ranking.has_faster_option();
  demand.workload.kernel->set_habit(is_settled ? &chosen : nullptr);
}

/// The booking on the device that the kernel's last ranking chose, if that choice holds for
/// `demand`. A ranking would be a noticeable part of a short launch's cost, and a wrong device a
/// small one.
std::optional<Booking> place_by_habit(OpContext& context, std::span<Device* const> candidates,
                                      const Demand& demand, const Inputs& inputs) {
  const Device* const habit = demand.workload.kernel->take_habit();
  if (habit == nullptr) return std::nullopt;
  const auto device =
      std::ranges::find(candidates, habitual_device(*habit, candidates, demand.uses));
  if (device == candidates.end()) return std::nullopt;
  // Only a comparison of the devices looks at their pins.
  const auto has_pins = [&](const Device* candidate) {
    const MemorySpace* const memory = Dispatcher::of(context).memory_space(*candidate);
    return memory != nullptr && memory->has_pins();
  };
  if (std::ranges::any_of(candidates, has_pins)) return std::nullopt;
  Ranking ranking(context, {device, 1}, demand.uses, demand.workload, inputs);
  if (!ranking.chosen().prediction.is_short()) return std::nullopt;
  ranking.choose(ranking.chosen(), Ranking::Purpose::kWork,
                 "it is short, and its data has settled here");
  return ranking.close();
}

}  // namespace

Booking place(OpContext& context, std::span<Device* const> candidates, const Demand& demand) {
  Inputs inputs;
  for (const Op* op : demand.after) inputs.follow(op);
  if (candidates.size() == 1)
    return Ranking(context, candidates, demand.uses, demand.workload, inputs).close();
  KernelTimes* const kernel = demand.workload.kernel;
  if (kernel != nullptr) {
    if (std::optional<Booking> booking = place_by_habit(context, candidates, demand, inputs))
      return std::move(*booking);
  }

  for (const Use& use : demand.uses) {
    inputs.add_by_hazards(use);
    if (is_writing(use.mode) && !use.region.empty() && use.buffer->note_write())
      inputs.expect_download(static_cast<double>(use.region.bytes()));
  }
  Ranking ranking(context, candidates, demand.uses, demand.workload, inputs);
  const Basis basis = ranking.chosen().prediction.basis;
  if (demand.may_stay_open && basis != Basis::kMeasured && basis != Basis::kAssumed)
    return {.device = ranking.chosen().device,
            .choice = std::make_shared<OpenChoice>(candidates, demand, inputs.downloaded_bytes())};
  ranking.invest();
  if (kernel != nullptr) form_habit(ranking, candidates, demand);
  return ranking.close();
}

void book(Op& op, Booking booking) {
  if (booking.choice) {
    op.device_state().choice = std::move(booking.choice);
    return;
  }
  Device& device = *booking.device;
  op.set_estimate(booking.estimate);
  device.add_load(booking.estimate.nanoseconds(), booking.estimate.finish);
  if (choice_of(op) == nullptr) device.note_submitted_load(booking.estimate.seconds);
  if (const Prediction& time = booking.prediction;
      time.basis == Basis::kMeasured && is_queued(device.compute_route())) {
    op.device_state().is_quick = time.is_quick();
    op.device_state().measured_load = static_cast<float>(time.seconds * time.occupancy);
  }
  if (booking.sample) op.device_state().sample = std::move(booking.sample);
  if (op.trace_id() != 0) op.context().tracer().on_placed(op.trace_id(), device, booking.reason);
}

Device* final_device(Op& op) {
  OpenChoice* const choice = choice_of(op);
  if (choice == nullptr) return op.device();
  if (const std::shared_ptr<OpContext> context = op.context_if_pending())
    Dispatcher::of(*context).open_choices().force(op);
  return choice->settle_on(*op.device());
}

}  // namespace tideline::scheduler
