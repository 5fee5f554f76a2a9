#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>

#include <tideline/graph.h>

#include "scheduler/recording/flatten.h"
#include "scheduler/recording/recorded.h"
#include "scheduler/scheduler.h"

namespace tideline::detail {

/// What the handles of a graph share. Its members are called with `lock()` held.
class Recorder {
 public:
  explicit Recorder(std::shared_ptr<scheduler::Scheduler> scheduler);

  scheduler::Scheduler& scheduler() const { return *scheduler_; }
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  /// The tasks so far. They never change.
  std::shared_ptr<const scheduler::Recorded> snapshot();
  /// To add to. It is a copy, if a snapshot was taken.
  scheduler::Recorded& recorded();

  /// Throws unless each is one of this graph's.
  void check(std::span<const Node> nodes) const;

  /// Names the last node, and makes it follow `after`.
  Node close(std::span<const Node> after);

  void precede(Node earlier, Node later);

  /// What another graph needs to include this one.
  struct Inner {
    std::shared_ptr<const scheduler::Recorded> recorded;
    std::shared_ptr<const scheduler::Recorded>
        interface;  ///< It may be null unless it was asked for.
  };
  Inner as_inner(bool with_interface);

  /// Throws, and changes nothing, if the substitutions do not fit `inner`.
  void include(const Inner& inner, std::span<const Substitution> substitutions,
               const TaskSpec& spec);

 private:
  const std::shared_ptr<scheduler::Scheduler> scheduler_;
  const std::uint64_t id_;
  std::mutex mutex_;
  std::shared_ptr<scheduler::Recorded> recorded_ = std::make_shared<scheduler::Recorded>();
  bool is_shared_ = false;
  // These spare a graph that is nested with bindings a walk through all the levels below it.
  std::shared_ptr<const scheduler::Recorded> interface_;
  scheduler::Interfaces inner_interfaces_;
};

}  // namespace tideline::detail
