#include "scheduler/memory/pins.h"

#include <algorithm>
#include <set>
#include <utility>

#include "scheduler/coherence/buffer_state.h"

namespace tideline::scheduler {

void Pins::add(const PinRef& pin, const Op& op) {
  const CoherenceDirectory& directory = pin->use.buffer->directory();
  OfBuffer& buffer = buffers_.try_emplace(&directory, directory.size()).first->second;
  buffer.index.insert(pin->use.region, pin);
  ++buffer.count;
  bytes_.fetch_add(pin->use.region.bytes(), std::memory_order_relaxed);
  pin->op = &op;
  pending_.emplace(&op, pin.get());
}

void Pins::enforce(const Op& op) {
  if (pending_.empty()) return;
  if (const auto entry = pending_.extract(&op)) entry.mapped()->op = nullptr;
}

void Pins::settle(const PinRef& pin, bool has_arrived) {
  const std::vector<PinRef> near = find(pin->use.buffer->directory(), pin->use.region);
  if (std::ranges::count(near, pin) == 0) return;  // It was ended meanwhile.
  const bool is_repeated = std::ranges::any_of(near, [&](const PinRef& other) {
    return other->has_arrived && other->use.region == pin->use.region;
  });
  pin->has_arrived = has_arrived;
  if (!has_arrived || is_repeated) erase(pin);
}

std::vector<Use> Pins::remove(const CoherenceDirectory& directory, const Region& region) {
  std::vector<Use> ended;
  for (const PinRef& pin : find(directory, region)) {
    erase(pin);
    ended.push_back(pin->use);
  }
  return ended;
}

void Pins::erase(const PinRef& pin) {
  const auto buffer = buffers_.find(&pin->use.buffer->directory());
  buffer->second.index.erase(pin->use.region, pin);
  if (--buffer->second.count == 0) buffers_.erase(buffer);
  bytes_.fetch_sub(pin->use.region.bytes(), std::memory_order_relaxed);
  pending_.erase(pin->op);
}

std::vector<PinRef> Pins::find(const CoherenceDirectory& directory, const Region& region) const {
  const auto buffer = buffers_.find(&directory);
  if (buffer == buffers_.end()) return {};
  return buffer->second.index.overlapping(region);
}

std::vector<Use> Pins::overlapping(std::span<const Use> uses) const {
  std::vector<Use> found;
  std::set<const Pin*> seen;
  for (const Use& use : uses) {
    if (use.region.empty()) continue;
    for (const PinRef& pin : find(use.buffer->directory(), use.region)) {
      if (seen.insert(pin.get()).second) found.push_back(pin->use);
    }
  }
  return found;
}

std::vector<Use> Pins::in_force(const CoherenceDirectory& directory, const Region& region) const {
  std::vector<Use> found;
  for (const PinRef& pin : find(directory, region)) {
    if (pin->op == nullptr) found.push_back(pin->use);
  }
  return found;
}

std::vector<Use> Pins::in_force() const {
  std::vector<Use> all;
  for (const auto& [directory, buffer] : buffers_) {
    const std::vector<Use> some = in_force(*directory, linear(0, directory->size()));
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace tideline::scheduler
