#pragma once

#include <functional>
#include <source_location>

#include <tideline/runtime.h>

namespace tideline {

namespace scheduler {
class Device;
}

/// Orders a runtime with an application's own queues, through an op that only waits for a vendor's
/// event or only signals one. That op has ordinary edges, so the waits stay on the device.
///
/// The functions return once the op is in the device's queue, and throw if it never will be.
class EventInterop {
 public:
  /// Called at most once, on any thread. If the function that took it throws, the call may be
  /// later.
  using Enqueue = std::function<void(NativeContext&)>;

  /// Throws unless `device` is the runtime's, and of `backend`.
  EventInterop(Runtime& runtime, DeviceContext& device, Backend backend,
               std::source_location location);

  /// The point at which the device has passed `wait`.
  TimePoint take_in(Enqueue wait) const;

  /// Enqueues `signal` behind `task`.
  void give_out(const Task& task, Enqueue signal) const;

 private:
  TimePoint submit(const char* name, scheduler::Op* after, Enqueue enqueue, bool is_inward) const;

  scheduler::Scheduler& scheduler_;
  scheduler::Device& device_;
  std::source_location location_;
};

}  // namespace tideline
