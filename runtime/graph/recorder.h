#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include <tideline/graph.h>

#include "scheduler/recording/block.h"
#include "scheduler/recording/flatten.h"
#include "scheduler/recording/recorded.h"
#include "scheduler/scheduler.h"

namespace tideline::detail {

/// The state that all handles of one `Graph` share. Hold `lock()` to read or change the recording.
class Recorder {
 public:
  using Lock = std::unique_lock<std::recursive_mutex>;

  explicit Recorder(std::shared_ptr<scheduler::Scheduler> scheduler);

  scheduler::Scheduler& scheduler() const { return *scheduler_; }
  [[nodiscard]] Lock lock() { return std::unique_lock(mutex_); }

  /// An immutable snapshot of the tasks recorded so far.
  std::shared_ptr<const scheduler::Recorded> snapshot();
  /// The recording, for adding to. It is copied first if a snapshot shares it.
  scheduler::Recorded& recorded();

  /// As `Graph::round`.
  ParamRef round();

  /// Throws unless each node belongs to this graph.
  void check(std::span<const Node> nodes) const;

  /// Adds edges from `after` to the last recorded node, and returns that node.
  Node close(std::span<const Node> after);

  /// The node that stands for the consecutive tasks from `first` to `last`.
  static Node span(Node first, Node last);

  void precede(Node earlier, Node later);

  /// What another graph needs to include this one.
  struct Inner {
    std::shared_ptr<const scheduler::Recorded> recorded;
    scheduler::Recorded interface;
  };
  Inner as_inner();

  /// Throws, and changes nothing, if the substitutions do not fit `inner`. Otherwise it uses up
  /// the interface of `inner`.
  void include(Inner& inner, std::span<const Substitution> substitutions, const TaskSpec& spec,
               const scheduler::Control& control);

 private:
  void inline_later(Inner& inner, std::span<const Substitution> substitutions,
                    const TaskSpec& spec);

  const std::shared_ptr<scheduler::Scheduler> scheduler_;
  const std::uint64_t id_;
  std::recursive_mutex mutex_;  // The steps of one task are recorded under one lock.
  std::shared_ptr<scheduler::Recorded> recorded_ = std::make_shared<scheduler::Recorded>();
  bool is_shared_ = false;
  // The interface of the nested graphs, so that a check of bindings need not walk them. The first
  // graph to include this one takes it away if it is large, so deep nesting takes linear time.
  std::optional<scheduler::Recorded> nested_{std::in_place};
  bool was_included_ = false;
};

}  // namespace tideline::detail
