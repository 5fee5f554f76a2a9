#include "scheduler/memory/memory_space.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/errors.h"
#include "scheduler/coherence/buffer_state.h"
#include "scheduler/memory/neighbours.h"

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

/// Keeps the instances of a task on a worker from being evicted, until the task ends.
class MemorySpace::Lease {
 public:
  /// The space's lock must be held here, and not when this is destroyed.
  Lease(MemorySpace& space, Op& op, Instances instances)
      : space_(space),
        holder_(space.lease_holders_.insert(space.lease_holders_.end(), &op)),
        instances_(std::move(instances)) {
    for (const InstanceRef& instance : instances_) space_.evictor_.lease(*instance);
  }

  ~Lease() {
    const std::lock_guard lock(space_.mutex_);
    for (const InstanceRef& instance : instances_) space_.evictor_.end_lease(*instance);
    instances_.reset();  // Under the lock, so that they are idle for whoever looks next.
    space_.lease_holders_.erase(holder_);
    space_.reclaimer_.note_release();
  }

 private:
  MemorySpace& space_;
  const std::list<Op*>::iterator holder_;
  Instances instances_;
};

MemorySpace::MemorySpace(Device& device, const BufferContext& buffers)
    : device_(device),
      buffers_(buffers),
      memory_(device.core().memory().shared_from_this()),
      evictor_(pins_, lookahead_, device.core().counters().evictions) {}

bool MemorySpace::could_fit(std::span<const Use> uses, std::size_t room) const {
  // Views that overlap may need far more than their sum, but never more than their buffer.
  std::size_t total = 0;
  for (const Use& use : uses) total += use.region.empty() ? 0 : use.buffer->size() + kAlignment;
  return total <= room || bytes_needed(uses) <= room;
}

bool MemorySpace::fits_when_rounded(std::span<const Use> uses) const {
  return could_fit(uses, capacity() / kAlignment * kAlignment);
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
        bytes_needed(uses), device_.has_memory_limit() ? "memory limit" : "memory", capacity());
}

bool MemorySpace::fits_beside_pins(std::span<const Use> uses) {
  if (!has_pins()) return could_fit(uses);
  const std::lock_guard lock(mutex_);
  return most_bytes_with_pins(uses) <= capacity();
}

/// An upper bound, whose cost does not grow with the number of pins. It counts bytes that two pins
/// share twice.
std::size_t MemorySpace::most_bytes_with_pins(std::span<const Use> uses) const {
  const std::vector<Use> near = pins_.overlapping(uses);
  return bytes_needed(joined(uses, near)) + pins_.bytes() - bytes_of(near);
}

bool MemorySpace::is_blocked_by_pins(std::span<const Use> uses) const {
  return has_pins() && most_bytes_with_pins(uses) > capacity() &&
         bytes_needed(joined(uses, pins_.in_force())) > capacity();
}

std::size_t MemorySpace::pinned_bytes_of(std::span<const Use> uses) {
  const std::lock_guard lock(mutex_);
  return std::min(bytes_of(uses), bytes_of(pins_.overlapping(uses)));
}

void MemorySpace::add_to_lookahead(Op& op) {
  lookahead_.add(op);
  // An op that fails, or moves to another device, never comes for its memory.
  op.keep(std::shared_ptr<Op>(
      &op, [self = shared_from_this()](Op* ended) { self->lookahead_.remove(*ended); }));
}

[[gnu::flatten]] bool MemorySpace::provide(Op& op) {
  const SmallVector<Use, 8> uses = op.uses();
  const Footprint footprint(uses);
  const std::lock_guard lock(mutex_);
  op.reopen();
  try {
    Instances instances;
    if (!find_or_make(op, footprint, instances, /*may_allocate=*/reclaimer_.is_idle())) {
      reclaimer_.enqueue(op);
      return false;
    }
    bring_data(op, uses, footprint, std::move(instances));
  } catch (...) {
    op.fail(std::current_exception());
  }
  return op.commit_or_keep();
}

