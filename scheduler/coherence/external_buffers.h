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

/// The wrapped buffers, whose memory is the caller's. That memory is a buffer's *home*. Tasks may
/// leave the current bytes elsewhere, so this class writes them back at `wait_all` and when a
/// buffer is dropped. `Publisher` does so at other waits. Thread-safe.
class ExternalBuffers {
 public:
  /// Notes a new buffer, and orders it after the buffers that wrapped its memory before. Throws if
  /// it overlaps a buffer that still has a handle, as nothing would order the tasks of the two.
  void add(const std::shared_ptr<BufferState>& buffer);

  /// The last handle of `buffer` is gone. Returns the op that writes it back for the last time, or
  /// null if the runtime is gone. Needs a `Trampoline`.
  OpRef give_back(BufferState& buffer);

  /// The buffer at `address` has a copy away from home. Any lock may be held.
  void note_away(const std::byte* address);

  /// Submits a write-back for each buffer with such a copy, whatever has failed.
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
  /// By address: the last write-backs of the buffers that wrapped that memory before.
  RegionMap<OpRef> returning_{std::numeric_limits<std::ptrdiff_t>::max()};
  SpinLock away_lock_;
  std::set<const std::byte*> away_;
};

}  // namespace tideline::scheduler
