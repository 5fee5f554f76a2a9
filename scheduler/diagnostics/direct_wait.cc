#include "scheduler/diagnostics/direct_wait.h"

#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "base/process.h"

namespace tideline::scheduler {
namespace {

/// The hand-offs of the ordinary wait are under one per cent of a longer one.
constexpr std::chrono::milliseconds kMostPolling{1};

bool may_poll() { return Op::current() == nullptr && !Trampoline::entered(); }

/// Polls one queue after another, each up to the value that `goal` gives, until none is short of
/// its goal.
void poll_queues(const OpContext& context, std::uint64_t (DeviceQueue::*goal)() const,
                 const std::function<bool()>& is_over) {
  for (bool has_polled = true; std::exchange(has_polled, false) && !is_over();) {
    for (const std::unique_ptr<Device>& device : context.devices()) {
      for (const std::unique_ptr<DeviceQueue>& queue : device->queues().all()) {
        const std::uint64_t value = (*queue.*goal)();
        if (value <= queue->last_ended()) continue;
        if (!queue->poll(value, is_over)) return;
        has_polled = true;
      }
    }
  }
}

}  // namespace

void poll_for(Op& op) {
  if (op.route() == Route::kWorker || op.is_done() || !may_poll()) return;
  check_process();
  const std::shared_ptr<OpContext> context = op.context_if_pending();
  if (!context) return;
  // If the op is still pending once the hold exists, the context cannot close its queues.
  const QuiescenceCounter::Hold hold(context->quiescence());
  const Op::State state = op.state();
  const auto is_over = [&op, end = deadline_after(kMostPolling)] {
    return op.is_done() || Deadline::clock::now() > end;
  };
  if (op.is_done()) return;
  if (state == Op::State::kEnqueued) {
    op.find_device_state()->queue->poll(op.value(), is_over);
  } else {
    // The queued work that the op depends on asks its queues to report its end.
    if (op.composite() != nullptr) op.ask_for_report();
    poll_queues(*context, &DeviceQueue::awaited_value, is_over);
  }
}

void poll_for_all(const OpContext& context) {
  if (!may_poll()) return;
  poll_queues(context, &DeviceQueue::last_value,
              [end = deadline_after(kMostPolling)] { return Deadline::clock::now() > end; });
}

}  // namespace tideline::scheduler
