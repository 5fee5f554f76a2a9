#include "scheduler/coherence/instance.h"

#include <utility>

#include "scheduler/memory/memory_space.h"

namespace tideline::scheduler {

Instance::Instance(CoherenceDirectory& directory, const Region& region, MemoryBlock block,
                   std::shared_ptr<MemorySpace> space)
    : region_(region),
      memory_(std::move(block.memory)),
      former_users_(std::move(block.former_users)),
      space_(std::move(space)),
      directory_(&directory) {}

Instance::~Instance() {
  memory_.reset();
  if (space_ && directory_ == nullptr) space_->on_freed(*this);
}

Device* Instance::device() const { return space_ ? &space_->device() : nullptr; }

}  // namespace tideline::scheduler
