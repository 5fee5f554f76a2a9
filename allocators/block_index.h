#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace tideline {

/// A range of a pool's chunk. The record is on the host, which may be unable to touch the range.
struct Block {
  std::byte* address = nullptr;
  std::size_t size = 0;
  unsigned tier = 0;  ///< The bit width of its chunk's size.
  bool free = true;
  Block* below = nullptr;  ///< The neighbours within the chunk.
  Block* above = nullptr;
  Block* previous = nullptr;  ///< The neighbours within a `BlockIndex` list.
  Block* next = nullptr;

  bool is_unused_chunk() const { return free && below == nullptr && above == nullptr; }
};

/// Free blocks by size, with every operation in constant time. It is a two-level segregated fit:
/// a list for each 32nd of each power of two, and bit masks that say which lists have blocks.
class BlockIndex {
 public:
  /// The block must have at least 32 bytes.
  void insert(Block& block);
  void erase(Block& block);
  bool empty() const { return powers_ == 0; }

  /// Finds a block of at least `size` bytes and not much more, or null. The block stays in the
  /// index.
  Block* find(std::size_t size) const;

  /// The size of the largest block, or 0. It searches one list.
  std::size_t largest() const;

 private:
  static constexpr unsigned kStepBits = 5;
  struct Bin {
    unsigned power;
    unsigned step;
  };
  static Bin bin_of(std::size_t size);

  std::uint64_t powers_ = 0;
  std::array<std::uint64_t, 64> steps_{};
  std::array<std::array<Block*, 1U << kStepBits>, 64> lists_{};
};

/// A `BlockIndex` for each tier of chunk sizes, so that a search can leave out the large chunks.
class TieredIndex {
 public:
  static constexpr unsigned kTopTier = 63;

  void insert(Block& block);
  void erase(Block& block);

  /// Finds the best fit for `size` in the tiers up to `top_tier`, or null. The block stays in the
  /// index.
  Block* find(std::size_t size, unsigned top_tier) const;

  std::size_t largest() const;

 private:
  std::uint64_t used_ = 0;  // A bit for each tier that has blocks.
  std::array<std::unique_ptr<BlockIndex>, kTopTier + 1> tiers_;
};

}  // namespace tideline
