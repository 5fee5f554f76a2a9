#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <tideline/basic_builder.h>
#include <tideline/export.h>
#include <tideline/param.h>
#include <tideline/plan.h>
#include <tideline/timeline_signal.h>

namespace tideline {

class Graph;

namespace detail {
class Recorder;
}

/// Identifies a task or a nested graph within a graph, for use in edges.
class Node {
 public:
  Node() = default;
  explicit operator bool() const { return graph_ != 0; }

 private:
  friend class detail::Recorder;

  std::uint64_t graph_ = 0;
  // The tasks from `first_` to `last_`. There are several for a split launch.
  std::uint32_t first_ = 0;
  std::uint32_t last_ = 0;
};

/// Describes a task, and records it in a graph. The task's arguments may be `Param`s and windows. A
/// `call` receives its other arguments as const references, because all runs share them.
class TIDELINE_API NodeBuilder : public BasicBuilder<NodeBuilder, Node> {
 public:
  /// Starts the task after `node` has ended, and skips it if `node` failed. Ignores an empty node.
  NodeBuilder& after(Node node) & {
    if (node) nodes_.push_back(node);
    return *this;
  }
  [[nodiscard]] NodeBuilder&& after(Node node) && { return std::move(after(node)); }

  /// These always throw, because a time point is reached only once and a plan runs many times. Give
  /// the time point to the `TaskBuilder` of one run instead.
  NodeBuilder& after(const TimePoint& point) &;
  NodeBuilder& after(const TimePoint& point) && { return after(point); }
  NodeBuilder& signals(const TimePoint& point) { return after(point); }

  /// Makes a loop of the task, or of the graph that it runs: as `Plan::repeat_until`, it stops
  /// after `most_rounds`, or after a round that leaves any byte of `flag` nonzero.
  template <class T>
  NodeBuilder& repeat_until(const Buffer<T>& flag, std::size_t most_rounds) & {
    stop_flag_ = detail::Internals::view(flag);
    rounds_ = most_rounds;
    return *this;
  }
  template <class T>
  [[nodiscard]] NodeBuilder&& repeat_until(const Buffer<T>& flag, std::size_t most_rounds) && {
    return std::move(repeat_until(flag, most_rounds));
  }

  template <class... Arguments>
  Node launch(const Kernel& kernel, const ParamGrid& grid, const Arguments&... arguments) const {
    return launch_with({kernel, Grid{{}, grid.group_size, grid.local_bytes}, {}, &grid.groups},
                       arguments...);
  }
  // A template, so that a braced list goes to the other one.
  template <class Shape, class... Arguments>
    requires std::same_as<Shape, Grid> || std::same_as<Shape, Range>
  Node launch(const Kernel& kernel, const Shape& shape, const Arguments&... arguments) const {
    return BasicBuilder::launch(kernel, shape, arguments...);
  }

  /// Nests the tasks that `graph` has now in this graph, with separate copies of their scratch.
  /// Each further argument is the result of `bind`.
  template <std::same_as<Substitution>... Substitutions>
  Node run(const Graph& graph, Substitutions... substitutions) const {
    const Substitution list[] = {std::move(substitutions)..., {}};
    return run(graph, {list, sizeof...(Substitutions)});
  }
  Node run(const Graph& graph, std::span<const Substitution> substitutions) const;

 private:
  friend BasicBuilder;
  friend detail::Internals;
  friend class Graph;
  class Entry;
  class Steps;
  static constexpr bool kRunsOnce = false;

  NodeBuilder(detail::Recorder& recorder, std::string name, std::source_location location)
      : BasicBuilder(std::move(name), location), recorder_(&recorder) {}

  template <class Work>
  Node record(const Work& work) const;
  template <class Work>
  Node record_controlled(const Work& work) const;
  Node add(const detail::LaunchWork& work) const;
  Node add(const detail::ClosureWork& work) const;
  Node add(const detail::CopyWork& work) const;
  Node add(const detail::FillWork& work) const;

  detail::Recorder* recorder_;
  std::vector<Node> nodes_;
  std::optional<std::size_t> rounds_;
  detail::View stop_flag_;
};

/// A recording of tasks, to be planned once and run many times. It is a cheap shared handle, made
/// by `Runtime::graph`. Thread-safe.
class TIDELINE_API Graph {
 public:
  Graph() = default;

  /// Returns a builder for a new task. Messages identify the task by `name` and the caller's line.
  [[nodiscard]] NodeBuilder task(std::string name = {}, std::source_location location =
                                                            std::source_location::current()) const {
    return {recorder(), std::move(name), location};
  }

  /// Creates a parameter whose default is `value`.
  template <class T>
  Param<T> param(const T& value) const {
    return detail::Internals::make<Param<T>>(detail::make_param(&value, sizeof(T), std::nullopt));
  }

  /// Creates an integer parameter from 0 to `max`, which can also be a grid's number of groups.
  template <std::integral T>
  Param<T> param(T value, std::size_t max) const {
    check_bound(static_cast<std::size_t>(value), max);
    return detail::Internals::make<Param<T>>(detail::make_param(&value, sizeof(T), max));
  }

  /// The number of the round, from 0, in the innermost repetition of this graph or of a graph that
  /// nests it. It is 0 outside of any.
  Param<std::uint32_t> round() const;

  /// Creates a buffer that exists only during a run, and starts each run as zeros. Scratch buffers
  /// whose lifetimes do not overlap share memory.
  template <class T>
  Buffer<T> scratch(std::size_t count) const {
    return detail::Internals::make<Buffer<T>>(make_scratch(count, sizeof(T), alignof(T)));
  }

  /// Adds an edge between two existing nodes, like `after`. Does nothing if either is empty.
  void precede(Node earlier, Node later) const;

  /// Plans the tasks recorded so far, and throws if they have a cycle. The graph may grow later.
  Plan compile(const PlanOptions& options = {}) const;

  /// The tasks recorded so far and their dependencies, for Graphviz. It works with cycles too.
  std::string dot() const;

 private:
  friend class NodeBuilder;
  friend class Runtime;

  explicit Graph(std::shared_ptr<detail::Recorder> recorder) : recorder_(std::move(recorder)) {}

  /// Throws if this handle is empty, or if its runtime was destroyed.
  detail::Recorder& recorder() const;
  detail::View make_scratch(std::size_t count, std::size_t element_size,
                            std::size_t alignment) const;
  static void check_bound(std::size_t value, std::size_t max);

  std::shared_ptr<detail::Recorder> recorder_;
};

}  // namespace tideline
