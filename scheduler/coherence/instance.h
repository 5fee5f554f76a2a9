#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include <tideline/access.h>

#include "scheduler/memory/reuse_cache.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

class Device;
class MemorySpace;
class CoherenceDirectory;

/// Memory for a region of one buffer, on the host or on a device, with the region's rows packed.
/// Which of its bytes are current is for the buffer's `CoherenceDirectory` to say.
///
/// Every op that touches it on a device shares it until that op ends, so its memory is freed only
/// when all queues of all devices are done with it.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  /// `region` is normalized. `space` is null on the host.
  Instance(CoherenceDirectory& directory, const Region& region, MemoryBlock block,
           std::shared_ptr<MemorySpace> space);
  ~Instance();

  const Region& region() const { return region_; }
  MemorySpace* space() const { return space_.get(); }
  /// Null on the host.
  Device* device() const;

  /// Makes an op that touches it follow those that still use its memory for another buffer.
  void clear_way_for(Op& op) const {
    for (const OpRef& user : former_users_) op.add_dependency(*user, EdgeKind::kOrderOnly);
  }

  /// Keeps `charge` until its memory is freed. The caller shares the instance.
  void keep(std::shared_ptr<void> charge) { charge_ = std::move(charge); }

  /// Where a region is that this one `holds`.
  detail::Binding locate(const Region& part) const {
    return locate_within(region_, {memory_.get(), region_.width}, part);
  }

 private:
  friend class MemorySpace;
  friend class EvictionLru;

  /// Why it is leaving, which tells how soon its memory will be free.
  enum EvictionState : std::uint8_t {
    kIdle,       // Only its own write-back holds it.
    kBusy,       // It serves the ops that have it already.
    kAbandoned,  // The same, and its buffer is gone.
    kEvictionStates,
  };

  const Region region_;
  std::shared_ptr<std::byte> memory_;
  const std::vector<OpRef> former_users_;
  const std::shared_ptr<MemorySpace> space_;
  std::shared_ptr<void> charge_;

  // These belong to the space, and change under its lock.
  CoherenceDirectory* directory_;  // Null once it is leaving.
  std::list<Instance*>* list_ = nullptr;
  std::list<Instance*>::iterator place_;
  std::uint32_t leases_ = 0;
  EvictionState eviction_state_ = kBusy;
  bool is_new_ = true;  // It has yet to take over from the older instances that it holds.
};

using InstanceRef = std::shared_ptr<Instance>;

}  // namespace tideline::scheduler
