#pragma once

#include <atomic>
#include <cstddef>
#include <forward_list>
#include <set>
#include <utility>
#include <vector>

#include "scheduler/coherence/instance.h"
#include "scheduler/regions/region_index.h"

namespace tideline::scheduler {

/// Holds one buffer's instances on devices, and finds them by owner and region.
///
/// A search needs only the lock of the owner that it is about. A change needs that lock and the
/// directory's, and `all` needs the directory's.
class InstanceIndex {
 public:
  /// `size` is the buffer's.
  explicit InstanceIndex(std::size_t size) : size_(size) {}

  /// An instance of `owner` that `serves` `region`, or null.
  InstanceRef find(const InstanceOwner& owner, const Region& region) const;
  /// In the order of their offsets.
  std::vector<InstanceRef> overlapping(const InstanceOwner& owner, const Region& region) const;

  std::vector<InstanceRef> all() const { return {instances_.begin(), instances_.end()}; }
  void add(InstanceRef instance);
  void erase(Instance& instance);

 private:
  using Indices = std::forward_list<std::pair<const InstanceOwner*, RegionIndex<Instance*>>>;

  RegionIndex<Instance*>* index_of(const InstanceOwner& owner) const;

  const std::size_t size_;
  std::set<InstanceRef> instances_;
  /// The list only grows, at its front, so a search may begin at `first_index_` at any time.
  Indices indices_;
  std::atomic<Indices::iterator> first_index_;
};

}  // namespace tideline::scheduler