void MemorySpace::provide_jointly(Op& op, std::span<MemorySpace* const> spaces) {
  const SmallVector<Use, 8> uses = op.uses();
  // The spaces are locked in the order of their devices.
  std::vector<MemorySpace*> distinct(spaces.begin(), spaces.end());
  std::ranges::sort(distinct, {}, [](const MemorySpace* space) { return space->device_.index(); });
  distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
  std::vector<std::unique_lock<std::mutex>> locks;
  op.reopen();
  try {
    std::vector<InstanceRef> of_uses(uses.size());
    std::vector<Instance*> all;
    for (MemorySpace* space : distinct) {
      std::vector<Use> own;
      for (std::size_t index = 0; index < uses.size(); ++index) {
        if (spaces[index] == space) own.push_back(uses[index]);
      }
      const Footprint footprint(own);
      locks.emplace_back(space->mutex_);
      Instances instances;
      if (!space->find_or_make(op, footprint, instances, space->reclaimer_.is_idle())) {
        space->await_room(op, own);
        return op.commit();
      }
      const std::uint32_t* part = footprint.part_of_use.data();
      for (std::size_t index = 0; index < uses.size(); ++index) {
        if (spaces[index] != space) continue;
        if (*part != Footprint::kNoPart) of_uses[index] = instances[*part];
        ++part;
      }
      for (const InstanceRef& instance : instances) all.push_back(instance.get());
    }
    for (InstanceRef& instance : of_uses)
      op.device_state().instances.push_back(std::move(instance));
    take_data_steps(op, uses, all);
  } catch (...) {
    op.fail(std::current_exception());
  }
  op.commit();
}

/// Makes `op` wait for an op that asks this space for the memory of `uses`, and does nothing else.
/// That op leaves the instances behind as the most recently used.
void MemorySpace::await_room(Op& op, std::span<Use> uses) {
  for (Use& use : uses) use = {use.buffer, use.region, AccessMode::kRead, Use::Role::kNoData};
  Op& request = Op::create<Body>({.context = op.context(),
                                  .device = &device_,
                                  .route = Route::kCopyIn,
                                  .name = "room for a piece of a plan",
                                  .priority = op.priority(),
                                  .uses = uses},
                                 0);
  op.set_step(Op::Step::kFetchOnly);
  op.add_dependency(request, EdgeKind::kData);
  request.commit();
}

/// Returns whether it got an instance for every part. Even if not, the instances that it found or
/// made become the most recently used.
bool MemorySpace::find_or_make(const Op& op, const Footprint& footprint, Instances& instances,
                               bool may_allocate) {
  bool complete = true;
  for (const Footprint::Part& part : footprint.parts) {
    CoherenceDirectory& directory = part.buffer->directory();
    InstanceRef instance = directory.instances().find(*this, part.region);
    if (instance) {
      if (may_allocate && instance->local_transfers() >= instance->books.merge_review)
        merge_with_neighbours(instance, part);
      if (may_allocate) evictor_.touch(*instance);
    } else if (std::shared_ptr<std::byte> shared = directory.host_memory_for(device_)) {
      instance = add_instance(directory, linear(0, directory.size()), {std::move(shared)});
      evictor_.keep_for_good(*instance);  // Evicting it would free nothing.
    } else if (may_allocate && complete) {
      const auto [region, growths] = widen(part);
      const std::size_t alignment = std::max(directory.alignment(), kWidestAccess);
      MemoryBlock block = reuse_cache_.take(op, region.bytes(), alignment);
      if (!block.memory) block.memory = try_allocate(region.bytes(), alignment);
      if (block.memory) {
        instance = add_instance(directory, region, std::move(block));
        instance->books.growths = growths;
      }
    }
    complete &= instance != nullptr;
    instances.push_back(std::move(instance));
  }
  return complete;
}

/// May replace `instance`, which serves `part`, with a new one that will take in its neighbours.
[[gnu::noinline]] void MemorySpace::merge_with_neighbours(InstanceRef& instance,
                                                          const Footprint::Part& part) {
  instance->books.merge_review = 2 * instance->local_transfers();
  // Where memory may run short, small instances are better, since each can be evicted alone.
  if (buffers_.total_bytes() > capacity() / 2) return;
  const std::vector<Instance*> neighbours = with_neighbours(*instance);
  // One review serves them all, or else its cost would be quadratic.
  for (Instance* neighbour : neighbours) {
    std::size_t& review = neighbour->books.merge_review;
    review = std::max(review, 2 * neighbour->local_transfers() + 1);
  }
  const std::optional<Region> region = merged_region(neighbours);
  CoherenceDirectory& directory = part.buffer->directory();
  if (!region || !serves(*region, part.region) || directory.instances().find(*this, *region))
    return;
  if (!pins_.in_force(directory, *region).empty()) return;  // A pin would keep all of it.
  if (auto memory = try_allocate(region->bytes(), std::max(directory.alignment(), kWidestAccess)))
    instance = add_instance(directory, *region, {std::move(memory)});
}

