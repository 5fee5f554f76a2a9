#include "devices/core/driver_allocator.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tideline {

void DriverAllocator::share_host_memory_with(std::shared_ptr<backend::Device> guest) {
  const std::lock_guard lock(mutex_);
  guests_.push_back(std::move(guest));
}

DriverAllocator::Guests DriverAllocator::guests_for(MemoryKind kind) {
  const std::lock_guard lock(mutex_);
  return kind == MemoryKind::kHost ? guests_ : Guests();
}

void* DriverAllocator::allocate(std::size_t bytes, std::size_t alignment, MemoryKind kind) {
  const Guests guests = guests_for(kind);
  if (!guests.empty()) {
    constexpr std::size_t kPageBytes = 4096;
    bytes = round_up(bytes, kPageBytes);
    alignment = std::max(alignment, kPageBytes);
  }
  Block block{kind};
  block.mappings.reserve(guests.size());
  void* address = device_->allocate(bytes, alignment, kind);
  for (const auto& guest : guests) block.mappings.push_back(guest->map_host_memory(address, bytes));
  const std::lock_guard lock(mutex_);
  blocks_.emplace(address, std::move(block));
  return address;
}

void DriverAllocator::deallocate(void* block) {
  std::unique_lock lock(mutex_);
  auto entry = blocks_.extract(block);
  lock.unlock();  // A driver may wait for the device here.
  entry.mapped().mappings.clear();
  device_->deallocate(block, entry.mapped().kind);
}

}  // namespace tideline
