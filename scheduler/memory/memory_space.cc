// How ops get their instances.

#include "scheduler/memory/memory_space.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/execution/device.h"

namespace tideline::scheduler {
namespace {

/// Instances start on this boundary of their buffer, so a slice is as aligned as on the host.
constexpr std::size_t kAlignment = 256;

/// With memory to spare, neighbouring small slices share an instance of this size.
constexpr std::size_t kRoomyGranule = 64 << 10;

std::vector<Use> joined(std::span<const Use> uses, const std::vector<Use>& more) {
  std::vector<Use> all(uses.begin(), uses.end());
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

}  // namespace

/// The hold of a task on a worker on its instances. It ends with the task.
class MemorySpace::Lease {
 public:
  /// The space's lock must be held here, and not when this is destroyed.
  Lease(MemorySpace& space, Op& op, Instances instances)
      : space_(space),
        holder_(space.holders_.insert(space.holders_.end(), &op)),
        instances_(std::move(instances)) {
    for (const InstanceRef& instance : instances_) space_.lru_.lease(*instance);
  }

  ~Lease() {
    const std::lock_guard lock(space_.mutex_);
    for (const InstanceRef& instance : instances_) space_.lru_.end_lease(*instance);
    instances_.reset();  // Under the lock, so that they are idle for whoever looks next.
    space_.holders_.erase(holder_);
    space_.note_relief();
  }

