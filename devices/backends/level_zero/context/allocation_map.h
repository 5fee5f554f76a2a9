#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <shared_mutex>

#include <level_zero/ze_api.h>

namespace tideline::level_zero {

/// Finds by address the blocks that Tideline has allocated in one context. Thread-safe.
class AllocationMap {
 public:
  struct Block {
    std::byte* start;
    std::size_t bytes;
    ze_device_handle_t device;  ///< Null unless it is device memory.
  };

  void add(const Block& block);
  /// Forgets the block that `pointer` is in, and returns its start.
  void* remove(const void* pointer);
  std::optional<Block> find(const void* pointer) const;

  /// How many blocks were removed so far. A command list refers to a block and not to its address,
  /// so a list that was written before this count changed may refer to freed memory.
  std::uint64_t removed() const { return removed_.load(); }

 private:
  mutable std::shared_mutex mutex_;
  std::map<const void*, Block> by_end_;
  std::atomic<std::uint64_t> removed_{0};
};

}  // namespace tideline::level_zero
