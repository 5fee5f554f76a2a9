#include "scheduler/coherence/instance_index.h"

#include <algorithm>

namespace tideline::scheduler {

RegionIndex<Instance*>* InstanceIndex::index_of(const InstanceOwner& owner) const {
  const auto index = std::ranges::find(first_index_.load(std::memory_order_acquire),
                                       Indices::iterator(), &owner, &Indices::value_type::first);
  return index != Indices::iterator() ? &index->second : nullptr;
}

[[gnu::flatten]] InstanceRef InstanceIndex::find(const InstanceOwner& owner,
                                                 const Region& region) const {
  const auto suits = [&](const Instance* instance) { return serves(instance->region(), region); };
  const RegionIndex<Instance*>* const index = index_of(owner);
  Instance* const found = index != nullptr ? index->find_at(region.offset, suits) : nullptr;
  return found != nullptr ? found->shared_from_this() : nullptr;
}

std::vector<InstanceRef> InstanceIndex::overlapping(const InstanceOwner& owner,
                                                    const Region& region) const {
  std::vector<InstanceRef> found;
  if (const RegionIndex<Instance*>* const index = index_of(owner)) {
    for (Instance* instance : index->overlapping(region))
      found.push_back(instance->shared_from_this());
  }
  // A fixed order keeps the merging of instances independent of their addresses.
  std::ranges::sort(found, {}, [](const InstanceRef& other) { return other->region().offset; });
  return found;
}

void InstanceIndex::add(InstanceRef instance) {
  RegionIndex<Instance*>* index = index_of(*instance->owner());
  if (index == nullptr) {
    index = &indices_.emplace_front(instance->owner(), size_).second;
    first_index_.store(indices_.begin(), std::memory_order_release);
  }
  index->insert(instance->region(), instance.get());
  instances_.insert(std::move(instance));
}

void InstanceIndex::erase(Instance& instance) {
  index_of(*instance.owner())->erase(instance.region(), &instance);
  instances_.erase(instance.shared_from_this());
}

}  // namespace tideline::scheduler
