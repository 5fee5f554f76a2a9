#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <span>

#include "devices/core/device_memory.h"
#include "scheduler/coherence/instance.h"
#include "scheduler/memory/pins.h"

namespace tideline::scheduler {

/// The instances of one device, and the choice of which go. Not thread-safe, except for `on_freed`.
///
/// One that a task on a worker has is *leased*. That task may wait for anything, so the instance
/// never leaves meanwhile. What does leave is held only by queued work, which ends by itself.
class EvictionLru {
 public:
  EvictionLru(const Pins& pins, std::atomic<std::uint64_t>& evictions)
      : pins_(pins), evictions_(evictions) {}

  /// Each makes it the most recently used.
  void add(Instance& instance);
  void touch(Instance& instance);

  void lease(Instance& instance);
  void end_lease(Instance& instance);
  /// As a lease that has no end, for memory that counts towards no limit.
  void keep_for_good(Instance& instance);
  std::size_t leased_bytes() const { return leased_bytes_; }

  /// Some pin has ended.
  void reconsider_pinned();

  /// Sees to it that about `bytes` are leaving, and returns whether it evicted any. The idle go
  /// first, and among equals the least recently used. Unless `is_thorough`, it does not look far
  /// for an idle one.
  bool make_room(std::size_t bytes, std::span<const InstanceRef> spared, bool is_thorough);
  /// Evicts all that is neither leased nor pinned.
  void evict_all();
  /// After that: evicts the pinned ones that are `chosen`, whose pinned bytes can then be restored.
  /// Returns whether there were any.
  bool displace(const std::function<bool(const Instance&, std::span<const Use> pins)>& chosen);

  /// Lets it go with its contents moved to `merge_target`, or lost. The caller shares the instance.
  void retire(Instance& instance, Instance& merge_target);
  void abandon(Instance& instance) { mark_leaving(instance, Instance::kAbandoned); }

  /// Bytes that will be free once some queued work has ended, and those whose buffer is gone.
  std::size_t leaving() const;
  std::size_t abandoned() const { return leaving_[Instance::kAbandoned].load(); }
  void on_freed(const Instance& instance, DeviceMemory& memory);

 private:
  using List = std::list<Instance*>;

  template <class Predicate>
  std::size_t evict_oldest(std::size_t bytes, std::size_t most_passed, Predicate may_go);
  void evict(Instance& instance);
  void mark_leaving(Instance& instance, Instance::EvictionState eviction_state);
  static bool is_idle(const Instance& instance);
  static void move(Instance& instance, List& list, List::iterator place);

  const Pins& pins_;
  std::atomic<std::uint64_t>& evictions_;  // The device's. Nothing is evicted once that is gone.

  List by_age_;  // The least recently used first.
  List pinned_;  // Those that were found to be so, when their turn came to go.
  List leased_;
  std::size_t leased_bytes_ = 0;
  // By departure. Sequentially consistent, for `DeviceMemory::settle`.
  std::array<std::atomic<std::size_t>, Instance::kEvictionStates> leaving_{};
};

}  // namespace tideline::scheduler
