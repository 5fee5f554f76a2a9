#include "scheduler/execution/placement.h"

#include <utility>

#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/dispatcher.h"
#include "scheduler/execution/open_choices.h"
#include "scheduler/execution/ranking.h"

namespace tideline::scheduler {

Booking place(OpContext& context, std::span<Device* const> candidates, const Demand& demand) {
  const bool has_choice = candidates.size() > 1;
  Inputs inputs;
  for (const Op* op : demand.after) inputs.follow(op);
  for (const Use& use : has_choice ? demand.uses : std::span<const Use>()) {
    inputs.add_by_hazards(use);
    if (is_writing(use.mode) && !use.region.empty() && use.buffer->note_write())
      inputs.expect_download(static_cast<double>(use.region.bytes()));
  }
  Ranking ranking(context, candidates, demand.uses, demand.workload, inputs);
  if (!has_choice) return ranking.close();

  const Basis basis = ranking.chosen().prediction.basis;
  if (demand.may_stay_open && basis != Basis::kMeasured && basis != Basis::kAssumed)
    return {.device = ranking.chosen().device,
            .choice = std::make_shared<OpenChoice>(candidates, demand, inputs.downloaded_bytes())};
  ranking.invest();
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
