#pragma once

#include <string_view>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// Skips ops that have not started, and asks those that have to stop.
///
/// A skipped op is poisoned, and done for its handles and signals at once. It keeps its place in
/// the order until its predecessors have ended, which may be long. So the ops that need its results
/// are skipped at once too. Thread-safe.
class Cancellation {
 public:
  /// As `Task::cancel`. `reason` ends the error's message.
  static bool cancel(Op& op, std::string_view reason = "");

  /// Skips `op` as if it depended on a task that was cancelled with `failure`. Needs a
  /// `Trampoline`.
  static void skip(Op& op, const FailureRef& failure);

  /// For an op that depends on a cancelled one. Needs a `Trampoline`.
  static void skip_if_poisoned(Op& op);

  /// A waiter starts a fork with no lock, so a fork can be stopped only once it is detached.
  /// Returns false if a waiter was faster, and true for an op that is no fork.
  static bool detach_fork(Op& op);

 private:
  static bool skip_now(Op& op, std::string_view outcome);
};

}  // namespace tideline::scheduler
