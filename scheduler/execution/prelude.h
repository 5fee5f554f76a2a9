#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// The ops that come just before a task, and take their places in the order together with it: the
/// copies for its snapshots, and the reader of its conditions and its count. They are created when
/// the task's first op is. Not thread-safe.
class Prelude {
 public:
  /// The task, as far as its prelude cares. The spans and the name must outlive the `Prelude`.
  struct Task {
    std::string_view name;
    std::source_location location;
    int priority = 0;
    bool ignores_failures = false;
    std::span<Op* const> after;
    std::span<const TimePoint> time_points;
  };

  Prelude(OpContext& context, const Task& task) : context_(context), task_(task) {}

  /// The task runs only if whether any byte of `flag` is not 0 equals `runs_if_set`.
  void add_condition(const Use& flag, bool runs_if_set);
  /// The task is a launch of a 1-D range, whose size is the `std::uint32_t` in `count`.
  void add_count(const Use& count, std::size_t most);
  /// `copy` gets the contents of `original`, which have the same shape.
  void add_snapshot(const Use& original, const Use& copy);

  /// The task's uses that its own ops do not have.
  std::vector<Use> uses() const;

  /// Gives `op`, which is being built, the task's guard, if the task needs one. Returns whether the
  /// guard waits for the task's explicit edges, so that `op` need not.
  bool guard(Op& op);

  /// Returns the ops that have yet to be ordered and committed, before the task's `op` is.
  std::vector<Op*> take_ops(Op& op);

 private:
  class Reader;
  struct Findings;

  OpContext& context_;
  const Task task_;
  std::vector<Use> flags_;
  std::vector<bool> runs_if_set_;
  std::vector<Use> count_;  // At most one.
  std::size_t most_ = 0;
  std::vector<std::pair<Use, Use>> snapshots_;
  Guard guard_;
  bool has_given_ops_ = false;
};

/// Whether a flag is set.
bool has_set_byte(const Binding& view);
/// Throws if the size that `Range::from` has found is above its bound.
void check_count(std::size_t count, std::size_t most);

/// Makes `op`, which is being built, wait for the user's `.after()`. Needs a `Trampoline`.
void add_explicit_edges(Op& op, std::span<Op* const> after, std::span<const TimePoint> time_points);

/// As `commit_in_order`, for a task that may have a `prelude` or a parent.
void commit_task(Op& op, std::span<const Use> uses, Prelude* prelude, std::span<Op* const> after,
                 std::span<const TimePoint> time_points) noexcept;

}  // namespace tideline::scheduler
