#pragma once

#include <functional>
#include <source_location>

#include <tideline/runtime.h>

namespace tideline {

namespace scheduler {
class Device;
}

/// Where order passes between a runtime and an application's own queues: an op that only waits for
/// a vendor's event, or only signals one. The rest is ordinary links, so other ops wait for it, and
/// it for them, on the device where they can.
///
/// Its functions return once the op is in the device's queue, and throw if it never will be.
class EventInterop {
 public:
  /// Called once at most, on any thread, and after an exception perhaps late.
  using Enqueue = std::function<void(NativeContext&)>;

  /// Throws unless `device` is the runtime's, and of `backend`.
  EventInterop(Runtime& runtime, DeviceContext& device, Backend backend,
               std::source_location location);

  /// The point at which the device has passed `wait`.
  TimePoint take_in(Enqueue wait) const;

  /// Enqueues `signal` behind `task`.
  void give_out(const Task& task, Enqueue signal) const;

  /// The pending op of `scheduler` that `point` stands for; empty if there is none.
  static Task task_at(const TimePoint& point, const scheduler::Scheduler& scheduler);

 private:
  TimePoint submit(const char* name, scheduler::Op* after, Enqueue enqueue, bool is_inward) const;

  scheduler::Scheduler& scheduler_;
  scheduler::Device& device_;
  std::source_location location_;
};

}  // namespace tideline
