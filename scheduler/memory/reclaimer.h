#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/threading/service_thread.h"
#include "devices/core/device_memory.h"
#include "scheduler/memory/footprint.h"
#include "scheduler/memory/lookahead.h"

namespace tideline::scheduler {

class MemorySpace;

/// Makes room on a full device for the ops that wait for memory, by their `Lookahead::Turn`. It
/// trims the allocator and evicts instances on a thread of its own, since either may call the
/// driver's free and so wait for the device.
///
/// Queued work ends by itself, so the first op may make the others wait for such work. A task on a
/// worker, or a free that waits for a time point, may never end. An op that needs their memory is
/// *parked*, and later ops pass it.
class Reclaimer {
 public:
  struct Waiters {
    struct Entry {
      OpRef op;
      std::size_t bytes;
      bool needs_a_holder;  ///< The op cannot go on until one of `holders` has ended.
    };
    std::vector<Entry> ops;
    std::vector<OpRef> holders;  ///< The tasks that have leases.
  };

  explicit Reclaimer(MemorySpace& space);

  // The space's lock must be held for these three.

  /// Whether no op is waiting, apart from parked ones. Only then may a new op allocate.
  bool is_idle() const { return !request_ && waiting_.empty(); }
  /// Takes over an op that is being built. Throws if the system refuses the thread.
  void enqueue(Op& op);
  /// A lease or a pin has ended, so a parked op may now fit.
  void note_release();

  // The rest are thread-safe.

  /// As `MemoryPressureHandler::make_room`, for an allocation of the user's.
  bool make_room(std::size_t bytes, const Shortage& shortage);
  Waiters waiters();
  /// The runtime is shutting down, so an op that would wait for the time point of a free fails.
  void stop_waiting_for_time_points();
  /// Ends the thread. No op may be waiting.
  void stop();

 private:
  using WaitQueue = std::map<Lookahead::Turn, Op*>;

  /// How much has been evicted for an op. Each stage includes those before it.
  enum class Stage : std::uint8_t {
    kOthers,
    kOwn,        // The op's own instances, which may be larger than it needs, or badly placed.
    kLoosePins,  // Pinned instances that are of the op's buffers, or hold more than their pins.
    kAllPins,
    kOneBlock,  // The allocator may keep spare room beside each block, so the pins share the op's.
  };
  enum class Outcome : std::uint8_t { kServed, kWaits, kNeedsTrim, kParked };

  /// The op that the thread is making room for.
  struct Request {
    WaitQueue::node_type entry;
    Footprint footprint;
    Stage stage = Stage::kOthers;
    bool needs_trim = false;
    Deadline since = Deadline::clock::now();

    Op& op() const { return *entry.mapped(); }
  };

  std::uint64_t release_epoch() const { return releases_ + memory_.user_frees(); }
  void keep_serving();
  Outcome serve(bool is_thorough);
  Outcome advance(Request& request, bool is_thorough);
  bool attempt(Request& request, Instances& instances);
  bool evict_for(const Request& request, std::size_t missing, const Instances& spared,
                 bool is_thorough);
  bool clear_more(Request& request);
  Outcome park_or_give_up(const Request& request, const Shortage& shortage);
  void put_pins_back(const Request& request);
  [[noreturn]] void give_up(const Request& request) const;

  MemorySpace& space_;
  DeviceMemory& memory_;
  WaitQueue waiting_;
  WaitQueue parked_;
  std::optional<Request> request_;
  // Only a release can help a parked op: the end of a lease or a pin, or a user's free. The first
  // parked op tries again after each release, and all of them do now and then.
  std::uint64_t releases_ = 0;
  std::uint64_t first_tried_at_ = 0;  // These two are release epochs.
  std::uint64_t all_tried_at_ = 0;
  bool waits_for_time_points_ = true;
  ServiceThread thread_;
};

}  // namespace tideline::scheduler
