#pragma once

#include <span>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// What a withdrawn op had followed besides its data.
struct Prerequisites {
  ~Prerequisites();

  std::vector<OpRef> ops;
  std::vector<TimePoint> points;
};

/// Takes back tasks that have not started.
///
/// A withdrawn op is omitted, and done for its handles. It keeps its place among the users of its
/// data, and stops waiting for the tasks and time points that it followed. Those become its
/// `Prerequisites`. Its signals, and each op that follows it, get a *stand-in*: an empty op that
/// waits for the prerequisites. So if nothing needs them, nothing waits for them.
///
/// Thread-safe: one lock orders all withdrawals, and is taken before the lock of any op.
class Withdrawal {
 public:
  /// As `Task::withdraw`.
  static bool withdraw(Op& task);

  /// Withdraws `handle` together with the ops that it stands for, or changes nothing and returns
  /// false if any of those `parts` is ready or poisoned. Needs a `Trampoline`.
  static bool withdraw(Op& handle, std::span<Op* const> parts);

  /// Makes `follower`, which is being built, wait for the prerequisites of `earlier`, if it has
  /// any.
  static void pass_on(Op& earlier, Op& follower);

 private:
  static bool is_in_time(const Op& op);
  static bool hold(Op& op);
  static bool omit(Op& op);
  static void cut_waits(Op& held, Prerequisites& prerequisites);
  static const Prerequisites* refresh_prerequisites(Op& withdrawn);
  static Op& create_stand_in(Op& withdrawn, const Prerequisites* prerequisites);
  static void add_stand_in(Op& withdrawn, Op& follower);
};

}  // namespace tideline::scheduler
