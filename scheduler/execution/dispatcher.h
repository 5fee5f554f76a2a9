#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "scheduler/coherence/buffer_context.h"
#include "scheduler/execution/deferred_submitter.h"
#include "scheduler/execution/open_choices.h"
#include "scheduler/memory/memory_space.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Takes each ready op through the rest of its way:
///
/// 1. Data. The op gets its device if that was open, then memory there, and waits for the
///    transfers of its inputs.
/// 2. Dispatch. The op goes to a device's queue or to a worker, or runs on the spot.
/// 3. Finish. The op raises its signals and is retired, which makes its successors ready.
///
/// It has no thread of its own: each step runs on the thread that made the op ready. Thread-safe.
class Dispatcher final : public OpRunner {
 public:
  /// With `is_synchronous`, queued ops run one at a time, and each is waited for.
  Dispatcher(BufferContext& buffers, bool is_synchronous);

  static Dispatcher& of(const OpContext& context) {
    return static_cast<Dispatcher&>(context.runner());
  }

  /// Null if the device's tasks work on the host's memory.
  MemorySpace* memory_space(const Device& device) const { return spaces_[device.index()].get(); }
  BufferContext& buffers() const { return buffers_; }
  OpenChoices& open_choices() { return open_choices_; }
  DeferredSubmitter& deferred_submitter() { return deferred_submitter_; }

  /// Makes `op`, which is being built, raise the user's `signals` when it ends.
  void add_signals(Op& op, std::span<const TimePoint> signals);

  /// Lets go of the devices' memory, once the devices are closed.
  void close() { spaces_.clear(); }

  void advance(Op& op) noexcept override;
  void execute(Op& op, Caller caller) noexcept override;
  void encode(Op& op, Encoder& encoder) noexcept override;
  void on_queue_end(Op& op, const std::exception_ptr& fault) noexcept override;
  void finish(Op& op) noexcept override;

 private:
  void start(Op& op, bool leaves_room = false);
  DriverStallGuard* stall_guard(const Op& op) const;
  void provide_jointly(Op& op) const;
  void dispatch(Op& op);
  [[nodiscard]] bool prepare(Op& op, DeviceQueue& queue);
  void finish_executed(Op& op, Caller caller);
  void report(Op& op);

  OpContext& context_;
  BufferContext& buffers_;
  const bool is_synchronous_;
  std::vector<std::shared_ptr<MemorySpace>> spaces_;  // By device.
  OpenChoices open_choices_;
  DeferredSubmitter deferred_submitter_;
  /// The pending ops that go to a queue and raise signals of the user's.
  std::atomic<std::size_t> queued_signallers_{0};
};

}  // namespace tideline::scheduler
