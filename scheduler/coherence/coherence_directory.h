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
#include "scheduler/ops/op.h"
#include "scheduler/ops/pending_limit.h"
#include "scheduler/regions/access_mode.h"
#include "scheduler/regions/join_tree.h"
#include "scheduler/regions/region_index.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// What a new buffer is.
struct BufferSpec {
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool is_zeroed = true;
  /// It only names scratch memory of graphs, and never has any of its own.
  bool is_placeholder = false;
  /// Memory of the caller's that holds its values, and the device of that; null for the host.
  std::byte* external_data = nullptr;
  Device* external_device = nullptr;
  /// The caller leaves that memory alone between write-backs.
  bool is_exclusive = false;
};

/// The coherence protocol of one buffer: its instances, and for each byte those that hold its
/// current value. Ops come here only once all that they conflict with have, so the state is that of
/// the sequential program, and a transfer is made only for bytes that are stale.
///
/// Thread-safe. Members that start ops must be called within a `Trampoline`.
class CoherenceDirectory {
 public:
  CoherenceDirectory(Scheduler& scheduler, const BufferSpec& spec);

  std::size_t size() const { return spec_.size; }
  std::size_t alignment() const { return spec_.alignment; }
  bool is_placeholder() const { return spec_.is_placeholder; }
  /// Null unless the buffer is wrapped.
  const std::byte* external_data() const { return spec_.external_data; }
  /// Where a write-back goes; null for the host.
  Device* home_device() const { return spec_.external_device; }

  /// The buffer's last handle is gone, so only pending work keeps its memory. That counts towards
  /// the scheduler's `PendingLimit` until the buffer and its instances are freed.
  void count_as_pending();

  /// Drops its references to ops that have ended well.
  void forget_ended();

  /// Lets its instances go, as the buffer is gone. `users` are its tasks that have yet to end.
  void abandon(std::vector<OpRef> users);

  /// Whether every byte is current on the host and nowhere else. An op on the host then has nothing
  /// to do here.
  bool is_host_only() const { return host_only_.load(std::memory_order_acquire); }

  /// Whether the host has its instance yet. It orders nothing.
  bool has_host_memory() const { return has_host_memory_.load(std::memory_order_relaxed); }

  /// Of the host's instance, which is the whole buffer. An op must have been given it.
  std::byte* host_data() const { return host_data_; }

  /// An op gets its data in two steps, each for all of its uses: see `for_each_data_step`.
  enum class Step : std::uint8_t {
    kFetch,  ///< The op follows whatever brings the old contents to its instance.
    kClaim,  ///< The op's instance becomes the only holder of the bytes, from when the op has run.
  };

  /// Takes one step for a use of `op`, in `target` or on the host. A failed op takes none.
  void provide(Op& op, const Use& use, Step step, Instance& target);
  void provide_on_host(Op& op, const Use& use, Step step);

  /// Notes that the op which was to write `region` has failed. Until the bytes are overwritten, a
  /// read of them fails too, and a `write` finds zeros.
  void mark_failed(const Region& region, const FailureRef& failure);

  /// Whether some bytes of `region` have failed, or have a copy on or from a lost device.
  bool may_be_unreadable(const Region& region);

  /// Makes all bytes undefined, also those that a failed op was to write. No op uses any.
  void discard();

  /// Of the bytes that are current at home, forgets every other copy.
  void forget_copies();

  /// Null unless the caller may look at the buffer's memory after any wait, and tasks may use it
  /// elsewhere.
  ExternalUses* external_uses() const { return external_uses_.get(); }
  /// The two halves of a publication. The first makes `op` follow the write-back of the bytes that
  /// no op is writing. The second forgets the other copies of those that no op is using; and if the
  /// first half met a `failure`, bytes that are left with no good copy fail with it.
  void write_back_idle(Op& op, const Region& region);
  void forget_idle_copies(const Region& region, const FailureRef& failure);

  /// Tells it that `space` may have pins of it, which must end with it.
  void note_pin(std::shared_ptr<MemorySpace> space);

  // The instances on devices. The caller holds the lock of their space.

  /// An instance in `space` that holds `region`, or null.
  InstanceRef find(const MemorySpace& space, const Region& region);
  std::vector<InstanceRef> overlapping(const MemorySpace& space, const Region& region);
  void add(InstanceRef instance);

  /// Forgets `instance`. What it holds moves to `merge_target`; or, if that is null, what it alone
  /// holds moves to the host.
  void remove(Instance& instance, Instance* merge_target);

  /// For pinned bytes that move by way of the host. The first notes which of `region` are current
  /// in `instance`; the second brings those that nothing has written since to `target`.
  void displace(const Instance& instance, const Region& region);
  void restore(Instance& target, const Region& region);

 private:
  struct Copy {
    Instance* instance;
    OpRef producer;  // The bytes are there once it has run.
    friend bool operator==(const Copy&, const Copy&) = default;
  };
  struct Cell {
    SmallVector<Copy, 2> copies = {};
    FailureRef failure =
        nullptr;         // Of the last writer, unless that failed in a queue: see `Copy::producer`.
    bool is_new = true;  // Nothing has written it, so it is never copied.
    bool is_displaced = false;  // So no op is writing it, and a fetch needs no hazards.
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
  Instance& locked_host();
  void set_host_memory(std::shared_ptr<std::byte> memory);
  bool is_sparse() const;
  void note_update(const Instance& target);

  Scheduler& scheduler_;
  const BufferSpec spec_;
  std::atomic<bool> host_only_{false};
  std::atomic<bool> has_host_memory_{false};
  std::byte* host_data_ = nullptr;

  alignas(64) SpinLock lock_;
  RegionMap<Cell> cells_;
  InstanceRef host_;
  Instance* external_ = nullptr;
  std::set<InstanceRef> instances_;
  std::map<const MemorySpace*, RegionIndex<Instance*>> indices_;
  std::set<std::shared_ptr<MemorySpace>> pinned_in_;
  std::size_t host_updates_ = 0;
  /// For each instance, joins of the ops that bring its bytes. They are made only once reads have
  /// visited far more cells than writes have: `read_debt_` counts that.
  std::map<const Instance*, JoinTree<OpRef>> joins_;
  std::size_t read_debt_ = 0;
  std::shared_ptr<ExternalUses> external_uses_;
  bool is_away_ = false;  // It is wrapped, and `ExternalBuffers` knows that it has other copies.
  PendingLimit::Charge charge_;
};

/// Calls `visit(use, step)` for all fetches and then all claims, so that an op's write does not
/// hide the old contents from its own read. It leaves out empty uses.
template <class Visit>
void for_each_data_step(std::span<const Use> uses, Visit visit) {
  const auto has_data = [](const Use& use) { return use.moves_data() && !use.region.empty(); };
  for (const Use& use : uses) {
    if (has_data(use) && needs_contents(use.mode)) visit(use, CoherenceDirectory::Step::kFetch);
  }
  for (const Use& use : uses) {
    if (has_data(use) && is_writing(use.mode)) visit(use, CoherenceDirectory::Step::kClaim);
  }
}

/// Gives `op`, which runs on the host, its data, and arms it again.
void provide_on_host(Op& op);

}  // namespace tideline::scheduler
