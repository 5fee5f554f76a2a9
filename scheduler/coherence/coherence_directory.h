#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/small_vector.h"
#include "base/threading/spin_lock.h"
#include "scheduler/coherence/external_uses.h"
#include "scheduler/coherence/instance.h"
#include "scheduler/coherence/instance_index.h"
#include "scheduler/coherence/transfers.h"
#include "scheduler/ops/op.h"
#include "scheduler/ops/pending_limit.h"
#include "scheduler/regions/access_mode.h"
#include "scheduler/regions/join_tree.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

class BufferContext;

struct BufferSpec {
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool is_zeroed = true;
  FillPattern zero = {};  ///< For the partial result of a reduction, this is the identity.
  /// Unrelated tasks each use a small slice, so a device zeroes all of them in one fill.
  bool is_slab = false;
  /// The buffer only names a graph's scratch, and never has memory.
  bool is_placeholder = false;
  /// For a wrapped buffer: the caller's memory, and its owner, which is null for the host.
  std::byte* external_data = nullptr;
  InstanceOwner* external_owner = nullptr;
  /// The caller leaves that memory alone between write-backs.
  bool is_exclusive = false;
};

/// The coherence protocol of one buffer: its instances, and for each byte the instances that hold
/// the current value. An op asks for its data only after all earlier ops that conflict with it have
/// done so. The directory therefore has the state of the sequential program, and starts a transfer
/// only for bytes that are stale where they are needed.
///
/// Thread-safe. Members that start ops need a `Trampoline`.
class CoherenceDirectory {
 public:
  CoherenceDirectory(BufferState& buffer, BufferContext& context, const BufferSpec& spec);

  BufferState& buffer() const { return buffer_; }
  std::size_t size() const { return spec_.size; }
  std::size_t alignment() const { return spec_.alignment; }
  bool is_slab() const { return spec_.is_slab; }
  bool is_placeholder() const { return spec_.is_placeholder; }
  /// Null unless the buffer is wrapped.
  const std::byte* external_data() const { return spec_.external_data; }
  /// Where a write-back goes; null for the host.
  Device* home_device() const {
    return spec_.external_owner != nullptr ? &spec_.external_owner->device() : nullptr;
  }

  /// The buffer's last handle is gone, so only pending work keeps its memory. That counts towards
  /// the scheduler's `PendingLimit` until the buffer and its instances are freed.
  void count_as_pending();

  /// Drops the references to ops that have succeeded.
  void forget_ended();

  /// Gives up the instances, as the buffer is gone. `users` are its tasks that have yet to end.
  void abandon(std::vector<OpRef> users);

  /// Forgets the contents, and frees the memory once the enqueued ops are done with it. Only for a
  /// buffer that wraps no memory, and that no other op uses.
  void drop_memory();

  /// Whether every byte is current on the host and nowhere else. An op on the host then has nothing
  /// to do here.
  bool is_host_only() const { return host_only_.load(std::memory_order_acquire); }

  /// Whether the host's instance has its memory yet.
  bool has_host_memory() const { return has_host_memory_.load(std::memory_order_acquire); }

  /// The host's instance, which covers the whole buffer. Only for an op that was provided with it.
  /// The first call may allocate, so that ops which only wait for a thread hold no memory.
  std::byte* host_data() {
    if (!has_host_memory()) allocate_host_memory();
    return host_data_;
  }

  /// Some bytes, and the memories that hold them or are about to. Those are 0 if nothing wrote
  /// them.
  struct Holding {
    MemorySet holders;
    std::size_t bytes;
  };
  static constexpr std::size_t kMostHoldings = 64;
  using Holdings = SmallVector<Holding, kMostHoldings>;
  /// A hint for placement, of the first `kMostHoldings` cells of `region`.
  Holdings holdings(const Region& region);

  /// An op gets its data in two steps, each for all of its uses: see `for_each_data_step`.
  enum class Step : std::uint8_t {
    kFetch,  ///< The op waits for whatever brings the old contents to its instance.
    kClaim,  ///< The op's instance becomes the only holder of the bytes, from when the op has run.
  };

  /// Takes one step for a use of `op`, in `target` or on the host. A poisoned op takes none.
  void provide(Op& op, const Use& use, Step step, Instance& target);
  void provide_on_host(Op& op, const Use& use, Step step);

  /// Notes that the op which was to write `region` has failed. Until the bytes are overwritten, a
  /// read of them fails too, and a `write` finds zeros.
  void mark_failed(const Region& region, const FailureRef& failure);

  /// Whether some bytes of `region` have failed, or have a copy on or from a lost device.
  bool may_be_unreadable(const Region& region);

  /// The failure that a reader of `region` would inherit, or null. A cancellation comes first.
  FailureRef failure_in(const Region& region);

  /// The parts of `region` whose last transfer to `memory` has failed, each with that failure.
  std::vector<std::pair<Region, FailureRef>> failed_fetches(const Region& region, MemorySet memory);

  /// Starts to zero the bytes of `region` that were never written, in `target`. If `reader` is
  /// not null, a small fill may go right before it in its queue.
  void zero_ahead(const Region& region, Instance& target, Op* reader = nullptr);

  /// For a reader on the host that is about to be submitted: starts the transfer of a small
  /// `region` behind the kernels that write it, so that the host waits for the device only once.
  void fetch_to_host_ahead(const Region& region);

