#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "scheduler/dependencies/hazards.h"
#include "scheduler/ops/op.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// The children that one running task has submitted.
///
/// On bytes that the parent covers, a child *takes the parent's place*: it is ordered by the
/// family's own hazards, which start with the parent's body as their only user. The buffers'
/// hazards still show the parent, which ends only after those children. On other bytes a child is
/// ordered as any new task. Only the thread of the parent's body uses this object.
class Family {
 public:
  /// While it lives, the ops that the parent submits are the steps of one child. They all take the
  /// parent's place or none does, and each counts as following all that the child follows.
  class Steps {
   public:
    /// `uses` and `after` are those of the whole child, whose buffers must be reserved. Throws as
    /// `check` does.
    Steps(Family& family, std::span<const Use> uses, std::span<Op* const> after);
    ~Steps() { family_.steps_ = nullptr; }
    Steps(const Steps&) = delete;
    Steps& operator=(const Steps&) = delete;

   private:
    friend Family;

    Family& family_;
    const bool takes_place_;
    std::vector<OpRef> suspects_;
  };

  /// The family of a task that the calling thread submits, with these uses and explicit edges. Null
  /// if the task has no parent, or if the parent has no place to take. Needs a `Trampoline`.
  static Family* of(OpContext& context, std::span<const Use> uses, std::span<Op* const> after,
                    std::span<const TimePoint> time_points);

  /// Only for `of`.
  explicit Family(Op& parent);

  /// Whether a child with `uses` takes the parent's place on any byte.
  bool gives_place(std::span<const Use> uses) const;

  /// If the parent reduces into all of `total` in the same way: those elements of its partial
  /// result.
  std::optional<detail::View> partial_for(const detail::View& total,
                                          const detail::Division& division) const;

  /// Throws if a child that takes the parent's place would have to follow an outside task that was
  /// submitted after the parent. The `HazardLock` of `uses` must be held.
  void check(std::span<const Use> uses, std::span<Op* const> after);

  /// Orders `child`, which is being built, in the parent's place where it can be. The `HazardLock`
  /// of `uses` must be held.
  void enter(Op& child, std::span<const Use> uses);

  /// Notes a child that does not take the parent's place, before it enters its buffers' hazards.
  /// The `HazardLock` of `uses` must be held.
  void note_other(Op& child, std::span<const Use> uses, std::span<Op* const> after);

 private:
  /// The accesses that the parent's place is good for.
  enum class Cover : std::uint8_t { kNone, kReads, kAll };

  struct Share {
    explicit Share(std::size_t size) : cover(size), hazards(size) {}

    RegionMap<Cover> cover;
    Hazards hazards;
  };

  /// A member that `head_of` does not lead into the family: a child that has not taken the
  /// parent's place, or an op that is no task.
  struct Other {
    OpRef op;
    std::vector<OpRef> suspects;  // See `suspects_of`.
  };

  template <class Visit>
  void for_each_part(std::span<const Use> uses, Visit visit) const;
  std::vector<OpRef> suspects_of(std::span<const Use> uses, std::span<Op* const> after,
                                 bool takes_place);
  OpRef head_of(Op& op) const;
  void remember(Op& member, std::vector<OpRef> suspects);
  void share_place();

  Op& parent_;
  std::map<const BufferState*, Share> shares_;
  OpRef end_;  // Null until a child takes the parent's place.
  std::unordered_map<const Op*, Other> others_;
  std::size_t others_after_pruning_ = 0;
  const Steps* steps_ = nullptr;
};

/// Called before the op of a task with these uses and explicit edges is created. Returns whether
/// the task will take its parent's place, and throws if it must be refused.
bool check_child(OpContext& context, std::span<const Use> uses, std::span<Op* const> after = {},
                 std::span<const TimePoint> time_points = {});

}  // namespace tideline::scheduler
