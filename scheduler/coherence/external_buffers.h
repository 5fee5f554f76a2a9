#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "base/threading/spin_lock.h"
#include "scheduler/ops/op.h"
#include "scheduler/regions/region_map.h"

namespace tideline::scheduler {

/// The buffers whose memory is the caller's. Tasks may leave their current bytes elsewhere, so this
/// brings them home at `wait_all` and when a buffer is dropped. `Publisher` does it at other waits.
/// Thread-safe.
class ExternalBuffers {
 public:
  /// Notes a new buffer, and orders it after those that had its memory before. Throws if one that
  /// still has a handle overlaps it: nothing would order the tasks of the two.
  void add(const std::shared_ptr<BufferState>& buffer);

  /// The last handle of `buffer` is gone. Returns the op that brings it home for good, if it was
  /// noted here and the runtime lives. The caller must be within a `Trampoline`.
  OpRef give_back(BufferState& buffer);

  /// The buffer at `address` has a copy away from home. It takes only a lock of its own.
  void note_away(const std::byte* address);

  /// Submits an op for each such buffer that brings it home, whatever has failed.
  void write_back();

  /// While the result lives, work in the caller's own queues may be writing its memory, and ops
  /// wait for that on the device.
  [[nodiscard]] std::shared_ptr<void> note_outside_work();
  bool has_outside_work() const { return outside_work_.load() != 0; }

  /// The runtime is gone.
  void close();

 private:
  struct Live {
    const std::byte* end;
    BufferState* buffer;
    std::weak_ptr<BufferState> handle;
  };
  std::atomic<std::size_t> outside_work_{0};
  std::mutex mutex_;
  std::map<const std::byte*, Live> live_;
  /// By address: the ops that bring home the buffers which had that memory before.
  RegionMap<OpRef> returning_{std::numeric_limits<std::ptrdiff_t>::max()};
  SpinLock away_lock_;
  std::set<const std::byte*> away_;
};

}  // namespace tideline::scheduler
