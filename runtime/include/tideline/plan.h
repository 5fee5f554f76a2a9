#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tideline/buffer.h>
#include <tideline/export.h>
#include <tideline/policy.h>
#include <tideline/replay.h>
#include <tideline/task.h>

namespace tideline {

namespace scheduler {
class Plan;
}

namespace detail {

/// A substitution that also captures the caller's line, because a function with a parameter pack
/// cannot take the line as a default argument.
struct LocatedSubstitution {
  LocatedSubstitution(Substitution value,
                      std::source_location where = std::source_location::current())
      : substitution(std::move(value)), location(where) {}

  Substitution substitution;
  std::source_location location;
};

}  // namespace detail

/// How long a task took, and where.
struct TaskTime {
  std::chrono::duration<double> time = {};
  const DeviceContext* device = nullptr;
};

/// The options of `Graph::compile`.
struct PlanOptions {
  /// How many runs may overlap, if their data allows it. Each of them has its own scratch.
  std::size_t max_in_flight = 1;
  Policy policy = Policy::kDefault;
  /// Has an independent checker prove that the plan's waits cover every conflict and cannot
  /// deadlock.
  bool check = false;
  /// The result of `Plan::profile` for this graph. These times replace the tasks' estimated costs.
  std::vector<TaskTime> profile = {};
  ReplayOptions replay = {};
};

/// A description of a plan: where each task runs, and what it waits for.
struct PlanLayout {
  /// Tasks that are submitted to one device together, and take one value of its timeline.
  struct Piece {
    const DeviceContext* device = nullptr;
    std::vector<std::size_t> tasks = {};
    std::vector<std::size_t> waits = {};  ///< Indices of earlier pieces.
    std::size_t incoming_bytes = 0;       ///< What its tasks read from tasks on other devices.
    std::string method = {};  ///< How it runs, for people to read, as in "a CUDA Graph".
    /// Pieces of several devices may be submitted as one, with the transfers between them. This is
    /// the index of the first of them, or else the piece's own.
    std::size_t leader = 0;
  };
  struct Task {
    std::string name = {};
    std::source_location location = {};
    std::size_t piece = 0;
    std::size_t lane = 0;  ///< On the CPU, one thread runs each lane.
    std::vector<std::size_t> waits =
        {};                   ///< Indices of earlier tasks whose pieces have the same leader.
    std::string reason = {};  ///< Why it is on its device.
  };

  std::vector<Piece> pieces = {};
  std::vector<Task> tasks = {};  ///< In recorded order, followed by those that planning added.
  std::chrono::duration<double> makespan = {};  ///< The predicted duration of a run.
};

/// A compiled graph, placed and ordered, to be run many times. It is a cheap shared handle that
/// keeps the graph's buffers alive, and may be dropped during a run. Thread-safe.
class TIDELINE_API Plan {
 public:
  Plan() = default;

  /// Submits a run without waiting for it. The run behaves as if its tasks were submitted now, one
  /// by one. Each argument is the result of `bind`, and applies to this run only.
  template <std::same_as<Substitution>... Substitutions>
  Task run(detail::LocatedSubstitution first, Substitutions... rest) const {
    const Substitution list[] = {std::move(first.substitution), std::move(rest)...};
    return run(list, first.location);
  }
  Task run(std::span<const Substitution> substitutions = {},
           std::source_location location = std::source_location::current()) const;

  /// Returns a plan whose runs each execute the graph `rounds` times. Such a run is ordered with
  /// other tasks as one task, and stops at the first round that fails.
  [[nodiscard]] Plan repeat(std::size_t rounds) const { return repeated(rounds, nullptr); }

  /// Like `repeat`, but a run also stops after a round that leaves any byte of `flag` nonzero.
  template <class T>
  [[nodiscard]] Plan repeat_until(const Buffer<T>& flag, std::size_t most_rounds) const {
    return repeated(most_rounds, &detail::Internals::view(flag));
  }

  /// Runs the graph once, waits for it, and returns the time of each task, for `PlanOptions`.
  std::vector<TaskTime> profile(
      std::span<const Substitution> substitutions = {},
      std::source_location location = std::source_location::current()) const;

  /// The most bytes that one run holds on `device`. It is 0 for the CPU, which needs no copies.
  std::size_t peak_memory(const DeviceContext& device) const;

  PlanLayout layout() const;
  /// The layout as text.
  std::string describe() const;
  /// The layout for Graphviz: a box for each piece, with its tasks and their waits.
  std::string dot() const;

 private:
  friend class Graph;
  friend class TaskBuilder;

  explicit Plan(std::shared_ptr<scheduler::Plan> plan) : plan_(std::move(plan)) {}

  /// Throws if this handle is empty, or if its runtime was destroyed.
  scheduler::Plan& checked() const;
  Plan repeated(std::size_t rounds, const detail::View* flag) const;

  std::shared_ptr<scheduler::Plan> plan_;
  std::optional<std::size_t> rounds_;
  detail::View flag_;
};

}  // namespace tideline
