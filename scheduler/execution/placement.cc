#include "scheduler/execution/placement.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "scheduler/coherence/buffer_state.h"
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

/// The booking on the device that the kernel's last ranking chose, if that choice holds for
/// `demand`. A ranking would be a noticeable part of a short launch's cost, and a wrong device a
/// small one.
std::optional<Booking> place_by_habit(OpContext& context, std::span<Device* const> candidates,
                                      const Demand& demand, const Inputs& inputs) {
  const auto device = std::ranges::find(candidates, demand.workload.kernel->take_habit());
  if (device == candidates.end() || !is_used_only_on(**device, demand.uses)) return std::nullopt;
  // Only a comparison of the devices looks at their pins.
  const MemorySpace* const memory = Dispatcher::of(context).memory_space(**device);
  if (memory != nullptr && memory->has_pins()) return std::nullopt;
  Ranking ranking(context, {device, 1}, demand.uses, demand.workload, inputs);
  if (!ranking.chosen().prediction.is_short()) return std::nullopt;
  ranking.choose(ranking.chosen(), Ranking::Purpose::kWork,
                 "it is short, and its data has long been used only here");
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
  if (kernel != nullptr) {
    const Device& chosen = *ranking.chosen().device;
    const bool is_settled = is_used_only_on(chosen, demand.uses) && !ranking.has_faster_option();
    kernel->set_habit(is_settled ? &chosen : nullptr);
  }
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
