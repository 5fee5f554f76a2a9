#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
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

/// A task of a graph, or a graph within it. It only names that, for edges.
class Node {
 public:
  Node() = default;
  explicit operator bool() const { return graph_ != 0; }

 private:
  friend class detail::Recorder;

  std::uint64_t graph_ = 0;
  std::uint32_t index_ = 0;
};

/// Describes a task, and records it in a graph. Its arguments may be `Param`s and windows. A `call`
/// gets its other arguments as const references, since each run uses them.
class TIDELINE_API NodeBuilder : public BasicBuilder<NodeBuilder, Node> {
 public:
  /// It starts after `node` has ended, and is skipped if that failed. An empty node is ignored.
  NodeBuilder& after(Node node) & {
    if (node) nodes_.push_back(node);
    return *this;
  }
  [[nodiscard]] NodeBuilder&& after(Node node) && { return std::move(after(node)); }

  /// These two throw, as a time point is good for one run only. Give it to `TaskBuilder::run`.
  NodeBuilder& after(const TimePoint& point) &;
  NodeBuilder& after(const TimePoint& point) && { return after(point); }
  NodeBuilder& signals(const TimePoint& point) { return after(point); }

  template <class... Arguments>
  Node launch(const Kernel& kernel, const ParamGrid& grid, const Arguments&... arguments) const {
    return launch_with(kernel, {{}, grid.group_size, grid.local_bytes}, &grid.groups, arguments...);
  }
  // A template, so that a braced list goes to the other one.
  template <std::same_as<Grid> Fixed, class... Arguments>
  Node launch(const Kernel& kernel, const Fixed& grid, const Arguments&... arguments) const {
    return launch_with(kernel, grid, nullptr, arguments...);
  }

  /// Records the tasks that `graph` has now, with scratch of their own. Each further argument is
  /// the result of `bind`.
  template <std::same_as<Substitution>... Substitutions>
  Node run(const Graph& graph, Substitutions... substitutions) const {
    const Substitution list[] = {std::move(substitutions)..., {}};
    return run(graph, {list, sizeof...(Substitutions)});
  }
  Node run(const Graph& graph, std::span<const Substitution> substitutions) const;

 private:
  friend BasicBuilder;
  friend class Graph;
  class Entry;
  static constexpr bool kRunsOnce = false;

  NodeBuilder(detail::Recorder& recorder, std::string name, std::source_location location)
      : BasicBuilder(std::move(name), location), recorder_(&recorder) {}

  Node add(const detail::LaunchWork& work) const;
  Node add(const detail::ClosureWork& work) const;
  Node add(const detail::CopyWork& work) const;
  Node add(const detail::FillWork& work) const;

  detail::Recorder* recorder_;
  std::vector<Node> nodes_;
};

/// Tasks that are recorded, to be planned once and run many times. It is a cheap shared handle,
/// made by `Runtime::graph`. Thread-safe.
class TIDELINE_API Graph {
 public:
  Graph() = default;

  /// Starts a task. Messages call it by `name` and by the caller's line.
  [[nodiscard]] NodeBuilder task(std::string name = {}, std::source_location location =
                                                            std::source_location::current()) const {
    return {recorder(), std::move(name), location};
  }

  /// A parameter that is `value` in a run that binds no other.
  template <class T>
  Param<T> param(const T& value) const {
    return detail::Internals::make<Param<T>>(detail::make_param(&value, sizeof(T), std::nullopt));
  }

  /// A bounded one, from 0 to `max`, which may also be a grid's number of groups.
  template <std::integral T>
  Param<T> param(T value, std::size_t max) const {
    check_bound(static_cast<std::size_t>(value), max);
    return detail::Internals::make<Param<T>>(detail::make_param(&value, sizeof(T), max));
  }

  /// A buffer that lives only inside a run, where it starts as zeros. Those whose lives do not
  /// overlap share memory.
  template <class T>
  Buffer<T> scratch(std::size_t count) const {
    return detail::Internals::make<Buffer<T>>(make_scratch(count, sizeof(T), alignof(T)));
  }

  /// As `after`, for any two nodes. An empty one is ignored.
  void precede(Node earlier, Node later) const;

  /// Plans the tasks so far; the graph may grow afterwards. Throws if they have a cycle.
  Plan compile(const PlanOptions& options = {}) const;

  /// The tasks so far and their dependencies, for Graphviz. It shows a cycle too.
  std::string dot() const;

 private:
  friend class NodeBuilder;
  friend class Runtime;

  explicit Graph(std::shared_ptr<detail::Recorder> recorder) : recorder_(std::move(recorder)) {}

  /// Throws if this is empty.
  detail::Recorder& recorder() const;
  detail::View make_scratch(std::size_t count, std::size_t element_size,
                            std::size_t alignment) const;
  static void check_bound(std::size_t value, std::size_t max);

  std::shared_ptr<detail::Recorder> recorder_;
};

}  // namespace tideline
