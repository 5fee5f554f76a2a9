#pragma once

#include <functional>
#include <source_location>

#include <tideline/runtime.h>

namespace tideline {

namespace scheduler {
class Device;
}

/// Orders a runtime's tasks with an application's own queues, through an op that only waits for a
/// vendor's event or only signals one. The op has ordinary edges, so the waits stay on the device.
///
/// The functions return once the op is in the device's queue, and throw if it never will be.
class EventInterop {
 public:
  /// Enqueues the vendor's wait or signal. Called at most once, on any thread, and possibly after
  /// the function that it was passed to has thrown.
  using Enqueue = std::function<void(NativeContext&)>;

  /// Throws unless `device` belongs to `runtime` and to `backend`.
  EventInterop(Runtime& runtime, DeviceContext& device, Backend backend,
               std::source_location location);

  /// Enqueues `wait`, and returns the time point at which the device has passed it.
  TimePoint import_event(Enqueue wait) const;

  /// Enqueues `signal` behind `task`.
  void export_event(const Task& task, Enqueue signal) const;

 private:
  TimePoint submit(const char* name, scheduler::Op* after, Enqueue enqueue, bool is_import) const;

  scheduler::Scheduler& scheduler_;
  scheduler::Device& device_;
  std::source_location location_;
};

}  // namespace tideline