/// Makes the smallest instances that hold `uses` and the `displaced` pins, or makes nothing and
/// returns false. A part with a pin stays for long, so it gets a block of its own unless
/// `as_one_block`. The other parts share one block, which rules out fragmentation.
bool MemorySpace::make_afresh(std::span<const Use> uses, const std::vector<Use>& displaced,
                              bool as_one_block) {
  const Footprint all(joined(uses, displaced));
  std::vector<bool> is_apart(all.parts.size());
  for (const std::uint32_t part : std::span(all.part_of_use).last(displaced.size()))
    is_apart[part] = !as_one_block;
  std::vector<Footprint> groups(1);
  for (std::size_t index = 0; index < all.parts.size(); ++index) {
    const Footprint::Part& part = all.parts[index];
    if (part.buffer->directory().instances().find(*this, part.region)) continue;
    (is_apart[index] ? groups.emplace_back() : groups.front()).parts.push_back(part);
  }
  std::erase_if(groups, [](const Footprint& group) { return group.parts.empty(); });

  // The largest first, as an allocator may take more than it needs for a small one.
  std::ranges::sort(groups, std::greater(), &Footprint::bytes);
  std::vector<std::shared_ptr<std::byte>> blocks;
  for (const Footprint& group : groups) {
    if (!blocks.emplace_back(try_allocate(group.bytes(), group.alignment()))) return false;
  }
  for (std::size_t id = 0; id < groups.size(); ++id) {
    groups[id].lay_out([&](std::size_t index, std::size_t offset) {
      const Footprint::Part& part = groups[id].parts[index];
      add_instance(part.buffer->directory(), part.region,
                   {{blocks[id], blocks[id].get() + offset}});
    });
  }
  return true;
}

std::vector<Use> MemorySpace::displaced_pins() const {
  std::vector<Use> pins = pins_.in_force();
  std::erase_if(pins, [&](const Use& pin) {
    return pin.buffer->directory().instances().find(*this, normalized(pin.region)) != nullptr;
  });
  return pins;
}

void MemorySpace::restore(const std::vector<Use>& pins) const {
  for (const Use& pin : pins) {
    CoherenceDirectory& directory = pin.buffer->directory();
    if (const InstanceRef instance = directory.instances().find(*this, normalized(pin.region)))
      directory.restore(*instance, pin.region);
  }
}

/// A new instance for `part` takes in the instances that it mostly overlaps, as when a block is
/// next used with its halo, and leaves mere neighbours alone. A slice that keeps growing gets room
/// to grow into, as a vector does.
[[gnu::noinline]] MemorySpace::Extent MemorySpace::widen(const Footprint::Part& part) {
  CoherenceDirectory& directory = part.buffer->directory();
  Region region = part.region;
  const std::size_t granule = device_.has_memory_limit() ? kAlignment : kRoomyGranule;
  if (directory.size() <= granule) return {linear(0, directory.size())};
  Region previous = {};  // The largest that is taken in.
  std::uint32_t growths = 0;
  for (const InstanceRef& other : directory.instances().overlapping(*this, region)) {
    if (other->books.leases != 0) continue;
    const Region both = hull(region, other->region(), directory.size());
    if (both.bytes() <= (region.bytes() + other->region().bytes()) / 4 * 3) {
      region = both;
      if (other->region().bytes() <= previous.bytes()) continue;
      previous = other->region();
      growths = other->books.growths + 1;
    }
  }
  if (region.rows != 1) {
    const Region aligned = aligned_outwards(region, directory.size());
    return {serves(aligned, part.region) ? aligned : part.region};
  }
  if (const auto* evicted =
          growths == 0 ? evictor_.history().find_evicted(directory, region.offset) : nullptr) {
    previous = evicted->region;
    growths = evicted->growths + (region.width > previous.width ? 1 : 0);
  }
  constexpr std::uint32_t kGrowthsOfHalos = 2;
  if (growths > kGrowthsOfHalos) {
    const std::size_t room = std::min(region.width, capacity() / 4);
    const std::size_t below = region.offset < previous.offset ? std::min(room, region.offset) : 0;
    const std::size_t above =
        end_of(region) > end_of(previous) ? std::min(room, directory.size() - end_of(region)) : 0;
    if (below + region.width + above <= capacity())
      region = linear(region.offset - below, below + region.width + above);
  }
  // Rounding a large slice as coarsely as a small one would gain nothing.
  const std::size_t unit = region.width < granule ? granule : kAlignment;
  const std::size_t offset = region.offset / unit * unit;
  return {linear(offset, std::min(round_up(end_of(region), unit), directory.size()) - offset),
          growths};
}

[[gnu::noinline]] std::shared_ptr<std::byte> MemorySpace::try_allocate(std::size_t bytes,
                                                                       std::size_t alignment) {
  try {
    return memory_->take(bytes, std::max(alignment, kAlignment), MemoryKind::kDevice);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
    last_refusal_ = std::current_exception();
    return nullptr;
  }
}

[[gnu::noinline]] InstanceRef MemorySpace::add_instance(CoherenceDirectory& directory,
                                                        const Region& region, MemoryBlock block) {
  auto instance =
      std::make_shared<Instance>(directory, region, std::move(block), shared_from_this());
  evictor_.add(*instance);
  directory.add(instance);
  return instance;
}

