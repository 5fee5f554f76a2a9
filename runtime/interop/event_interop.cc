#include "runtime/interop/event_interop.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/submission/checks.h"
#include "scheduler/diagnostics/deadlock.h"
#include "timeline/host_signal.h"

namespace tideline {
namespace {

/// How far a handover's op has come. The op holds it until it ends.
class InteropProgress final : public HostSignal {
 public:
  static constexpr std::uint64_t kEnqueued = 1;
  static constexpr std::uint64_t kEnded = 2;

  InteropProgress() : HostSignal(0) {}

  /// Returns once the op is enqueued. Otherwise it throws why not, and the op is given up.
  void await_enqueue() const {
    scheduler::Op& op = *detail::Internals::op(task);
    const auto is_decided = [&](Deadline deadline) {
      try {
        return wait_until(kEnqueued, deadline);
      } catch (const Error&) {
        return true;  // The task throws it below, which also marks it as seen.
      }
    };
    try {
      scheduler::wait_watchfully(&op, [&] { return op.scheduler_if_pending(); }, is_decided);
    } catch (...) {
      task.cancel();
      throw;
    }
    if (value() < kEnqueued) task.wait();
  }

  Task task;
};

class InteropBody final : public scheduler::Body {
 public:
  InteropBody(EventInterop::Enqueue enqueue, std::shared_ptr<TimelineSignal> progress,
              std::shared_ptr<void> notice)
      : enqueue_(std::move(enqueue)), progress_(std::move(progress)), notice_(std::move(notice)) {}

  void encode(Encoder& encoder, const scheduler::Binding*) override {
    encoder.native(enqueue_);
    progress_->signal(InteropProgress::kEnqueued);
  }

 private:
  const EventInterop::Enqueue enqueue_;
  const std::shared_ptr<TimelineSignal> progress_;
  const std::shared_ptr<void> notice_;
};

}  // namespace

EventInterop::EventInterop(Runtime& runtime, DeviceContext& device, Backend backend,
                           std::source_location location)
    : scheduler_(*runtime.scheduler_), device_(device_of(scheduler_, device)), location_(location) {
  scheduler_.check_usable();
  scheduler::refuse_wait_in_callback();
  if (device.spec().backend != backend) {
    throw_invalid("{} is no {} device", device.name(), to_string(backend));
  }
}

TimePoint EventInterop::take_in(Enqueue wait) const {
  return submit("the wait for an application's event", nullptr, std::move(wait),
                /*is_inward=*/true);
}

void EventInterop::give_out(const Task& task, Enqueue signal) const {
  if (task && &detail::Internals::op(task)->scheduler() != &scheduler_)
    throw_invalid("the task is another runtime's");
  submit("the event for an application's queue", detail::Internals::op(task), std::move(signal),
         /*is_inward=*/false);
}

TimePoint EventInterop::submit(const char* name, scheduler::Op* after, Enqueue enqueue,
                               bool is_inward) const {
  using scheduler::Op;
  const auto progress = std::make_shared<InteropProgress>();
  const TimePoint end = progress->at(InteropProgress::kEnded);
  {
    const Trampoline scope;
    Op& op = Op::create<InteropBody>(
        {.scheduler = scheduler_,
         .device = &device_,
         .route = scheduler::Route::kCompute,
         .name = name,
         .location = location_},
        0, std::move(enqueue), progress,
        is_inward ? scheduler_.external_buffers().note_outside_work() : nullptr);
    op.add_first_handle();
    progress->task = detail::Internals::make<Task>(&op);
    // A run's handle ends on the host, so this follows the run's last pieces instead.
    const bool is_run = after != nullptr && after->composite() != nullptr && !after->is_retired();
    if (is_run) after->composite()->order_after_all(op);
    op.add_signal(end);
    scheduler_.submit(op, {.after = {&after, after != nullptr && !is_run ? 1U : 0U}});
  }
  progress->await_enqueue();
  return end;
}

Task EventInterop::task_at(const TimePoint& point, const scheduler::Scheduler& scheduler) {
  const auto* progress = dynamic_cast<const InteropProgress*>(point.signal.get());
  const bool stands_for_it =
      progress != nullptr && point.value == InteropProgress::kEnded &&
      detail::Internals::op(progress->task)->scheduler_if_pending().get() == &scheduler;
  return stands_for_it ? progress->task : Task();
}

}  // namespace tideline