  /// Forgets the other copies of the bytes that are current in the caller's memory.
  void forget_copies();

  /// Null unless the caller may look at the buffer's memory after any wait, and tasks may use it
  /// elsewhere.
  ExternalUses* external_uses() const { return external_uses_.get(); }
  /// The first half of a publication: makes `op` wait for the write-back of the bytes that no op is
  /// writing.
  void write_back_idle(Op& op, const Region& region);
  /// The second half: forgets the other copies of the bytes that no op is using. If the first half
  /// met a `failure`, bytes with no valid copy left are marked with it.
  void forget_idle_copies(const Region& region, const FailureRef& failure);

  /// Notes that `owner` may have pins of the buffer, which must end with the buffer.
  void note_pin(std::shared_ptr<InstanceOwner> owner);

  // The instances on devices. The caller holds the lock of their owner.

  /// The host's memory for the whole buffer, if `device` can compute in it; otherwise null. An
  /// instance that is made of this memory and the host's instance need no transfers between them.
  std::shared_ptr<std::byte> host_memory_for(const Device& device);
  const InstanceIndex& instances() const { return instances_; }
  void add(InstanceRef instance);

  /// Forgets `instance`, and moves its current bytes to `merge_target`. If that is null, the bytes
  /// that no other instance holds move to the host, unless `is_dead`.
  void remove(Instance& instance, Instance* merge_target, bool is_dead = false);

  /// Before pinned bytes move by way of the host: notes which of `region` `instance` holds.
  void displace(const Instance& instance, const Region& region);
  /// Brings the displaced bytes that nothing has written since to `target`.
  void restore(Instance& target, const Region& region);

 private:
  struct Copy {
    Instance* instance;
    OpRef producer;  // The bytes are there once this op has run.
    friend bool operator==(const Copy&, const Copy&) = default;
  };
  struct Cell {
    SmallVector<Copy, 2> copies = {};
    // The last writer's failure. If a writer fails after it is enqueued, only `producer` tells.
    FailureRef failure = nullptr;
    bool is_new = true;         // Nothing has written the bytes, so they are never copied.
    bool is_displaced = false;  // No op is writing the bytes, so a fetch needs no hazards.
    friend bool operator==(const Cell&, const Cell&) = default;
  };

  static bool is_bad(const Copy& copy);
  static void simplify(Cell& cell);
  static const Copy* find_copy(const Cell& cell, const Instance& instance);
  bool fetch_through_joins(Op& op, const Use& use, Instance& target);
  void outdate_joins(const Region& region);
  void fetch_for(Op& op, AccessMode mode, Cell& cell, const Region& part, Instance& target);
  static void claim_for(Op& op, AccessMode mode, Cell& cell, Instance& target);
  const Copy& fetch(Cell& cell, const Region& part, Instance& target, Op* reader);
  void forget_copies_of(const Region& region, MemorySet except);
  void note_external_use(Op& op, const Use& use, Step step, const Instance& target);
  void note_copy_in(const Instance& instance);
  void hold_only_in(Instance& instance);
  Instance& host_without_memory();
  Instance& locked_host();
  void allocate_host_memory();
  void set_host_memory(std::shared_ptr<std::byte> memory);
  bool is_sparse() const;
  bool is_in_host_memory(const Instance& instance) const;
  void note_update(const Instance& target);

  BufferState& buffer_;
  BufferContext& context_;
  const BufferSpec spec_;
  std::atomic<bool> host_only_{false};
  std::atomic<bool> has_host_memory_{false};
  std::byte* host_data_ = nullptr;

  alignas(64) SpinLock lock_;
  RegionMap<Cell> cells_;
  InstanceRef host_;
  bool host_needs_zeros_ = false;  // When it gets its memory.
  Instance* external_ = nullptr;
  InstanceIndex instances_;
  std::set<std::shared_ptr<InstanceOwner>> pinned_in_;
  std::size_t host_updates_ = 0;
  /// For each instance, joins of the ops that bring its bytes. They are made only once reads have
  /// visited far more cells than writes have: `read_debt_` counts that.
  std::map<const Instance*, JoinTree<OpRef>> joins_;
  std::size_t read_debt_ = 0;
  std::shared_ptr<ExternalUses> external_uses_;
  bool is_away_ = false;  // `ExternalBuffers` knows that the buffer has copies away from home.
  PendingLimit::Charge charge_;
};

/// Calls `visit(use, step)` for all fetches of `op` and then for all its claims, so that the op's
/// write does not hide the old contents from its own read. Returns false if the op is to claim
/// later: see `Admission::kFetchFirst`.
template <class Visit>
bool for_each_data_step(Op& op, std::span<const Use> uses, Visit visit) {
  const auto has_data = [](const Use& use) { return use.moves_data() && !use.region.empty(); };
  for (const Use& use : uses) {
    if (has_data(use) && needs_contents(use.mode)) visit(use, CoherenceDirectory::Step::kFetch);
  }
  if (op.step() == Op::Step::kFetchOnly && (op.has_new_edges() || op.is_poisoned())) return false;
  op.set_step(Op::Step::kDispatch);
  for (const Use& use : uses) {
    if (has_data(use) && is_writing(use.mode)) visit(use, CoherenceDirectory::Step::kClaim);
  }
  return true;
}

}  // namespace tideline::scheduler
