#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "scheduler/replay/plan.h"

namespace tideline::scheduler {

/// Makes `op`, which is held or being built, depend on `earlier` for `use`. If `earlier` is a
/// summary op, the dependency is on the tasks behind it.
void add_dependency_for(Op& op, Op& earlier, const Use& use, bool needs_result);

/// The border between one run and the ops around it, in both directions: which earlier ops the
/// run's tasks depend on, and which of its tasks a later op depends on. Not thread-safe.
class RunBoundary {
 public:
  /// The ops that were in the hazards of some bytes when the run was submitted.
  struct Inherited {
    planning::ResourceId resource;
    Region region;  ///< Within the buffer that was recorded.
    HazardCell<HazardRef> cell;
  };

  RunBoundary(const Plan& plan, const BindingTable& table) : plan_(plan), table_(table) {}

  /// All that the run does to buffers that are not scratch.
  SmallVector<Use, 8> uses() const;

  /// Enters `summary` in the hazards for those uses, and notes the ops that were there. The hazards
  /// must be locked.
  void enter_hazards(Op& summary, std::span<const Use> uses);
  std::span<const Inherited> inherited() const { return inherited_; }

  /// Calls `visit(earlier, use)` for each earlier op that the task conflicts with.
  void for_each_predecessor(planning::NodeId node,
                            const std::function<void(Op&, const Use&)>& visit);

  /// Calls `visit(node, kind)` for each of the run's tasks that a later `use` must wait for.
  void for_each_conflict(const Use& use,
                         const std::function<void(planning::NodeId, EdgeKind)>& visit);

 private:
  std::pair<std::size_t, std::size_t> shared_part(const planning::Operand& window) const;
  void enter_hazards(Op& summary, std::span<const Use> uses, bool reads);

  struct InheritedIndex {
    explicit InheritedIndex(std::vector<const Inherited*> of_resource);
    std::vector<const Inherited*> entries;
    RegionFinder finder;
  };

  const Plan& plan_;
  const BindingTable& table_;
  OpVector<Inherited> inherited_;
  // These two are built at their first use.
  std::map<planning::ResourceId, InheritedIndex> inherited_by_resource_;
  OpVector<std::pair<BufferState*, planning::ResourceId>> resources_by_buffer_;
};

}  // namespace tideline::scheduler
