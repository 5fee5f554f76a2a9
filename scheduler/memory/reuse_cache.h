#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "scheduler/coherence/instance.h"

namespace tideline::scheduler {

/// Blocks that return to the allocator once their last users have ended. An op that is ordered
/// after those users can take a block sooner, so a loop over temporary buffers needs few blocks
/// however far its submission runs ahead. Not thread-safe.
class ReuseCache {
 public:
  void add(const std::shared_ptr<std::byte>& memory, std::size_t bytes, std::vector<OpRef> users);

  /// A block of about `bytes` that `op` need not wait for. If the device already has a large one of
  /// that size in flight for each of its queues, it is the oldest of those, whose users `op` has to
  /// wait for. If there is none, its memory is null.
  MemoryBlock take(const Op& op, std::size_t bytes, std::size_t alignment);

 private:
  struct Entry {
    std::weak_ptr<std::byte> memory;
    std::size_t bytes;
    std::vector<OpRef> users;
  };

  std::deque<Entry> entries_;  // The newest last.
};

}  // namespace tideline::scheduler
