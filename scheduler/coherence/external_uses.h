#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/threading/spin_lock.h"
#include "scheduler/ops/op.h"
#include "scheduler/regions/hazard_cell.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

class Publisher;
class CoherenceDirectory;

/// For one wrapped buffer that is not exclusive: the ops that are using its bytes away from the
/// caller's memory, and what the caller has promised. Bytes are *due* for the `Publisher` from the
/// end of such a use. Thread-safe; its lock is taken after that of the buffer's
/// `CoherenceDirectory`.
class ExternalUses : public std::enable_shared_from_this<ExternalUses> {
 public:
  struct State {
    std::uint32_t readers = 0;
    std::uint32_t writers = 0;
    MemorySet pinned = 0;  ///< While any is set, the caller neither reads nor changes the bytes.
    MemorySet prefetched = 0;  ///< The caller does not change the bytes until a task there has run.

    bool is_idle() const { return readers == 0 && writers == 0 && pinned == 0; }
    friend bool operator==(const State&, const State&) = default;
  };

  ExternalUses(Publisher& publisher, CoherenceDirectory& owner, std::size_t size)
      : directory(&owner), publisher_(publisher), states_(size) {}

  /// Counts a reader or a writer of `region` in `memory`, until the result is destroyed.
  [[nodiscard]] std::shared_ptr<void> begin_use(const Region& region, bool writes,
                                                MemorySet memory);

  void note_prefetch(const Region& region, MemorySet memory);
  void note_pin(const Region& region, MemorySet memory);
  /// Ends the promises that pins and prefetches have made for `memories`.
  void end_promises(const Region& region, MemorySet memories = ~MemorySet{0});

  /// For a transfer that reads the caller's memory for a task. If that task is cancelled, its
  /// waiters must still outlast the transfer. So once the result is destroyed, the next publication
  /// waits for the transfer.
  [[nodiscard]] std::shared_ptr<void> note_transfer(OpRef transfer);
  std::vector<OpRef> take_orphaned_transfers();

  /// Whether some bytes of `region` have no user and no promise.
  bool has_idle_part(const Region& region);

  void make_due(const Region& region);
  std::vector<Region> take_due();

  /// Calls `visit(state, part)` for all of `region`.
  template <class Visit>
  void inspect(const Region& region, Visit visit) {
    std::vector<std::pair<State, Region>> parts;
    std::unique_lock lock(lock_);
    states_.any_of(region, [&](const State& state, const Region& part) {
      parts.emplace_back(state, part);
      return false;
    });
    lock.unlock();
    for (const auto& [state, part] : parts) visit(state, part);
  }

  /// Null once the buffer is gone. The publisher's lock guards it.
  CoherenceDirectory* directory;

 private:
  /// Calls `change(state)` for all of `region`. Where that returns true, the bytes become due.
  template <class Change>
  void update(const Region& region, Change change);

  Publisher& publisher_;
  SpinLock lock_;
  RegionMap<State> states_;
  std::optional<RegionMap<bool>> due_;  // Empty if no byte is due.
  std::vector<OpRef> orphaned_transfers_;
};

}  // namespace tideline::scheduler
