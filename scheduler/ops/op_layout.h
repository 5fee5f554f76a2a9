#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/errors.h"
#include "base/small_vector.h"
#include "base/threading/cache_line.h"
#include "scheduler/ops/op_memory.h"
#include "scheduler/ops/op_ref.h"
#include "scheduler/ops/op_spec.h"

namespace tideline::scheduler {

/// The ops of the edges from `Op::follow`, for a withdrawal to cut.
using Followed = SmallVector<OpRef, 2, OpAllocator<OpRef>>;

/// Where things lie in an op's block of memory. After the `Op` come its `PackedUses`, its name, its
/// `Followed` if it has one, and its body. Offsets count from the end of the `Op`.
class OpLayout {
 public:
  static constexpr std::size_t kOpBytes = 3 * kCacheLine;

  /// A long name is cut short. Throws if there are too many uses.
  OpLayout(const OpSpec& spec, std::size_t body_bytes)
      : word_(static_cast<std::uint32_t>(spec.uses.size()) * kUse | (spec.follows ? kFollows : 0) |
              (PackedUses::has_tiles(spec.uses) ? kHasTiles : 0)),
        name_size_(static_cast<std::uint16_t>(std::min(spec.name.size(), kLongestName))) {
    if (spec.uses.size() > kMostUses) throw_invalid("it has more than {} views", kMostUses);
    word_ |= static_cast<std::uint32_t>(
        std::min<std::size_t>((block_bytes(body_bytes) - 1) / kCacheLine + 1, kMostLines));
  }

  std::size_t uses() const { return word_ / kUse; }
  bool has_tiles() const { return (word_ & kHasTiles) != 0; }
  bool follows() const { return (word_ & kFollows) != 0; }
  std::size_t name_size() const { return name_size_; }

  std::size_t name_offset() const { return PackedUses::bytes(uses(), has_tiles()); }
  std::size_t body_offset() const {
    if (word_ < kFollows && name_size_ == 0) return 0;
    return name_offset() + (name_size() + kWord - 1) / kWord * kWord +
           (follows() ? sizeof(Followed) : 0);
  }
  std::size_t block_bytes(std::size_t body_bytes) const {
    return kOpBytes + body_offset() + body_bytes;
  }
  /// The size of the block in whole cache lines, or about 8 KiB if it is larger.
  std::size_t rough_bytes() const { return (word_ & kMostLines) * kCacheLine; }

 private:
  // The fields of `word_`. They are no bit-fields, because a processor stalls if it reads a word
  // that it has just written in parts.
  static constexpr std::uint32_t kMostLines = 0x7F;
  static constexpr std::uint32_t kHasTiles = 0x80;
  static constexpr std::uint32_t kFollows = 0x100;
  static constexpr std::uint32_t kUse = 0x200;

  static constexpr std::size_t kMostUses = std::numeric_limits<std::uint32_t>::max() / kUse;
  static constexpr std::size_t kLongestName = std::numeric_limits<std::uint16_t>::max();
  static constexpr std::size_t kWord = alignof(void*);

  std::uint32_t word_;
  std::uint16_t name_size_;
};

}  // namespace tideline::scheduler
