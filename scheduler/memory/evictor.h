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
#include "scheduler/memory/lookahead.h"
#include "scheduler/memory/pins.h"
#include "scheduler/memory/use_history.h"

namespace tideline::scheduler {

/// The instances of one device, and the choice of which to evict. Not thread-safe, except for
/// `on_freed`.
///
/// The instance whose next use is furthest off goes first. The `Lookahead` tells that for pending
/// ops, and the `UseHistory` guesses it beyond them. With neither, the least recently used goes.
///
/// An instance that a task on a worker uses is *leased*. That task may wait for anything, so a
/// leased instance is never evicted. An evicted instance is *leaving* until its memory is free.
/// Only queued work still holds it, and such work ends by itself.
class Evictor {
 public:
  Evictor(const Pins& pins, Lookahead& lookahead, std::atomic<std::uint64_t>& evictions)
      : pins_(pins), lookahead_(lookahead), evictions_(evictions) {}

  /// `add` and `touch` make the instance the most recently used.
  void add(Instance& instance);
  void touch(Instance& instance);
  UseHistory& history() { return history_; }

  void lease(Instance& instance);
  void end_lease(Instance& instance);
  /// Leases the instance for good. This is for memory that counts towards no limit.
  void keep_for_good(Instance& instance);
  std::size_t leased_bytes() const { return leased_bytes_; }

  /// Called when a pin has ended.
  void reconsider_pinned();

  struct Need {
    std::size_t bytes;
    /// How much more may be evicted of data that is expected again, so that the write-backs and
    /// fetches of the next ops overlap with this op.
    std::size_t slack = 0;
    std::span<const InstanceRef> spared = {};
    bool is_thorough = true;  ///< If not, the search for idle instances is short.
    /// The caller would rather wait for queued work than lose idle data that is needed sooner.
    bool is_patient = false;
  };
  /// Evicts until about the bytes of `need` are leaving, and returns whether it evicted anything.
  bool make_room(const Need& need);
  /// Evicts all that is neither leased nor pinned.
  void evict_all();
  /// After `evict_all`: evicts the pinned instances that are `chosen`, so that their pinned bytes
  /// can be restored elsewhere. Returns whether there were any.
  bool displace(const std::function<bool(const Instance&, std::span<const Use> pins)>& chosen);

  /// Evicts the instance, and moves its contents to `merge_target`. The caller must share it.
  void retire(Instance& instance, Instance& merge_target);
  /// Drops the instance with its contents. The caller must share it.
  void discard(Instance& instance);
  void abandon(Instance& instance) { mark_leaving(instance, Instance::kAbandoned); }

  /// The bytes that are leaving, and those among them whose buffer is gone.
  std::size_t leaving() const;
  std::size_t abandoned() const { return leaving_[Instance::kAbandoned].load(); }
  void on_freed(const Instance& instance, DeviceMemory& memory);

 private:
  using List = std::list<Instance*>;

  template <class Predicate>
  std::size_t evict_oldest(std::size_t bytes, std::size_t most_passed, Predicate may_go);
  std::size_t evict_furthest(std::size_t bytes, std::span<const InstanceRef> spared);
  bool is_expected(const Instance& instance) const;
  bool set_aside_if_pinned(Instance& instance);
  void evict(Instance& instance);
  void mark_leaving(Instance& instance, Instance::EvictionState eviction_state);
  static bool is_idle(const Instance& instance);
  static void move(Instance& instance, List& list, List::iterator place);

  const Pins& pins_;
  Lookahead& lookahead_;
  UseHistory history_;
  std::atomic<std::uint64_t>& evictions_;  // The device's counter, valid while anything is evicted.

  List by_age_;  // The least recently used first.
  List pinned_;  // Instances that were found to be pinned when they were due for eviction.
  List leased_;
  std::size_t leased_bytes_ = 0;
  // By eviction state. Sequentially consistent, for `DeviceMemory::settle`.
  std::array<std::atomic<std::size_t>, Instance::kEvictionStates> leaving_{};
};

}  // namespace tideline::scheduler
