#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <tideline/access.h>
#include <tideline/sequence.h>

#include "scheduler/machine/workload.h"
#include "scheduler/ops/body.h"
#include "scheduler/planning/graph.h"

namespace tideline::scheduler {

/// An arena that owns the bodies of recorded tasks. It is shared by the graph that recorded them,
/// the graphs that include that graph, and their plans.
class BodyArena {
 public:
  BodyArena() = default;
  ~BodyArena();
  BodyArena(const BodyArena&) = delete;
  BodyArena& operator=(const BodyArena&) = delete;

  /// Constructs a body with `tail` extra bytes after it, as `Op::create` does.
  template <class BodyType, class... Arguments>
  Body& create(std::size_t tail, Arguments&&... arguments) {
    void* memory = memory_.allocate(sizeof(BodyType) + tail, alignof(BodyType));
    Body*& entry = bodies_.emplace_back();
    return *(entry = new (memory) BodyType(std::forward<Arguments>(arguments)...));
  }

  const Workload& keep(const Workload& workload) {
    return *new (memory_.allocate(sizeof(Workload), alignof(Workload))) Workload(workload);
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::vector<Body*> bodies_;  // Null where a constructor threw.
};

/// A `planning::Graph` with the buffers, parameters and bodies that it refers to. A nested graph is
/// only a reference, until `flatten` inlines it. Not thread-safe.
class Recorded {
 public:
  /// A view whose offset or length is a parameter.
  struct Window {
    detail::Window shape;
    std::uint32_t element_size;
    /// This and `count_param` are parameter ids, or `kNone` for a constant.
    std::uint32_t offset_param;
    std::uint32_t count_param;
    std::string task;  ///< The label of the task that uses the window.
  };

  /// A copy whose sizes depend on the run.
  struct WindowedCopy {
    planning::Operand from;
    planning::Operand to;
    std::string task;
  };

  /// A node that takes a number from `sequence` in each run.
  struct Numbered {
    planning::NodeId node;
    std::shared_ptr<Sequence> sequence;
  };

  /// A nested graph, for which `node` is the placeholder.
  struct Inclusion {
    planning::NodeId node;
    std::shared_ptr<const Recorded> inner;
    std::vector<Substitution> substitutions;
  };

  /// What a resource is bound to: a buffer, and the distance of the bytes from their recorded
  /// offset.
  struct Target {
    std::shared_ptr<BufferState> buffer;
    std::size_t shift = 0;  ///< Wraps around for a negative distance.
  };

  /// Returns a copy with a new arena, so that this graph does not keep the copy's new bodies alive.
  Recorded branch() const {
    Recorded copy = *this;
    copy.other_arenas_.insert(std::exchange(copy.arena_, std::make_shared<BodyArena>()));
    return copy;
  }

  /// Returns a copy of a flat graph to be planned by itself, within another plan. Scratch that the
  /// graph does not own is an ordinary buffer there.
  Recorded detached() const;

  BodyArena& arena() { return *arena_; }

  /// Marks `scratch` as private to this graph, so that each inclusion of the graph gets a separate
  /// buffer for it. Scratch that the graph uses but does not own stays shared.
  void own(std::shared_ptr<BufferState> scratch) { own_scratch_.insert(std::move(scratch)); }

  /// Sets `operand` to `view`, and assigns ids to its buffer and parameters if they are new.
  /// `task()` returns the label of the operand's task.
  template <class Label>
  void describe(planning::Operand& operand, const detail::View& view, AccessMode mode, Label task) {
    operand.region = view.region;
    operand.resource = resource_of(view.buffer);
    operand.mode = mode;
    if (operand.has_bytes())
      extend(operand.resource, {view.region.offset, end_of(view.region), is_writing(mode)});
    if (view.window) operand.window = add_window({*view.window, view.element_size, 0, 0, task()});
  }
  std::uint32_t id_of(const detail::ParamRef& param);

  /// Appends a placeholder node for `inner`. The caller has checked the substitutions. Throws if
  /// the graph would get too large.
  void include(std::shared_ptr<const Recorded> inner, std::span<const Substitution> substitutions,
               std::string_view name, std::source_location location);

  /// The number of tasks, including those of nested graphs.
  std::size_t total_tasks() const { return graph.size() - inclusions.size() + inner_tasks_; }

  /// Returns the resources that `substitutions` rebind, with their targets. The graph must be flat.
  /// Throws if a buffer does not fit, if two resources would overlap and either is written, or if a
  /// parameter is unknown or out of bounds.
  std::vector<std::pair<planning::ResourceId, Target>> retarget(
      std::span<const Substitution> substitutions) const;

  // These two change an interface: see `interface_of`.

  /// Adds the buffers and parameters that the tasks of `other` use, apart from its nested graphs.
  void add_uses_of(const Recorded& other);
  /// Turns the interface of `inner` into what a graph sees that includes `inner` with these checked
  /// substitutions.
  void substitute(const Recorded& inner, std::span<const Substitution> substitutions);

  std::uint32_t find(const detail::ParamRef& param) const { return param_ids_.at(param.get()); }
  planning::ResourceId find(const BufferState& buffer) const;
  /// The id of `round`, or `kNone` if no task uses it.
  std::uint32_t round_id() const;

  planning::Graph graph;
  std::vector<std::shared_ptr<BufferState>> buffers;  ///< By resource.
  std::vector<detail::ParamRef> params;
  detail::ParamRef round;  ///< What `Graph::round` returns; null until it is needed.
  std::vector<Window> windows;
  std::vector<WindowedCopy> windowed_copies;
  std::vector<Numbered> numbered;     ///< Sorted by node.
  std::vector<Inclusion> inclusions;  ///< Sorted by node.

 private:
  friend class Flattener;

  /// The range of offsets that contains all uses of a resource.
  struct Extent {
    std::size_t begin = ~std::size_t{0};
    std::size_t end = 0;
    bool is_written = false;
  };

  planning::ResourceId resource_of(const std::shared_ptr<BufferState>& buffer);
  planning::ResourceId add_resource(const std::shared_ptr<BufferState>& buffer);
  void extend(planning::ResourceId resource, const Extent& more);
  std::uint32_t add_window(Window window);
  Target target_of(const Substitution& substitution, planning::ResourceId resource) const;
  void check(const detail::ParamRef& param, const detail::ParamInfo& value) const;
  void check_no_overlap(std::span<const std::pair<planning::ResourceId, Target>> targets) const;
  std::string user_of(planning::ResourceId resource) const;

  std::shared_ptr<BodyArena> arena_ = std::make_shared<BodyArena>();
  std::unordered_set<std::shared_ptr<BodyArena>> other_arenas_;
  std::unordered_set<std::shared_ptr<BufferState>> own_scratch_;
  std::vector<Extent> extents_;
  std::size_t inner_tasks_ = 0;
  std::unordered_map<const BufferState*, planning::ResourceId> resource_ids_;
  std::unordered_map<const detail::ParamInfo*, std::uint32_t> param_ids_;
};

[[noreturn]] void refuse_to_bind_round();

}  // namespace tideline::scheduler
