#include "scheduler/execution/open_choices.h"

#include <algorithm>
#include <utility>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {
namespace {

/// The best of the measured devices that are about to run out of work, and may well be as fast as
/// the chosen one. Null if there is none.
const Ranking::Option* find_hungry(const Ranking& ranking) {
  const Ranking::Option* best = nullptr;
  for (const Ranking::Option& option : ranking.options()) {
    const bool is_hungry = option.prediction.basis == Basis::kMeasured && !option.lacks_room &&
                           option.backlog < 2 * option.prediction.seconds &&
                           option.prediction.seconds < 2 * ranking.chosen().cautious_seconds();
    if (is_hungry && (best == nullptr || option.is_better_than(*best))) best = &option;
  }
  return best;
}

/// Tells later submissions where the op leaves the bytes that it writes.
void correct_holders(Op& op) {
  for (const Use& use : op.uses()) {
    if (!is_writing(use.mode) || use.region.empty()) continue;
    const std::lock_guard lock(use.buffer->lock());
    use.buffer->hazards().update(use.region, [&](Hazards::Cell& cell, const Region&) {
      if (cell.writer.get() == &op) cell.holders = op.device()->memory_set();
    });
  }
}

/// Moves a ready op to `device`. Returns false if the op has to wait again, for predecessors that
/// are enqueued where `device` cannot wait for them.
bool move_op(Op& op, Device& device) {
  Device& old = *op.device();
  if (&device == &old) return true;
  DeviceState& state = op.device_state();
  const bool keeps_waits =
      is_queued(device.compute_route()) && device.wait_domain() == old.wait_domain();
  Op* join = nullptr;
  if (!state.waits.empty() && !keeps_waits) {
    join = &Op::create<Body>({.context = op.context(),
                              .device = &old,
                              .route = op.route(),
                              .name = "a wait for tasks of another device",
                              .priority = op.priority(),
                              .is_join = true},
                             0);
    join->copy_waits(op);
  }
  op.move_to(device, device.compute_route());
  correct_holders(op);
  if (join == nullptr) return true;
  op.reopen();
  op.add_dependency(*join, EdgeKind::kData);
  for (const OpRef& earlier : std::exchange(state.unproven, {}))
    op.add_dependency(*earlier, EdgeKind::kData);
  join->commit();
  op.commit();
  return false;
}

}  // namespace

OpenChoice::OpenChoice(std::span<Device* const> candidates, const Demand& demand,
                       double downloaded_bytes)
    : candidates_(candidates.begin(), candidates.end()),
      workload_(demand.workload),
      downloaded_bytes_(downloaded_bytes) {
  submitted_loads_.reserve(candidates.size());
  for (const Device* device : candidates) submitted_loads_.push_back(device->submitted_load());
  predecessors_.reserve(demand.after.size() + demand.uses.size());
  for (Op* op : demand.after) predecessors_.emplace_back(*op);
  for (const Use& use : demand.uses) Inputs().add_by_hazards(use, &predecessors_);
}

bool OpenChoices::Trials::has_room_for(const Ranking::Option& option) {
  // On such a device a trial may be parked until a task gives back its memory, which may be never.
  if (option.device->executor() != nullptr && option.device->has_own_memory() &&
      option.device->has_memory_limit())
    return true;
  return static_cast<double>(in_flight[option.device]) * option.prediction.occupancy < 0.99;
}

void OpenChoices::Trials::wake_one() {
  if (waiting.empty()) return;
  waiting.front()->release_hold();
  waiting.pop_front();
}

/// Returns false, and chooses nothing, if the op should wait for a trial. `mutex_` must be held.
bool OpenChoices::choose(Op& op, OpenChoice& choice, bool may_wait) {
  const SmallVector<Use, 8> uses = op.uses();
  Inputs inputs;
  inputs.expect_download(choice.downloaded_bytes_);
  for (const OpRef& earlier : choice.predecessors_) inputs.follow(earlier.get());
  for (const Use& use : uses) inputs.add_by_directory(use);
  // Later tasks were placed meanwhile. They may well wait for this one, and must not drive it away.
  for (std::size_t index = 0; index < choice.candidates_.size(); ++index) {
    const Device& device = *choice.candidates_[index];
    inputs.overtake(device, device.submitted_load() - choice.submitted_loads_[index]);
  }
  std::vector<Device*> candidates = choice.candidates_;
  if (!std::ranges::all_of(candidates, &Device::is_lost))
    std::erase_if(candidates, std::mem_fn(&Device::is_lost));
  Ranking ranking(op.context(), candidates, uses, choice.workload_, inputs);

  Trials& trials = trials_[choice.workload_.kernel];
  bool is_trial = false;
  if (ranking.chosen().prediction.basis == Basis::kMeasured || !may_wait) {
    ranking.invest();
  } else if (trials.has_room_for(ranking.chosen())) {
    is_trial = true;
    ranking.choose(ranking.chosen(), Ranking::Purpose::kTrial,
                   "it is the first of its kind on this device, which is expected to end it first");
  } else if (const Ranking::Option* hungry = find_hungry(ranking)) {
    ranking.choose(*hungry, Ranking::Purpose::kWork,
                   "this device would be idle while another is being timed");
  } else {
    return false;
  }
  Device* const device = ranking.chosen().device;
  if (choice.settle_on(*device) != device) return true;
  choice.is_trial_ = is_trial;
  if (is_trial) ++trials.in_flight[device];
  book(op, ranking.close());
  return true;
}

[[gnu::noinline]] bool OpenChoices::resolve(Op& op) {
  OpenChoice& choice = *choice_of(op);
  if (choice.is_applied_) return true;
  std::unique_lock lock(mutex_);
  Trials& trials = trials_[choice.workload_.kernel];
  if (choice.device_.load() == nullptr && op.will_run() && !choose(op, choice, /*may_wait=*/true)) {
    op.suspend();
    std::exchange(choice.has_waited_, true) ? trials.waiting.push_front(&op)
                                            : trials.waiting.push_back(&op);
    return false;
  }
  if (choice.has_waited_) trials.wake_one();
  Device& device = *choice.settle_on(*op.device());
  choice.is_applied_ = true;
  choice.predecessors_ = {};
  const bool is_awaited = choice.is_trial_ || !trials.waiting.empty();
  lock.unlock();

  if (is_awaited) op.poll();
  return move_op(op, device);
}

void OpenChoices::force(Op& op) {
  OpenChoice& choice = *choice_of(op);
  const std::lock_guard lock(mutex_);
  if (choice.device_.load() == nullptr) choose(op, choice, /*may_wait=*/false);
}

[[gnu::noinline]] void OpenChoices::on_end(Op& op) {
  OpenChoice& choice = *choice_of(op);
  const std::lock_guard lock(mutex_);
  Trials& trials = trials_[choice.workload_.kernel];
  if (choice.is_trial_) --trials.in_flight[op.device()];
  trials.wake_one();
}

std::vector<OpRef> OpenChoices::waiting() {
  std::vector<OpRef> ops;
  const std::lock_guard lock(mutex_);
  for (const auto& [kernel, trials] : trials_) {
    for (Op* op : trials.waiting) ops.emplace_back(*op);
  }
  return ops;
}

}  // namespace tideline::scheduler
