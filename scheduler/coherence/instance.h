#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "scheduler/ops/op.h"
#include "scheduler/regions/region.h"

namespace tideline::scheduler {

class CoherenceDirectory;
class Instance;
using InstanceRef = std::shared_ptr<Instance>;

/// A block of memory, and the enqueued ops that still use it for a buffer that is gone.
struct MemoryBlock {
  std::shared_ptr<std::byte> memory;
  std::vector<OpRef> former_users = {};
};

/// The memory of one device, as coherence sees it. `MemorySpace` is the implementation.
class InstanceOwner {
 public:
  /// Valid while the runtime lives. The owner itself lasts as long as its instances.
  virtual Device& device() const = 0;

  /// Makes an instance of memory that belongs to the caller.
  virtual InstanceRef adopt(CoherenceDirectory& directory, const Region& region,
                            std::shared_ptr<std::byte> memory) = 0;
  /// Ends the pins that overlap `region`, and returns them.
  virtual std::vector<Use> unpin(const CoherenceDirectory& directory, const Region& region) = 0;
  /// Drops an instance with its contents, because its buffer is gone.
  virtual void abandon(Instance& instance) = 0;
  /// The same for an instance of a buffer that lives on.
  virtual void discard(Instance& instance) = 0;
  /// Lets an op that is ordered after all `users` of an abandoned instance take over its memory.
  virtual void offer(const Instance& instance, std::vector<OpRef> users) = 0;
  /// An evicted or abandoned instance has freed its memory. This takes no lock.
  virtual void on_freed(const Instance& instance) = 0;

 protected:
  ~InstanceOwner() = default;
};

/// Memory for a region of one buffer, on the host or on a device, with the region's rows packed.
/// The buffer's `CoherenceDirectory` knows which of its bytes are current.
///
/// Every op that touches an instance on a device shares it until that op ends. So its memory is
/// freed only when all queues of all devices are done with it.
class Instance : public std::enable_shared_from_this<Instance> {
 public:
  /// Why an instance is leaving its device, which tells how soon its memory will be free.
  enum EvictionState : std::uint8_t {
    kIdle,       ///< Only its own write-back still uses it.
    kBusy,       ///< It serves the ops that have it already.
    kAbandoned,  ///< As `kBusy`, and its buffer is gone.
    kEvictionStates,
  };

  /// What the owner notes about an instance. It changes under the owner's lock.
  struct Bookkeeping {
    CoherenceDirectory* directory;  ///< Null once the instance is leaving.
    std::list<Instance*>* list = nullptr;
    std::list<Instance*>::iterator place = {};
    std::int64_t last_use = 0;  ///< These two are for `UseHistory`.
    std::int64_t interval = 0;
    std::uint32_t growths = 0;  ///< How often its bytes have moved to a larger instance.
    std::uint32_t leases = 0;
    /// At so many `local_transfers`, the owner next considers a merge with its neighbours.
    std::size_t merge_review = 4;
    EvictionState eviction_state = kBusy;
    bool is_new = true;  ///< It has yet to take over from the older instances that it covers.
  };

  /// `region` is normalized. `owner` is null on the host.
  Instance(CoherenceDirectory& directory, const Region& region, MemoryBlock block,
           std::shared_ptr<InstanceOwner> owner)
      : books{&directory}, region_(region), block_(std::move(block)), owner_(std::move(owner)) {}
  ~Instance() {
    block_.memory.reset();
    if (owner_ && books.directory == nullptr) owner_->on_freed(*this);
  }

  const Region& region() const { return region_; }
  const MemoryBlock& block() const { return block_; }
  /// For the host's instance, which gets its memory only when that is first touched.
  void set_memory(std::shared_ptr<std::byte> memory) { block_.memory = std::move(memory); }
  /// These two are null on the host.
  InstanceOwner* owner() const { return owner_.get(); }
  Device* device() const { return owner_ ? &owner_->device() : nullptr; }

  /// Makes `op`, which touches this instance, wait for the former users of its memory.
  void order_after_former_users(Op& op) const {
    for (const OpRef& user : block_.former_users) op.add_dependency(*user, EdgeKind::kOrderOnly);
  }

  /// How many transfers have come from other instances of the same device.
  std::size_t local_transfers() const { return local_transfers_.load(std::memory_order_relaxed); }
  void count_local_transfer() { local_transfers_.fetch_add(1, std::memory_order_relaxed); }

  /// Keeps `charge` until the memory is freed. The caller must share the instance.
  void keep(std::shared_ptr<void> charge) { charge_ = std::move(charge); }

  /// Where `part` is, which the instance's region must hold.
  Binding locate(const Region& part) const {
    return locate_within(region_, {block_.memory.get(), region_.width}, part);
  }

  Bookkeeping books;

 private:
  const Region region_;
  MemoryBlock block_;
  const std::shared_ptr<InstanceOwner> owner_;
  std::shared_ptr<void> charge_;
  std::atomic<std::size_t> local_transfers_{0};
};

}  // namespace tideline::scheduler
