#include "devices/core/fault_pool.h"

namespace tideline {
namespace {

constexpr std::size_t kFaultsInBlock = 256;

}  // namespace

void FaultPool::GiveBack::operator()(compiler::BoundsFault* fault) const {
  const std::lock_guard lock(pool->mutex_);
  pool->free_.push_back(fault);
}

FaultPool::~FaultPool() {
  for (void* block : blocks_) device_->deallocate(block, MemoryKind::kHost);
}

FaultPool::Lease FaultPool::take() {
  using compiler::BoundsFault;
  const std::lock_guard lock(mutex_);
  if (free_.empty()) {
    blocks_.reserve(blocks_.size() + 1);
    free_.reserve(blocks_.capacity() * kFaultsInBlock);  // So that giving back cannot throw.
    blocks_.push_back(device_->allocate(kFaultsInBlock * sizeof(BoundsFault), alignof(BoundsFault),
                                        MemoryKind::kHost));
    for (std::size_t i = 0; i < kFaultsInBlock; ++i)
      free_.push_back(static_cast<BoundsFault*>(blocks_.back()) + i);
  }
  Lease fault(new (free_.back()) BoundsFault(), {this});
  free_.pop_back();
  return fault;
}

}  // namespace tideline
