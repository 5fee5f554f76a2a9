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

#include "scheduler/ops/body.h"
#include "scheduler/planning/graph.h"

namespace tideline::scheduler {

/// The bodies of recorded tasks, side by side. Graphs that contain each other, and their plans,
/// share them.
class BodyArena {
 public:
  BodyArena() = default;
  ~BodyArena();
  BodyArena(const BodyArena&) = delete;
  BodyArena& operator=(const BodyArena&) = delete;

  /// As `Op::create`.
  template <class BodyType, class... Arguments>
  Body& create(std::size_t tail, Arguments&&... arguments) {
    void* memory = memory_.allocate(sizeof(BodyType) + tail, alignof(BodyType));
    Body*& entry = bodies_.emplace_back();
    return *(entry = new (memory) BodyType(std::forward<Arguments>(arguments)...));
  }

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::vector<Body*> bodies_;  // Null where a constructor threw.
};

/// A graph, with the things that its ids stand for. A graph within it is only a reference, until
/// `flatten` writes it out. Not thread-safe.
class Recorded {
 public:
  struct Window {
    detail::Window shape;
    std::uint32_t element_size;
    std::uint32_t offset_param;  ///< Ids, or `kNone` for a constant.
    std::uint32_t count_param;
    std::string task;  ///< The label of its task.
  };

  /// A copy whose sizes depend on the run.
  struct WindowedCopy {
    planning::Operand from;
    planning::Operand to;
    std::string task;
  };

  struct Numbered {
    planning::NodeId node;
    std::shared_ptr<Sequence> sequence;
  };

  /// A graph that stands in the place of `node`.
  struct Inclusion {
    planning::NodeId node;
    std::shared_ptr<const Recorded> inner;
    std::vector<Substitution> substitutions;
  };

  /// Where each slot's bytes are: in which storage, and how far from where they were recorded.
  struct Target {
    std::shared_ptr<BufferState> buffer;
    std::size_t shift = 0;  ///< It wraps around, if they move down.
  };

  /// A copy that can grow, and that adds nothing to what this one keeps alive.
  Recorded branch() const {
    Recorded copy = *this;
    copy.other_arenas_.insert(std::exchange(copy.arena_, std::make_shared<BodyArena>()));
    return copy;
  }

  BodyArena& arena() { return *arena_; }

  /// Each graph that includes this one gets a scratch buffer of its own in place of `scratch`.
  /// Scratch that this one only uses stays shared.
  void own(std::shared_ptr<BufferState> scratch) { own_scratch_.insert(std::move(scratch)); }

  /// Sets `operand` to a view. This and `id_of` give an id to what has none yet. `task()` gives the
  /// label of the operand's task.
  template <class Label>
  void describe(planning::Operand& operand, const detail::View& view, AccessMode mode, Label task) {
    operand.region = view.region;
    operand.slot = slot_of(view.buffer);
    operand.mode = mode;
    if (operand.has_bytes())
      extend(operand.slot, {view.region.offset, end_of(view.region), is_writing(mode)});
    if (view.window) operand.window = add_window({*view.window, view.element_size, 0, 0, task()});
  }
  std::uint32_t id_of(const detail::ParamRef& param);

  /// Appends a node that stands for all of `inner`, with scratch of its own. The substitutions were
  /// checked. Throws if the graph would get too large.
  void include(std::shared_ptr<const Recorded> inner, std::span<const Substitution> substitutions,
               std::string_view name, std::source_location location);

  /// How many tasks it has, with those of the graphs within it.
  std::size_t total_tasks() const { return graph.size() - inclusions.size() + inner_tasks_; }

  /// For a flat graph: the slots that `substitutions` replace, with their new targets. Throws if
  /// one does not fit, if two would then overlap where either is written, or if a parameter is
  /// unknown or out of bounds.
  std::vector<std::pair<planning::SlotId, Target>> retarget(
      std::span<const Substitution> substitutions) const;

  std::uint32_t find(const detail::ParamRef& param) const { return param_ids_.at(param.get()); }
  planning::SlotId find(const BufferState& buffer) const;

  planning::Graph graph;
  std::vector<std::shared_ptr<BufferState>> buffers;  ///< By slot.
  std::vector<detail::ParamRef> params;
  std::vector<Window> windows;
  std::vector<WindowedCopy> windowed_copies;
  std::vector<Numbered> numbered;     ///< By rising node.
  std::vector<Inclusion> inclusions;  ///< By rising node.

 private:
  friend class Flattener;

  /// All that the graph uses of a slot lies between these offsets.
  struct Extent {
    std::size_t begin = ~std::size_t{0};
    std::size_t end = 0;
    bool is_written = false;
  };

  planning::SlotId slot_of(const std::shared_ptr<BufferState>& buffer);
  planning::SlotId add_slot(const std::shared_ptr<BufferState>& buffer);
  void extend(planning::SlotId slot, const Extent& more);
  std::uint32_t add_window(Window window);
  Target target_of(const Substitution& substitution, planning::SlotId slot) const;
  void check(const detail::ParamRef& param, const detail::ParamInfo& value) const;
  void refuse_overlaps(std::span<const std::pair<planning::SlotId, Target>> targets) const;
  std::string user_of(planning::SlotId slot) const;

  std::shared_ptr<BodyArena> arena_ = std::make_shared<BodyArena>();
  std::unordered_set<std::shared_ptr<BodyArena>> other_arenas_;
  std::unordered_set<std::shared_ptr<BufferState>> own_scratch_;
  std::vector<Extent> extents_;
  std::size_t inner_tasks_ = 0;
  std::unordered_map<const BufferState*, planning::SlotId> slot_ids_;
  std::unordered_map<const detail::ParamInfo*, std::uint32_t> param_ids_;
};

}  // namespace tideline::scheduler
