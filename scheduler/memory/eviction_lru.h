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

/// The instances of one device, and the choice of which to evict. Not thread-safe, except for
/// `on_freed`.
///
/// An instance that a task on a worker uses is *leased*. That task may wait for anything, so a
/// leased instance is never evicted. An evicted instance is *leaving* until its memory is free.
/// Only queued work still holds it, and such work ends by itself.
class EvictionLru {
 public:
  EvictionLru(const Pins& pins, std::atomic<std::uint64_t>& evictions)
      : pins_(pins), evictions_(evictions) {}

  /// `add` and `touch` make the instance the most recently used.
  void add(Instance& instance);
  void touch(Instance& instance);

  void lease(Instance& instance);
  void end_lease(Instance& instance);
  /// Leases the instance for good. This is for memory that counts towards no limit.
  void keep_for_good(Instance& instance);
  std::size_t leased_bytes() const { return leased_bytes_; }

  /// Called when a pin has ended.
  void reconsider_pinned();

  /// Evicts until about `bytes` are leaving, and returns whether it evicted anything. Idle
  /// instances go first, least recently used first. Unless `is_thorough`, the search for them is
  /// short.
  bool make_room(std::size_t bytes, std::span<const InstanceRef> spared, bool is_thorough);
  /// Evicts all that is neither leased nor pinned.
  void evict_all();
  /// After `evict_all`: evicts the pinned instances that are `chosen`, so that their pinned bytes
  /// can be restored elsewhere. Returns whether there were any.
  bool displace(const std::function<bool(const Instance&, std::span<const Use> pins)>& chosen);

  /// Evicts the instance, and moves its contents to `merge_target`. The caller must share it.
  void retire(Instance& instance, Instance& merge_target);
  void abandon(Instance& instance) { mark_leaving(instance, Instance::kAbandoned); }

  /// The bytes that are leaving, and those among them whose buffer is gone.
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
  std::atomic<std::uint64_t>& evictions_;  // The device's counter, valid while anything is evicted.

  List by_age_;  // The least recently used first.
  List pinned_;  // Instances that were found to be pinned when they were due for eviction.
  List leased_;
  std::size_t leased_bytes_ = 0;
  // By eviction state. Sequentially consistent, for `DeviceMemory::settle`.
  std::array<std::atomic<std::size_t>, Instance::kEvictionStates> leaving_{};
};

}  // namespace tideline::scheduler
