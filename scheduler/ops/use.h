#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include <tideline/access.h>

#include "scheduler/regions/region.h"

namespace tideline::scheduler {

class BufferState;

/// Bytes that an op reads or writes. Unless the region is empty, the buffer outlives the op's work.
struct Use {
  enum class Role : std::uint8_t {
    kTask,
    kPrefetch,   ///< The op brings the bytes for a later task.
    kWriteBack,  ///< The op hands the bytes back to the caller, who may change them.
    kSummary,    ///< The use stands for several tasks, each of which may touch only a part of it.
    kNoData,     ///< The use only orders the op, or asks for contiguous memory.
    /// As `kNoData`, for all that a window may cover. Bytes that were never written are zeroed in
    /// one fill, so that the windows of later runs need none.
    kWindowRange,
  };

  bool moves_data() const { return role < Role::kSummary; }

  BufferState* buffer;
  Region region;
  AccessMode mode;
  Role role = Role::kTask;
};

/// Uses as they lie in an op's memory: three words each, and two more if any of them is a tile.
class PackedUses {
 public:
  static bool has_tiles(std::span<const Use> uses) {
    return std::ranges::any_of(uses, [](const Use& use) {
      return use.region.rows != 1 || use.region.pitch != use.region.width;
    });
  }

  static std::size_t bytes(std::size_t count, bool has_tiles) {
    return count * (sizeof(Row) + (has_tiles ? sizeof(Shape) : 0));
  }

  static void pack(std::span<const Use> uses, bool has_tiles, std::byte* memory) {
    for (const auto& [buffer, region, mode, role] : uses) {
      new (memory) Row{buffer, region.width, region.offset & kOffsetMask, mode, role};
      if (has_tiles) new (memory + sizeof(Row)) Shape{region.rows, region.pitch};
      memory += bytes(1, has_tiles);
    }
  }

  static void replace_buffer(std::byte* memory, bool has_tiles, std::size_t index,
                             BufferState& buffer) {
    reinterpret_cast<Row*>(memory + bytes(index, has_tiles))->buffer = &buffer;
  }

  PackedUses(const std::byte* memory, bool has_tiles) : memory_(memory), has_tiles_(has_tiles) {}

  Use operator[](std::size_t index) const {
    const std::byte* const memory = memory_ + bytes(index, has_tiles_);
    const Row& row = *reinterpret_cast<const Row*>(memory);
    const Shape shape =
        has_tiles_ ? *reinterpret_cast<const Shape*>(memory + sizeof(Row)) : Shape{1, row.width};
    return {row.buffer, {row.offset, row.width, shape.rows, shape.pitch}, row.mode, row.role};
  }

 private:
  // No buffer is larger.
  static constexpr std::uint64_t kOffsetMask = (std::uint64_t{1} << 48) - 1;

  struct Row {
    BufferState* buffer;
    std::size_t width;
    std::uint64_t offset : 48;
    AccessMode mode;
    Use::Role role;
  };
  struct Shape {
    std::size_t rows;
    std::size_t pitch;
  };

  const std::byte* memory_;
  bool has_tiles_;
};

}  // namespace tideline::scheduler
