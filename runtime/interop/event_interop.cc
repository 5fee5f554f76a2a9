#include "runtime/interop/event_interop.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/submission/checks.h"
#include "runtime/submission/task_signal.h"
#include "scheduler/diagnostics/waits.h"

namespace tideline {
namespace {

/// Returns once the task is enqueued. Otherwise this cancels the task and throws the reason.
void await_enqueue(const TaskSignal& progress) {
  const auto is_decided = [&](Deadline deadline) {
    try {
      return progress.wait_until(TaskSignal::kEnqueued, deadline);
    } catch (const Error&) {
      return true;  // The task's wait throws the failure below, which also marks it as seen.
    }
  };
  try {
    scheduler::wait_checking_cycles(*detail::Internals::op(progress.task), is_decided);
  } catch (...) {
    progress.task.cancel();
    throw;
  }
  if (progress.value() < TaskSignal::kEnqueued) progress.task.wait();
}

class InteropBody final : public scheduler::Body {
 public:
  InteropBody(EventInterop::Enqueue enqueue, std::shared_ptr<TimelineSignal> progress,
              std::shared_ptr<void> notice)
      : enqueue_(std::move(enqueue)), progress_(std::move(progress)), notice_(std::move(notice)) {}

  void encode(Encoder& encoder, const scheduler::Binding*) override {
    encoder.native(enqueue_);
    progress_->signal(TaskSignal::kEnqueued);
  }

 private:
  const EventInterop::Enqueue enqueue_;
  const std::shared_ptr<TimelineSignal> progress_;
  const std::shared_ptr<void> notice_;
};

}  // namespace

EventInterop::EventInterop(Runtime& runtime, DeviceContext& device, Backend backend,
                           std::source_location location)
    : scheduler_(detail::Internals::scheduler(runtime)),
      device_(device_of(scheduler_, device)),
      location_(location) {
  scheduler_.check_usable();
  scheduler::check_may_wait();
  if (device.spec().backend != backend) {
    throw_invalid("{} is no {} device", device.name(), to_string(backend));
  }
}

TimePoint EventInterop::import_event(Enqueue wait) const {
  return submit("the wait for an application's event", nullptr, std::move(wait),
                /*is_import=*/true);
}

void EventInterop::export_event(const Task& task, Enqueue signal) const {
  if (task && &detail::Internals::op(task)->context() != &scheduler_)
    throw_invalid("the task is another runtime's");
  submit("the event for an application's queue", detail::Internals::op(task), std::move(signal),
         /*is_import=*/false);
}

TimePoint EventInterop::submit(const char* name, scheduler::Op* after, Enqueue enqueue,
                               bool is_import) const {
  using scheduler::Op;
  const auto progress = std::make_shared<TaskSignal>();
  const TimePoint end = progress->at(TaskSignal::kEnded);
  {
    const Trampoline scope;
    Op& op = Op::create<InteropBody>(
        {.context = scheduler_,
         .device = &device_,
         .route = scheduler::Route::kCompute,
         .name = name,
         .location = location_},
        0, std::move(enqueue), progress,
        is_import ? scheduler_.buffers().external_buffers().note_outside_work() : nullptr);
    op.add_first_handle();
    progress->task = detail::Internals::make<Task>(&op);
    // A run's handle ends on the host. Depend on its last pieces, so that the device can wait.
    const bool is_run = after != nullptr && after->composite() != nullptr && !after->is_retired();
    if (is_run) after->composite()->order_after_all(op);
    op.add_signal(end);
    scheduler_.submit(op, {}, {.after = {&after, after != nullptr && !is_run ? 1U : 0U}});
  }
  await_enqueue(*progress);
  return end;
}

}  // namespace tideline
