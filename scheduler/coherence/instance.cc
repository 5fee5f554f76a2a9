#include "scheduler/coherence/instance.h"

#include <utility>

#include "scheduler/memory/memory_space.h"

namespace tideline::scheduler {

Instance::Instance(Residence& residence, const Region& region, Tenancy tenancy,
                   std::shared_ptr<MemorySpace> space)
    : region_(region),
      memory_(std::move(tenancy.memory)),
      former_users_(std::move(tenancy.former_users)),
      space_(std::move(space)),
      residence_(&residence) {}

Instance::~Instance() {
  memory_.reset();
  if (space_ && residence_ == nullptr) space_->on_freed(*this);
}

Device* Instance::device() const { return space_ ? &space_->device() : nullptr; }

}  // namespace tideline::scheduler
