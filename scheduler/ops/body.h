#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <tideline/access.h>

#include "scheduler/machine/device.h"

namespace tideline::scheduler {

class Op;
using detail::Binding;

enum class Admission : std::uint8_t {
  kRun,
  /// As `kRun`. But if the op has to wait for transfers, it claims no output yet, and asks again
  /// when it is ready again. So it has changed nothing if one of those transfers fails.
  kFetchFirst,
  kWait,  ///< The body has made the op wait for more. The op asks again when it is ready again.
  kDrop,  ///< The op ends at once, with no data and in no queue.
};

/// What an op does. At most one of `execute` and `encode` is called, once, with a binding for each
/// use of the op. If that call throws, the op fails.
///
/// A node of a graph has a body too, which each run calls with a binding for each operand.
class Body {
 public:
  virtual ~Body() = default;

  /// Does the work on the calling thread. `device` is null for an op that has none.
  virtual void execute(Device* /*device*/, const Binding* /*bindings*/) {}

  /// Writes the work into a device's queue.
  virtual void encode(Encoder& /*encoder*/, const Binding* /*bindings*/) {}

  /// For the body of a node that `is_stateful`: a copy for one run to call and change, or null.
  virtual std::shared_ptr<Body> copy_for_run() { return nullptr; }

  /// Called when an op that `asks_admission` is ready, before the op gets its data.
  virtual Admission admit(Op& /*op*/) { return Admission::kRun; }

  /// For such an op: the device in whose memory each of its uses lies. Empty if all lie in the
  /// memory of the op's own device.
  virtual std::span<Device* const> devices_of_uses() const { return {}; }

  /// Called before each attempt to give such an op to `queue`. It may return a call that blocks in
  /// the driver, which the `DeferredSubmitter` makes before the next attempt.
  virtual std::function<void()> prepare(DeviceQueue& /*queue*/, const Binding* /*bindings*/) {
    return nullptr;
  }

  /// The op was cancelled before its start, or depends on a cancelled op. Called with the op's lock
  /// held, within a `Trampoline`.
  virtual void on_skipped() {}

  /// The op that stands for the user code that the calling thread runs for `op`. With `exactly`,
  /// the result stands for that one task alone.
  virtual Op& acting_op(Op& op, bool /*exactly*/) { return op; }
};

}  // namespace tideline::scheduler
