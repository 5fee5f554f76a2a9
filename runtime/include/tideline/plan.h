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

/// Notes the caller's line, which a function with a parameter pack cannot take as a default
/// argument.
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

struct PlanOptions {
  /// How many runs may overlap, as far as their data lets them. Each has scratch of its own.
  std::size_t max_in_flight = 1;
  Policy policy = Policy::kDefault;
  /// Has an independent checker prove that the plan's waits cover every conflict and cannot
  /// deadlock.
  bool check = false;
  /// The result of `Plan::profile` for this graph. It takes the place of the tasks' costs.
  std::vector<TaskTime> profile = {};
  ReplayOptions replay = {};
};

/// What runs where, and what waits for what.
struct PlanLayout {
  /// Tasks that go to one device together, and take one value of its timeline.
  struct Piece {
    const DeviceContext* device = nullptr;
    std::vector<std::size_t> tasks = {};
    std::vector<std::size_t> waits = {};  ///< For pieces.
    std::size_t incoming_bytes = 0;       ///< That its tasks read from tasks on other devices.
    std::string method = {};  ///< How it runs, for people to read, as in "a CUDA Graph".
  };
  struct Task {
    std::string name = {};
    std::source_location location = {};
    std::size_t piece = 0;
    std::size_t lane = 0;                 ///< On the CPU, each lane of a piece is for one thread.
    std::vector<std::size_t> waits = {};  ///< For tasks of its piece.
    std::string reason = {};              ///< Why it is on its device.
  };

  std::vector<Piece> pieces = {};
  std::vector<Task> tasks = {};  ///< As they were recorded, and then those that planning has added.
  std::chrono::duration<double> makespan = {};  ///< As the costs predict it.
};

/// A graph that is placed and ordered, ready to run again and again. It is a cheap shared handle
/// that keeps the graph's buffers alive, and may be dropped while it runs. Thread-safe.
class TIDELINE_API Plan {
 public:
  Plan() = default;

  /// Returns at once. The run behaves as if its tasks were submitted now, one by one. Each argument
  /// is the result of `bind`, and holds for this run only.
  template <std::same_as<Substitution>... Substitutions>
  Task run(detail::LocatedSubstitution first, Substitutions... rest) const {
    const Substitution list[] = {std::move(first.substitution), std::move(rest)...};
    return run(list, first.location);
  }
  Task run(std::span<const Substitution> substitutions = {},
           std::source_location location = std::source_location::current()) const;

  /// This plan, with each run going through the graph `rounds` times. Such a run is ordered with
  /// other tasks as one task, and stops at the first round that fails.
  [[nodiscard]] Plan repeat(std::size_t rounds) const { return repeated(rounds, nullptr); }

  /// The same, and a run also stops after a round that leaves any byte of `flag` other than 0.
  template <class T>
  [[nodiscard]] Plan repeat_until(const Buffer<T>& flag, std::size_t most_rounds) const {
    return repeated(most_rounds, &detail::Internals::view(flag));
  }

  /// Goes through the graph once, timing each task by itself, and waits for that.
  std::vector<TaskTime> profile(
      std::span<const Substitution> substitutions = {},
      std::source_location location = std::source_location::current()) const;

  /// The most bytes that one run holds on `device`; 0 for the CPU, which works on the buffers' own.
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

  /// Throws if this is empty, or if its runtime is gone.
  scheduler::Plan& checked() const;
  Plan repeated(std::size_t rounds, const detail::View* flag) const;

  std::shared_ptr<scheduler::Plan> plan_;
  std::optional<std::size_t> rounds_;
  detail::View flag_;
};

}  // namespace tideline
