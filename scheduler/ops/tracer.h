#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tideline/trace.h>

#include "scheduler/ops/op_spec.h"
#include "scheduler/trace/log.h"

namespace tideline::scheduler {

/// `device` is null for the host.
inline trace::DeviceIndex index_in_trace(const Device* device) {
  return device != nullptr ? static_cast<trace::DeviceIndex>(device->index()) : trace::kHost;
}

/// Records what a runtime's ops do. An op asks for an id when it is created, and calls the other
/// hooks only if it got one, so with tracing off it pays for a few branches. The hooks take only
/// the tracer's lock and an allocator's, which come last in the lock order. Thread-safe.
class Tracer {
 public:
  explicit Tracer(const Devices& devices) : devices_(devices) {}

  /// As `Runtime::start_trace` and `Runtime::stop_trace`.
  void start(const TraceOptions& options);
  Trace stop();
  /// Drops a trace that nobody stopped, before the devices close.
  void close() noexcept;

  bool is_on() const { return log_.is_open(); }
  bool splits_plans() const { return is_on() && splits_plans_.load(std::memory_order_relaxed); }

  /// The copy spares callers the writing of `spec` to memory while tracing is off.
  trace::Id on_created(const OpSpec& spec) noexcept { return is_on() ? describe(OpSpec(spec)) : 0; }
  [[gnu::noinline]] void on_dependency(trace::Id earlier, trace::Id later) noexcept;
  void on_time_point_reached(trace::Id op) noexcept;
  /// Placement has chosen `device` for the op.
  void on_placed(trace::Id op, const Device& device, std::string_view reason) noexcept;
  /// The op is a transfer or a fill, of the buffer with that name.
  void on_moves(trace::Id op, std::string_view buffer, trace::DeviceIndex source,
                trace::DeviceIndex destination) noexcept;
  /// The op does a part of the work of `handle`. Either id may be 0.
  void on_member(trace::Id op, trace::Id handle, Trace::Group::Kind kind) noexcept;
  /// The op is a piece that a GPU replays whole.
  void on_contents(trace::Id piece, std::span<const Trace::TaskCount> contents) noexcept;
  /// The op's body had deferred its end until now.
  void on_released(trace::Id op) noexcept;

  /// The op's body has run on this thread, from `start` until now. Called before the op ends.
  void on_ran(trace::Id op, trace::Ticks start, trace::Outcome outcome) noexcept;

  /// One task of a piece. `waits` has the indices of its predecessors in that piece.
  struct Part {
    std::uint32_t index;
    std::string_view name;
    std::source_location location;
    std::span<const std::uint32_t> waits;
  };
  void on_ran(trace::Id piece, trace::Ticks start, trace::Outcome outcome,
              const Part& part) noexcept;

  /// Gives a joint piece a span on another of its devices too.
  void on_share(trace::Id piece, const Device& device, std::size_t tasks) noexcept;

  /// The device's clock before and after an op's commands. The op keeps this until it has ended.
  struct Timing {
    trace::Ticks enqueued = trace::now();
    std::unique_ptr<backend::Timestamp> start;
    std::unique_ptr<backend::Timestamp> end;
  };
  /// Called on the queue's completion thread, unless the device has faulted.
  void on_ended(trace::Id op, const Device& device, const DeviceQueue& queue, Timing& timing,
                trace::Outcome outcome) noexcept;

  void sample_memory(const Device& device) noexcept;
  void sample_memory() noexcept;

 private:
  /// The end of the last op that was timed in a queue.
  struct QueueEnd {
    std::unique_ptr<backend::Timestamp> timestamp;
    Deadline seen;
  };

  [[gnu::noinline]] trace::Id describe(const OpSpec& spec) noexcept;

  const Devices& devices_;
  trace::Log log_;
  std::atomic<bool> splits_plans_{false};

  std::mutex mutex_;  // Taken before the log's.
  std::string process_;
  std::map<const DeviceQueue*, QueueEnd> queue_ends_;
};

}  // namespace tideline::scheduler