 private:
  MemorySpace& space_;
  const std::list<Op*>::iterator holder_;
  Instances instances_;
};

MemorySpace::MemorySpace(Device& device, DeviceMemory& memory, bool has_limit)
    : device_(device),
      memory_(memory.shared_from_this()),
      has_limit_(has_limit),
      lru_(pins_, device.core().counters().evictions) {}

bool MemorySpace::could_fit(std::span<const Use> uses) const {
  // Views that overlap may need far more than their sum, but never more than their buffer.
  std::size_t total = 0;
  for (const Use& use : uses) total += use.region.empty() ? 0 : use.buffer->size() + kAlignment;
  return total <= capacity() || bytes_needed(uses) <= capacity();
}

std::size_t MemorySpace::bytes_needed(std::span<const Use> uses) const {
  Footprint footprint(uses);
  footprint.parts.erase_if([&](const Footprint::Part& part) {
    return part.buffer->directory().home_device() == &device_;
  });
  return footprint.bytes();
}

void MemorySpace::check_fit(std::span<const Use> uses) const {
  if (could_fit(uses)) return;
  raise(ErrorCode::kOutOfMemory, "its data takes {} bytes, and the device's {} is {} bytes",
        bytes_needed(uses), has_limit_ ? "memory limit" : "memory", capacity());
}

bool MemorySpace::fits_beside_pins(std::span<const Use> uses) {
  if (!has_pins()) return could_fit(uses);
  const std::lock_guard lock(mutex_);
  return most_bytes_with_pins(uses) <= capacity();
}

/// It counts all pins, and twice what two of them share, but its cost follows the uses.
std::size_t MemorySpace::most_bytes_with_pins(std::span<const Use> uses) const {
  const std::vector<Use> near = pins_.overlapping(uses);
  return bytes_needed(joined(uses, near)) + pins_.bytes() - bytes_of(near);
}

bool MemorySpace::is_crowded_out_by_pins(std::span<const Use> uses) const {
  return has_pins() && most_bytes_with_pins(uses) > capacity() &&
         bytes_needed(joined(uses, pins_.in_force())) > capacity();
}

std::size_t MemorySpace::pinned_bytes_of(std::span<const Use> uses) {
  const std::lock_guard lock(mutex_);
  return std::min(bytes_of(uses), bytes_of(pins_.overlapping(uses)));
}

void MemorySpace::provide(Op& op) {
  const SmallVector<Use, 8> uses = op.uses();
  const Footprint footprint(uses);
  const std::lock_guard lock(mutex_);
  op.reopen();
  try {
    Instances instances;
    if (!find_or_make(op, footprint, instances, /*may_allocate=*/!turn_ && waiting_.empty()))
      return line_up(op);
    bring_data(op, uses, footprint, instances);
  } catch (...) {
    op.fail(std::current_exception());
  }
  op.commit();
}

/// Whatever it finds or makes becomes the most recently used, also if it does not get them all.
bool MemorySpace::find_or_make(const Op& op, const Footprint& footprint, Instances& instances,
                               bool may_allocate) {
  bool complete = true;
  for (const Footprint::Part& part : footprint.parts) {
    CoherenceDirectory& directory = part.buffer->directory();
    InstanceRef instance = directory.find(*this, part.region);
    if (instance) {
      if (may_allocate) lru_.touch(*instance);
    } else if (may_allocate && complete) {
      const Region region = widen(part);
      MemoryBlock block = reuse_cache_.take(op, region.bytes(), directory.alignment());
      if (!block.memory) block.memory = try_allocate(region.bytes(), directory.alignment());
      if (block.memory) instance = add_instance(directory, region, std::move(block));
    }
    complete &= instance != nullptr;
    instances.push_back(std::move(instance));
  }
  return complete;
}

/// Makes the least that will hold `uses` and the `displaced` pins, or nothing. A piece with a pin
/// gets a block of its own, as it stays, unless all are to be one. The others share one, which
/// nothing can fragment.
bool MemorySpace::make_afresh(std::span<const Use> uses, const std::vector<Use>& displaced,
                              bool as_one_block) {
  const Footprint all(joined(uses, displaced));
  std::vector<bool> is_apart(all.parts.size());
  for (const std::uint32_t part : std::span(all.part_of_use).last(displaced.size()))
    is_apart[part] = !as_one_block;
  std::vector<Footprint> groups(1);
  for (std::size_t index = 0; index < all.parts.size(); ++index) {
    const Footprint::Part& part = all.parts[index];
    if (part.buffer->directory().find(*this, part.region)) continue;
    (is_apart[index] ? groups.emplace_back() : groups.front()).parts.push_back(part);
  }
  std::erase_if(groups, [](const Footprint& composite) { return composite.parts.empty(); });

  // The largest first, as an allocator may take more than it needs for a small one.
  std::ranges::sort(groups, std::greater(), &Footprint::bytes);
  std::vector<std::shared_ptr<std::byte>> blocks;
  for (const Footprint& composite : groups) {
    if (!blocks.emplace_back(try_allocate(composite.bytes(), composite.alignment()))) return false;
  }
  for (std::size_t id = 0; id < groups.size(); ++id) {
    groups[id].lay_out([&](std::size_t index, std::size_t offset) {
      const auto& [buffer, region] = groups[id].parts[index];
      add_instance(buffer->directory(), region, {{blocks[id], blocks[id].get() + offset}});
    });
  }
  return true;
}

std::vector<Use> MemorySpace::displaced_pins() const {
  std::vector<Use> pins = pins_.in_force();
  std::erase_if(pins, [&](const Use& pin) {
    return pin.buffer->directory().find(*this, normalized(pin.region)) != nullptr;
  });
  return pins;
}

void MemorySpace::restore(const std::vector<Use>& pins) const {
  for (const Use& pin : pins) {
    CoherenceDirectory& directory = pin.buffer->directory();
    if (const InstanceRef instance = directory.find(*this, normalized(pin.region)))
      directory.restore(*instance, pin.region);
  }
}

/// The region of a new instance for `part`. It takes in those that it mostly overlaps, as a block
/// does when it is next used with its halo, and leaves alone its mere neighbours.
Region MemorySpace::widen(const Footprint::Part& part) const {
  CoherenceDirectory& directory = part.buffer->directory();
  Region region = part.region;
  const std::size_t granule = has_limit_ ? kAlignment : kRoomyGranule;
  if (directory.size() <= granule) return linear(0, directory.size());
  for (const InstanceRef& other : directory.overlapping(*this, region)) {
    if (other->leases_ != 0) continue;
    const Region both = hull(region, other->region(), directory.size());
    if (both.bytes() <= (region.bytes() + other->region().bytes()) / 4 * 3) region = both;
  }
  if (region.rows != 1) return region;
  // Rounding a large slice as coarsely as a small one would gain nothing.
  const std::size_t unit = region.width < granule ? granule : kAlignment;
  const std::size_t offset = region.offset / unit * unit;
  return linear(offset, std::min(round_up(end_of(region), unit), directory.size()) - offset);
}

std::shared_ptr<std::byte> MemorySpace::try_allocate(std::size_t bytes, std::size_t alignment) {
  try {
    return memory_->take(bytes, std::max(alignment, kAlignment), MemoryKind::kDevice);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    refusal_ = std::current_exception();
    return nullptr;
  }
}

InstanceRef MemorySpace::add_instance(CoherenceDirectory& directory, const Region& region,
                                      MemoryBlock block) {
  auto instance =
      std::make_shared<Instance>(directory, region, std::move(block), shared_from_this());
  lru_.add(*instance);
  directory.add(instance);
  return instance;
}

InstanceRef MemorySpace::adopt(CoherenceDirectory& directory, const Region& region,
                               std::shared_ptr<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  InstanceRef instance = add_instance(directory, region, {std::move(memory)});
  lru_.keep_for_good(*instance);
  return instance;
}

void MemorySpace::bring_data(Op& op, std::span<const Use> uses, const Footprint& footprint,
                             const Instances& instances) {
  const auto lease = op.route() == Route::kWorker && !instances.empty()
                         ? std::make_shared<Lease>(*this, op, instances)
                         : nullptr;
  for (const std::uint32_t part : footprint.part_of_use) {
    InstanceRef instance = part != Footprint::kNoPart ? instances[part] : nullptr;
    op.instances().push_back(lease ? InstanceRef(lease, instance.get()) : std::move(instance));
  }
  pins_.enforce(op);
  for_each_data_step(uses, [&](const Use& use, CoherenceDirectory::Step step) {
    use.buffer->directory().provide(op, use, step, *op.instances()[&use - uses.data()]);
  });
  // Only now, so that what the op overwrites is not moved first.
  for (const InstanceRef& instance : instances) {
    instance->clear_way_for(op);
    if (std::exchange(instance->is_new_, false)) coalesce_into(*instance);
  }
}

void MemorySpace::coalesce_into(Instance& merge_target) {
  if (merge_target.directory_ == nullptr) return;
  for (const InstanceRef& other :
       merge_target.directory_->overlapping(*this, merge_target.region())) {
    if (other.get() != &merge_target && other->leases_ == 0 &&
        holds(merge_target.region(), other->region()))
      lru_.retire(*other, merge_target);
  }
}

void MemorySpace::pin(const PinRef& pin, const Op& op) {
  pin->use.buffer->directory().note_pin(shared_from_this());
  const std::lock_guard lock(mutex_);
  pins_.add(pin, op);
}

void MemorySpace::settle(const PinRef& pin, bool has_arrived) {
  const std::lock_guard lock(mutex_);
  pins_.settle(pin, has_arrived);
  if (has_arrived) return;
  lru_.reconsider_pinned();
  note_relief();
}

std::vector<Use> MemorySpace::unpin(const CoherenceDirectory& directory, const Region& region) {
  const std::lock_guard lock(mutex_);
  std::vector<Use> ended = pins_.remove(directory, region);
  lru_.reconsider_pinned();
  note_relief();
  return ended;
}

void MemorySpace::abandon(Instance& instance) {
  const std::lock_guard lock(mutex_);
  if (instance.directory_ != nullptr) lru_.abandon(instance);
}

void MemorySpace::offer(const Instance& instance, std::vector<OpRef> users) {
  users.insert(users.end(), instance.former_users_.begin(), instance.former_users_.end());
  const std::lock_guard lock(mutex_);
  if (instance.eviction_state_ == Instance::kAbandoned)
    reuse_cache_.add(instance.memory_, instance.region().bytes(), std::move(users));
}

void MemorySpace::on_freed(const Instance& instance) { lru_.on_freed(instance, *memory_); }

}  // namespace tideline::scheduler
