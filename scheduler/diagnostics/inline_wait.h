#pragma once

#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// A wait inside a task that runs the awaited task on the waiter's own stack. While this object
/// lives, the wait is visible to `explain()` and to the search for cycles.
class InlineWait {
 public:
  struct Snapshot {
    OpRef waiter;
    OpRef awaited;
    const Op* worker_op;  ///< The piece, if the waiter is a plan's task.
  };

  /// Runs `awaited` if it is a ready task of the calling task's device, and as much stack is free
  /// as the main thread's limit. Returns whether it did.
  static bool try_run(Op& awaited);

  /// The waits of all threads.
  static std::vector<Snapshot> all(const OpContext& context);

  /// If the calling thread's outermost waiter is a plan's task, gives that task an op of its own.
  static void name_outermost_waiter();

  InlineWait(const InlineWait&) = delete;
  InlineWait& operator=(const InlineWait&) = delete;

 private:
  class Stack;

  InlineWait(Stack& stack, Op& awaited);
  ~InlineWait();

  Stack& stack_;
  InlineWait* const outer_;
  Op& worker_op_ = *Op::current();
  Op& awaited_;
  OpRef proxy_;  // See `name_outermost_waiter`.
};

}  // namespace tideline::scheduler
