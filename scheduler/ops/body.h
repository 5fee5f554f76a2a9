#pragma once

#include <functional>
#include <memory>

#include <tideline/access.h>

#include "devices/submission/encoder.h"

namespace tideline {
class DeviceQueue;
}  // namespace tideline

namespace tideline::scheduler {

class Device;
class Op;
using detail::Binding;

/// What an op does. It gets a binding for each use of the op, and at most one of `execute` and
/// `encode` is called, once. If that throws, the op fails.
///
/// A node of a graph has one too, which is called at each run, with a binding for each operand.
class Body {
 public:
  virtual ~Body() = default;

  /// Does the work on the calling thread. `device` is null for an op of no device.
  virtual void execute(Device* /*device*/, const Binding* /*bindings*/) {}

  /// Writes the work into a device's queue.
  virtual void encode(Encoder& /*encoder*/, const Binding* /*bindings*/) {}

  /// For the body of a node that `is_stateful`: a copy for one run to call and change, or null.
  virtual std::shared_ptr<Body> copy_for_run() { return nullptr; }

  /// For an op that `asks_admission`, once all that it follows has let it go. If this returns
  /// false, the op ends at once, with no data and in no queue.
  virtual bool admit(Op& /*op*/) { return true; }

  /// For such an op, before each try to give it to `queue`. It may return an errand that stalls the
  /// driver, which another thread then runs ahead of the next try.
  virtual std::function<void()> prepare(DeviceQueue& /*queue*/, const Binding* /*bindings*/) {
    return nullptr;
  }

  /// Its op was cancelled, or needs one that was, and has not started. The op's lock is held,
  /// within a `Trampoline`.
  virtual void on_given_up() {}

  /// The op that stands for the user's code that the calling thread runs for `op`. With `exactly`,
  /// it stands for nothing else.
  virtual Op& acting_op(Op& op, bool /*exactly*/) { return op; }
};

}  // namespace tideline::scheduler
