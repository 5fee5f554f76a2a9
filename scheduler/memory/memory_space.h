#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/threading/service_thread.h"
#include "devices/core/device_memory.h"
#include "scheduler/coherence/instance.h"
#include "scheduler/memory/eviction_lru.h"
#include "scheduler/memory/footprint.h"
#include "scheduler/memory/pins.h"
#include "scheduler/ops/op.h"

namespace tideline::scheduler {

/// The memory of one device, which gives ops their instances. Thread-safe.
///
/// An op asks only once nothing but memory holds it back, and takes all that it needs or nothing.
/// If the allocator has no room it waits in line for the space's own thread, the steward, which
/// trims and evicts: either may call the driver's free, and so wait for the device.
///
/// Queued work ends by itself, so the line may wait for that. A task on a worker and the time point
/// of a free need not, so an op that needs their memory is *parked*, and others pass it.
class MemorySpace final : public MemoryPressureHandler,
                          public std::enable_shared_from_this<MemorySpace> {
 public:
  struct Waiters {
    struct Entry {
      OpRef op;
      std::size_t bytes;
      bool needs_a_holder;  ///< It cannot go on until one of `holders` has ended.
    };
    std::vector<Entry> ops;
    std::vector<OpRef> holders;
  };

  MemorySpace(Device& device, DeviceMemory& memory, bool has_limit);

  /// Valid while the runtime lives. The space itself lasts as long as its instances.
  Device& device() const { return device_; }

  /// Its limit, or else all of the device's memory.
  std::size_t capacity() const { return memory_->capacity(); }

  /// Whether an op with these uses fits when nothing else is here. The second throws if not.
  bool could_fit(std::span<const Use> uses) const;
  void check_fit(std::span<const Use> uses) const;

  /// Gives `op` its data, now or once there is room, and arms it again. The caller must be within a
  /// `Trampoline`.
  void provide(Op& op);

  /// Makes an instance of the caller's memory.
  InstanceRef adopt(CoherenceDirectory& directory, const Region& region,
                    std::shared_ptr<std::byte> memory);

  /// `op` is to bring the pin's bytes, and must `settle` it as it ends.
  void pin(const PinRef& pin, const Op& op);
  void settle(const PinRef& pin, bool has_arrived);
  /// Ends the pins that overlap `region`, and returns them.
  std::vector<Use> unpin(const CoherenceDirectory& directory, const Region& region);

  /// Estimates, for the choice of where and how to run something.
  bool has_pins() const { return pins_.bytes() != 0; }
  bool fits_beside_pins(std::span<const Use> uses);
  std::size_t pinned_bytes_of(std::span<const Use> uses);

  /// Lets an instance go with its contents, as its buffer is gone.
  void abandon(Instance& instance);
  /// Lets an op that is ordered after all `users` of such an instance take over its memory.
  void offer(const Instance& instance, std::vector<OpRef> users);

  /// An instance that was leaving has given back its memory. It takes no lock.
  void on_freed(const Instance& instance);

  bool make_room(std::size_t bytes, const Shortage& shortage) override;

  Waiters waiters();

  /// The runtime is going, so an op fails that would wait for the time point of a free.
  void stop_waiting_for_time_points();
  /// No op waits any more, and none will. It ends the steward.
  void close();

 private:
  class Lease;
  using Instances = SmallVector<InstanceRef, 4>;  // One for each piece of a footprint.
  using Line = std::map<std::uint64_t, Op*>;      // By arrival.

  /// How much has been cleared away for an op. Each stage also clears what those before it do.
  enum class Stage : std::uint8_t {
    kOthers,
    kOwn,        // Its own instances may be larger than it needs, or badly placed.
    kLoosePins,  // So may pinned ones. These are of its own buffers, or hold more than their pins.
    kAllPins,
    kOneBlock,  // The allocator may keep spare room beside each block, so the pins share the op's.
  };
  enum class Outcome : std::uint8_t { kServed, kWaits, kNeedsTrim, kParked };

  /// The op that the steward works for. Nothing else may allocate meanwhile.
  struct Turn {
    Line::node_type entry;
    Footprint footprint;
    Stage stage = Stage::kOthers;
    bool needs_trim = false;

    Op& op() const { return *entry.mapped(); }
  };

  // Instances, in memory_space.cc.
  std::size_t bytes_needed(std::span<const Use> uses) const;
  std::size_t most_bytes_with_pins(std::span<const Use> uses) const;
  bool is_crowded_out_by_pins(std::span<const Use> uses) const;
  bool find_or_make(const Op& op, const Footprint& footprint, Instances& instances,
                    bool may_allocate);
  bool make_afresh(std::span<const Use> uses, const std::vector<Use>& displaced,
                   bool as_one_block = false);
  std::vector<Use> displaced_pins() const;
  void restore(const std::vector<Use>& pins) const;
  Region widen(const Footprint::Part& part) const;
  std::shared_ptr<std::byte> try_allocate(std::size_t bytes, std::size_t alignment);
  InstanceRef add_instance(CoherenceDirectory& directory, const Region& region, MemoryBlock block);
  void bring_data(Op& op, std::span<const Use> uses, const Footprint& footprint,
                  const Instances& instances);
  void coalesce_into(Instance& merge_target);

  // The line and the steward, in memory_space_waiting.cc.
  void line_up(Op& op);
  void note_relief();
  std::uint64_t reliefs() const { return reliefs_ + memory_->user_frees(); }
  void keep_serving();
  Outcome serve(bool is_thorough);
  Outcome advance(Turn& turn, bool is_thorough);
  bool attempt(Turn& turn, Instances& instances);
  bool clear_more(Turn& turn);
  Outcome park_or_give_up(const Turn& turn, const Shortage& shortage);
  void put_pins_back(const Turn& turn);
  [[noreturn]] void give_up(const Turn& turn) const;

  Device& device_;
  const std::shared_ptr<DeviceMemory> memory_;
  const bool has_limit_;

  std::mutex mutex_;
  Pins pins_;
  EvictionLru lru_;
  ReuseCache reuse_cache_;
  std::list<Op*> holders_;      // Of leases.
  std::exception_ptr refusal_;  // The allocator's last.

  std::uint64_t arrivals_ = 0;
  Line waiting_;
  Line parked_;
  std::optional<Turn> turn_;
  // Only a relief can help a parked op: the end of a lease or a pin, or a user's free. The first op
  // tries again after each, and all do now and then.
  std::uint64_t reliefs_ = 0;
  std::uint64_t first_tried_at_ = 0;
  std::uint64_t all_tried_at_ = 0;
  bool waits_for_time_points_ = true;
  /// The first op that waits starts it, and fails if the system refuses.
  ServiceThread reclaimer_{"tideline-memory", mutex_, [this] { keep_serving(); }};
};

}  // namespace tideline::scheduler
