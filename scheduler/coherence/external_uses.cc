#include "scheduler/coherence/external_uses.h"

#include <utility>

#include "scheduler/coherence/publisher.h"

namespace tideline::scheduler {

template <class Change>
void ExternalUses::update(const Region& region, Change change) {
  const std::lock_guard lock(lock_);
  const bool had_due = due_.has_value();
  states_.update(region, [&](State& state, const Region& part) {
    if (!change(state)) return;
    if (!due_) due_.emplace(states_.size());
    due_->update(part, [](bool& is_due, const Region&) { is_due = true; });
  });
  states_.tidy([](State&) {});
  // Under the lock, so that whoever finds the bytes due also finds the buffer in the publisher.
  if (!had_due && due_) publisher_.add_due(shared_from_this());
}

std::shared_ptr<void> ExternalUses::begin_use(const Region& region, bool writes, MemorySet memory) {
  const auto count = writes ? &State::writers : &State::readers;
  update(region, [&](State& state) {
    ++(state.*count);
    state.prefetched &= ~memory;
    return false;
  });
  return {this, [self = shared_from_this(), region, count](ExternalUses*) {
            self->update(region, [&](State& state) { return --(state.*count) == 0; });
          }};
}

void ExternalUses::note_prefetch(const Region& region, MemorySet memory) {
  update(region, [&](State& state) {
    state.prefetched |= memory;
    return false;
  });
}

void ExternalUses::note_pin(const Region& region, MemorySet memory) {
  update(region, [&](State& state) {
    state.pinned |= memory;
    return false;
  });
}

void ExternalUses::end_promises(const Region& region, MemorySet memories) {
  update(region, [&](State& state) {
    const bool had_any = ((state.pinned | state.prefetched) & memories) != 0;
    state.pinned &= ~memories;
    state.prefetched &= ~memories;
    return had_any;
  });
}

std::shared_ptr<void> ExternalUses::note_transfer(OpRef transfer) {
  return {this, [self = shared_from_this(), transfer = std::move(transfer)](ExternalUses*) {
            if (transfer->is_retired()) return;
            const std::lock_guard lock(self->lock_);
            self->orphaned_transfers_.push_back(transfer);
          }};
}

std::vector<OpRef> ExternalUses::take_orphaned_transfers() {
  const std::lock_guard lock(lock_);
  return std::exchange(orphaned_transfers_, {});
}

bool ExternalUses::has_idle_part(const Region& region) {
  const std::lock_guard lock(lock_);
  return states_.any_of(region, [](const State& state, const Region&) {
    return state.is_idle() && state.prefetched == 0;
  });
}

void ExternalUses::make_due(const Region& region) {
  update(region, [](State&) { return true; });
}

std::vector<Region> ExternalUses::take_due() {
  const std::lock_guard lock(lock_);
  std::vector<Region> regions;
  if (!due_) return regions;
  // Neighbours that became due one by one are written back as one.
  due_->for_each_merged([&](bool is_due, const Region& part) {
    if (is_due) regions.push_back(part);
  });
  due_.reset();
  return regions;
}

}  // namespace tideline::scheduler