InstanceRef MemorySpace::adopt(CoherenceDirectory& directory, const Region& region,
                               std::shared_ptr<std::byte> memory) {
  const std::lock_guard lock(mutex_);
  InstanceRef instance = add_instance(directory, region, {std::move(memory)});
  evictor_.keep_for_good(*instance);
  return instance;
}

void MemorySpace::bring_data(Op& op, std::span<const Use> uses, const Footprint& footprint,
                             Instances instances) {
  const auto lease = op.route() == Route::kWorker && !instances.empty()
                         ? std::make_shared<Lease>(*this, op, instances)
                         : nullptr;
  SmallVector<Instance*, 4> distinct;
  for (const InstanceRef& instance : instances) distinct.push_back(instance.get());
  for (const std::uint32_t part : footprint.part_of_use) {
    // The first use of an instance takes over its share, and later ones need none.
    op.device_state().instances.push_back(
        part == Footprint::kNoPart ? nullptr
        : lease                    ? InstanceRef(lease, distinct[part])
                                   : InstanceRef(std::move(instances[part]), distinct[part]));
  }
  pins_.enforce(op);
  lookahead_.remove(op);
  evictor_.history().note_use(distinct);
  take_data_steps(op, uses, distinct);
}

/// Starts the transfers to the op's instances, and claims its outputs. `instances` are the distinct
/// ones, and the locks of their spaces must be held.
void MemorySpace::take_data_steps(Op& op, std::span<const Use> uses,
                                  std::span<Instance* const> instances) {
  const auto instance_of = [&](const Use& use) -> Instance& {
    return *op.device_state().instances[&use - uses.data()];
  };
  for (const Use& use : uses) {
    if (use.region.empty()) continue;
    CoherenceDirectory& directory = use.buffer->directory();
    Instance& instance = instance_of(use);
    if (use.role == Use::Role::kWindowRange) directory.zero_ahead(use.region, instance);
    if (instance.books.is_new && is_writing(use.mode) && directory.is_slab()) {
      // Unrelated ops will wait for this fill, so it must not wait for what this op does.
      directory.zero_ahead(instance.region(), instance,
                           op.device_state().waits.empty() ? &op : nullptr);
    }
  }
  const auto take_step = [&](const Use& use, CoherenceDirectory::Step step) {
    use.buffer->directory().provide(op, use, step, instance_of(use));
  };
  if (!for_each_data_step(op, uses, take_step)) return;
  // Coalescing comes after the claims, so that bytes which the op overwrites are not moved first.
  for (Instance* const instance : instances) {
    instance->order_after_former_users(op);
    if (std::exchange(instance->books.is_new, false))
      static_cast<MemorySpace*>(instance->owner())->coalesce_into(*instance);
  }
}

[[gnu::noinline]] void MemorySpace::coalesce_into(Instance& merge_target) {
  if (merge_target.books.directory == nullptr) return;
  for (const InstanceRef& other :
       merge_target.books.directory->instances().overlapping(*this, merge_target.region())) {
    if (other.get() != &merge_target && other->books.leases == 0 &&
        holds(merge_target.region(), other->region()))
      evictor_.retire(*other, merge_target);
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
  evictor_.reconsider_pinned();
  reclaimer_.note_release();
}

std::vector<Use> MemorySpace::unpin(const CoherenceDirectory& directory, const Region& region) {
  const std::lock_guard lock(mutex_);
  std::vector<Use> ended = pins_.remove(directory, region);
  evictor_.reconsider_pinned();
  reclaimer_.note_release();
  return ended;
}

std::byte* MemorySpace::fix_address(CoherenceDirectory& directory) {
  const std::lock_guard lock(mutex_);
  const InstanceRef instance = directory.instances().find(*this, linear(0, directory.size()));
  if (!instance) return nullptr;
  // On a GPU, no task takes a lease. So an instance that has one is fixed already.
  if (instance->books.leases == 0) evictor_.keep_for_good(*instance);
  return instance->block().memory.get();
}

void MemorySpace::abandon(Instance& instance) {
  const std::lock_guard lock(mutex_);
  if (instance.books.directory != nullptr) evictor_.abandon(instance);
}

void MemorySpace::discard(Instance& instance) {
  const std::lock_guard lock(mutex_);
  if (instance.books.directory != nullptr) evictor_.discard(instance);
}

void MemorySpace::offer(const Instance& instance, std::vector<OpRef> users) {
  users.insert(users.end(), instance.block().former_users.begin(),
               instance.block().former_users.end());
  const std::lock_guard lock(mutex_);
  if (instance.books.eviction_state == Instance::kAbandoned)
    reuse_cache_.add(instance.block().memory, instance.region().bytes(), std::move(users));
}

}  // namespace tideline::scheduler
