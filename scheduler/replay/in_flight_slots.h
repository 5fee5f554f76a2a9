#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "devices/submission/recording.h"
#include "scheduler/replay/binding_table.h"
#include "scheduler/replay/host/lanes.h"
#include "scheduler/scheduler.h"

namespace tideline::scheduler {

/// What one piece keeps from run to run.
struct PieceCache {
  NodeTimelines timelines;

  // For a piece that a device's queue replays: its recording, and what the recording was last
  // given.
  std::unique_ptr<Recording> recording;
  std::vector<Binding> places;
  std::shared_ptr<const BindingTable> table;
  std::vector<std::uint32_t> variable_nodes;      ///< The nodes with parameters or windows.
  planning::Access flag = {planning::kNone, {}};  ///< Of the last repetition that had one.
  std::vector<std::uint32_t> flag_writers;
};

/// The state that a run has to itself while it is in flight.
struct InFlightSlot {
  std::vector<std::shared_ptr<BufferState>> scratch;
  IdleScratch::Set idle_scratch;
  std::vector<PieceCache> pieces;
  /// Where each of the graph's buffers is on the host. Two pieces may store the same value at once.
  std::vector<std::atomic<std::uintptr_t>> host_addresses;
};

/// A plan's slots, which limit its runs to `max_in_flight`. Thread-safe; the lock comes after a
/// run's, and before an op's.
///
/// A run asks for a slot when its first op is ready, and the runs that ask are served by priority.
/// A run gives the slot back as soon as its pieces have ended or are enqueued. The next holder then
/// waits for those pieces on the device.
///
/// The limit has two exceptions. A run of higher priority gets one extra slot rather than wait
/// behind enqueued runs. And a holder that cannot go on is made *exempt*: it keeps its slot, and no
/// longer counts. If it was idle, it has *yielded*, and must ask again before it goes on.
class InFlightSlots {
 public:
  class Lease;

  InFlightSlots(std::size_t limit, Scheduler& scheduler,
                std::function<std::unique_ptr<InFlightSlot>()> make_slot);

  /// The first slot, which exists from the start.
  InFlightSlot& first() const { return first_; }

  /// The claim of a new run. `predecessor` belongs to the latest run of this plan that the new run
  /// conflicts with, or is null. With `follows_all`, the previous run counts as the predecessor.
  std::shared_ptr<Lease> lease(int priority, std::shared_ptr<Lease> predecessor, bool follows_all);

 private:
  struct Entry {
    std::unique_ptr<InFlightSlot> slot;
    Lease* holder = nullptr;
    OpVector<OpRef> tail = {};  // The last pieces of the last holder.
    int tail_priority = 0;
    std::uint64_t released_at = 0;
  };

  void request(Lease& lease);
  void serve_requests();
  void note_inversions();
  bool is_inverted(const Lease* holder) const;
  void exempt(Lease& holder);
  void grant(Lease& lease);
  std::size_t choose_entry(int priority);

  const std::size_t limit_;
  Scheduler& scheduler_;
  const std::function<std::unique_ptr<InFlightSlot>()> make_slot_;

  std::mutex mutex_;
  std::vector<Entry> entries_;
  InFlightSlot& first_;
  std::size_t holders_ = 0;  // Those that count towards the limit.
  std::size_t exempt_holders_ = 0;
  std::uint64_t clock_ = 0;  // It numbers the leases and the releases.
  std::map<std::pair<std::int64_t, std::uint64_t>, Lease*>
      requests_;                       // The next to serve is first.
  std::set<std::uint64_t> requested_;  // The numbers of those leases.
  std::optional<QuiescenceCounter::Hold> inversion_;
  std::weak_ptr<Lease> last_lease_;
};

/// One run's claim to a slot, from its submission until `release`. A repetition has one for all its
/// rounds.
///
/// Runs that conflict form a chain of predecessors. A run is *eligible* to ask only when the run
/// that is `max_in_flight` places up the chain has released its lease. Otherwise later runs could
/// take every slot, and then wait for an earlier run that has none.
class InFlightSlots::Lease {
 public:
  Lease(InFlightSlots& slots, int priority) : slots_(slots), priority_(priority) {}

  /// Names the run, before any of its ops is committed. `watched` is given to the watchdog whenever
  /// it has reason to look at this lease.
  void set_owner(OpRef handle, std::weak_ptr<Watched> watched = {});
  /// Has the watchdog look at the owner soon.
  void watch();

  /// Called when `op` is ready. Returns whether the op can go on; otherwise it has been made to
  /// wait. With `follows_tail`, the op also waits for the slot's previous holder.
  bool admit(Op& op, bool follows_tail);
  /// Only after `admit` has returned true.
  InFlightSlot& slot() const { return *slot_; }

  /// Gives up the slot or the claim. The next holder waits for `tail`. Only the first call counts.
  /// Needs a `Trampoline`, and an active op or a `QuiescenceCounter::Hold`; so do `yield`,
  /// `exempt` and `make_eligible`.
  void release(OpVector<OpRef> tail = {});

  /// The run will not use a slot: its ops stop waiting for one. It must still call `release`. Needs
  /// what that does.
  void abandon();

  /// Whether the run is waiting for its predecessors or for a slot.
  bool is_waiting();
  /// How long the run may stay idle before it should yield. Empty unless it holds a slot that
  /// another run is waiting for.
  std::optional<Deadline::duration> idle_limit();
  /// Lets another run go first. None of this run's ops may be past `admit`, unless it has ended.
  void yield();

  /// `exempt` and `make_eligible` return whether they changed anything.
  bool exempt();
  bool make_eligible();

  /// Appends each op that waits for this lease to be released, with the owner's handle.
  void add_waits(std::vector<std::pair<OpRef, OpRef>>& waits);

  /// Later leases have higher numbers.
  std::uint64_t number() const { return number_; }

 private:
  friend class InFlightSlots;

  void watch_locked();
  void become_eligible();
  bool counts_as_holder() const { return slot_ != nullptr && !is_released_ && !is_exempt_; }
  std::pair<std::int64_t, std::uint64_t> rank() const {
    return {-std::int64_t{priority_}, number_};
  }

  InFlightSlots& slots_;
  const int priority_;
  std::uint64_t number_ = 0;
  InFlightSlot* slot_ = nullptr;  // It never changes once it is set, nor does `tail_`.
  OpVector<OpRef> tail_;
  std::atomic<bool> is_granted_{false};  // The run has its slot, and has not yielded.

  // These change under the lock of `slots_`.
  OpRef handle_;
  std::weak_ptr<Watched> watched_;
  std::shared_ptr<Lease> predecessor_;
  std::size_t chain_length_ = 0;  // At least the number of predecessors that have not released.
  OpVector<std::shared_ptr<Lease>> dependants_;  // They become eligible at this one's release.
  OpVector<OpRef> waiting_ops_;
  std::size_t entry_ = 0;
  bool is_eligible_ = true;
  bool is_watched_ = false;
  bool is_exempt_ = false;
  bool is_released_ = false;
  bool is_abandoned_ = false;
};

using SlotLease = InFlightSlots::Lease;

}  // namespace tideline::scheduler
