#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/small_vector.h"
#include "base/spin_lock.h"
#include "scheduler/instance.h"
#include "scheduler/op.h"
#include "scheduler/region_index.h"
#include "scheduler/region_map.h"

namespace tideline::scheduler {

/// What a new buffer is.
struct BufferSpec {
  std::size_t size = 0;
  std::size_t alignment = 1;
  bool is_zeroed = true;
  /// It only names scratch memory of graphs, and never has any of its own.
  bool is_placeholder = false;
  /// Memory of the caller's that holds its values, and the device of that; null for the host.
  std::byte* lent_data = nullptr;
  Device* lent_device = nullptr;
};

/// The coherence protocol of one buffer: its instances, and for each byte those that hold its
/// current value. Ops come here only once all that they conflict with have, so the state is that of
/// the sequential program, and a transfer is made only for bytes that are stale.
///
/// Thread-safe. Members that start ops must be called within a `Trampoline`.
class Residence {
 public:
  Residence(Scheduler& scheduler, const BufferSpec& spec);

  std::size_t size() const { return spec_.size; }
  std::size_t alignment() const { return spec_.alignment; }
  bool is_placeholder() const { return spec_.is_placeholder; }
  /// Null unless the buffer is wrapped.
  const std::byte* lent_data() const { return spec_.lent_data; }
  /// Where a write-back goes; null for the host.
  Device* home_device() const { return spec_.lent_device; }

  /// Lets its instances go, as the buffer is gone. `users` are its tasks that have yet to end.
  void abandon(std::vector<OpRef> users);

  /// Whether every byte is current on the host and nowhere else. An op on the host then has nothing
  /// to do here.
  bool is_host_only() const { return host_only_.load(std::memory_order_acquire); }

  /// Whether the host has its instance yet. It orders nothing.
  bool has_host_memory() const { return has_host_memory_.load(std::memory_order_relaxed); }

  /// Of the host's instance, which is the whole buffer. An op must have been given it.
  std::byte* host_data() const { return host_data_; }

  /// Gives `op`, which runs on the host, the bytes of `region` to read or to write.
  void provide_on_host(Op& op, const Region& region, bool writes);

  /// Makes `op` follow whatever brings the current bytes of `region` to `target`.
  void read(Op& op, const Region& region, Instance& target);

  /// Makes `target` the only holder of `region`, from when `op` has run.
  void write(Op& op, const Region& region, Instance& target);

  /// Whether some copy of `region` is on a lost device, or on its way from one.
  bool may_be_lost(const Region& region);

  /// Makes all bytes undefined, also those that a failed op was to write. No op uses any.
  void discard();

  /// Of the bytes that are current at home, forgets every other copy.
  void forget_copies();

  /// Tells it that `space` may have pins of it, which must end with it.
  void note_pin(std::shared_ptr<MemorySpace> space);

  // The instances on devices. The caller holds the lock of their space.

  /// An instance in `space` that holds `region`, or null.
  InstanceRef find(const MemorySpace& space, const Region& region);
  std::vector<InstanceRef> overlapping(const MemorySpace& space, const Region& region);
  void add(InstanceRef instance);

  /// Forgets `instance`. What it holds moves to `heir`; or, if that is null, what it alone holds
  /// moves to the host.
  void remove(Instance& instance, Instance* heir);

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
    SmallVector<Copy, 2> copies;
    bool is_new = true;         // Nothing has written it, so it is never copied.
    bool is_displaced = false;  // So no op is writing it, and a fetch needs no hazards.
    friend bool operator==(const Cell&, const Cell&) = default;
  };

  static void simplify(Cell& cell);
  static const Copy* find_copy(const Cell& cell, const Instance& instance);
  const Copy& fetch(Cell& cell, const Region& part, Instance& target, Op* reader);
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
  Instance* lent_ = nullptr;
  std::set<InstanceRef> instances_;
  std::map<const MemorySpace*, RegionIndex<Instance*>> indices_;
  std::set<std::shared_ptr<MemorySpace>> pinned_in_;
  std::size_t host_updates_ = 0;
};

/// Calls `visit(use, writes)` for all reads and then all writes, so that a write of an op does not
/// hide from its own read what was there before. It leaves out empty uses.
template <class Visit>
void for_each_read_then_write(std::span<const Use> uses, Visit visit) {
  for (const Use& use : uses) {
    if (use.mode != AccessMode::kWrite && !use.region.empty() && use.moves_data) visit(use, false);
  }
  for (const Use& use : uses) {
    if (use.mode != AccessMode::kRead && !use.region.empty() && use.moves_data) visit(use, true);
  }
}

/// Gives `op`, which runs on the host, its data, and arms it again.
void provide_on_host(Op& op);

}  // namespace tideline::scheduler
