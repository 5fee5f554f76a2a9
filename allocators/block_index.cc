#include "allocators/block_index.h"

#include <algorithm>
#include <bit>

namespace tideline {
namespace {

constexpr std::uint64_t bit(unsigned index) { return std::uint64_t{1} << index; }

/// The bits of `mask` above `index`.
constexpr std::uint64_t bits_above(std::uint64_t mask, unsigned index) {
  return mask & (~std::uint64_t{1} << index);
}

}  // namespace

BlockIndex::Bin BlockIndex::bin_of(std::size_t size) {
  const auto power = static_cast<unsigned>(std::bit_width(size)) - 1;
  return {power, static_cast<unsigned>(size >> (power - kStepBits)) - (1U << kStepBits)};
}

void BlockIndex::insert(Block& block) {
  const auto [power, step] = bin_of(block.size);
  Block*& head = lists_[power][step];
  block.previous = nullptr;
  block.next = head;
  if (head != nullptr) head->previous = &block;
  head = &block;
  steps_[power] |= bit(step);
  powers_ |= bit(power);
}

void BlockIndex::erase(Block& block) {
  const auto [power, step] = bin_of(block.size);
  (block.previous != nullptr ? block.previous->next : lists_[power][step]) = block.next;
  if (block.next != nullptr) block.next->previous = block.previous;
  if (lists_[power][step] == nullptr) steps_[power] &= ~bit(step);
  if (steps_[power] == 0) powers_ &= ~bit(power);
}

std::size_t BlockIndex::largest() const {
  if (powers_ == 0) return 0;
  const auto power = std::bit_width(powers_) - 1;
  std::size_t size = 0;
  for (const Block* block = lists_[power][std::bit_width(steps_[power]) - 1]; block != nullptr;
       block = block->next) {
    size = std::max(size, block->size);
  }
  return size;
}

Block* BlockIndex::find(std::size_t size) const {
  const auto [power, step] = bin_of(size);
  // Any block of a later list fits, but one in the request's own list may be too small. The head of
  // the own list is tried first, for the commonest case: a size that was just freed.
  if (Block* head = lists_[power][step]; head != nullptr && head->size >= size) return head;
  if (const std::uint64_t steps = bits_above(steps_[power], step)) {
    return lists_[power][std::countr_zero(steps)];
  }
  if (const std::uint64_t powers = bits_above(powers_, power)) {
    const int next = std::countr_zero(powers);
    return lists_[next][std::countr_zero(steps_[next])];
  }
  return nullptr;
}

void TieredIndex::insert(Block& block) {
  std::unique_ptr<BlockIndex>& tier = tiers_[block.tier];
  if (!tier) tier = std::make_unique<BlockIndex>();
  tier->insert(block);
  used_ |= bit(block.tier);
}

void TieredIndex::erase(Block& block) {
  tiers_[block.tier]->erase(block);
  if (tiers_[block.tier]->empty()) used_ &= ~bit(block.tier);
}

Block* TieredIndex::find(std::size_t size, unsigned top_tier) const {
  const auto below_all_that_fit = static_cast<unsigned>(std::bit_width(size)) - 1;
  Block* best = nullptr;
  for (std::uint64_t left = bits_above(used_, below_all_that_fit) & ~bits_above(used_, top_tier);
       left != 0; left &= left - 1) {
    Block* block = tiers_[std::countr_zero(left)]->find(size);
    if (block != nullptr && (best == nullptr || block->size < best->size)) best = block;
  }
  return best;
}

std::size_t TieredIndex::largest() const {
  std::size_t size = 0;
  for (const auto& tier : tiers_) size = std::max(size, tier ? tier->largest() : 0);
  return size;
}

}  // namespace tideline
